//! The items of one envelope: the values themselves on their own device, MessagePack elsewhere.

use std::{any::Any, io, ops::Deref, sync::Arc};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

/// The most that one tuple may take up, encoded.
pub const MAX_TUPLE_BYTES: usize = 64 << 20;

/// How deep a tuple's lists and maps may nest, if it crosses the network.
pub const MAX_NESTING: usize = 128;

/// What can travel along an edge: any serde type. Hold binary data in [`Bytes`], which encodes a
/// hundred times faster than `Vec<u8>`.
pub trait Tuple: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Tuple for T {}

pub(crate) type Items<T> = SmallVec<[T; 1]>;

pub(crate) trait AnyItems: Any + Send + Sync {
    fn encode(&self, out: &mut Vec<u8>);
}

impl<T: Tuple> AnyItems for Items<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        // `Payload::of` has encoded these items once already, and a `Vec` takes any write.
        let _ = rmp_serde::encode::write_named(out, self);
    }
}

#[derive(Clone, Default)]
pub(crate) enum Payload {
    #[default]
    Empty,
    Local {
        items: Arc<dyn AnyItems>,
        bytes: usize,
    },
    Encoded(Bytes),
}

impl Payload {
    pub fn of<T: Tuple>(items: Items<T>) -> Result<Self> {
        if items.is_empty() {
            return Ok(Self::Empty);
        }
        let mut counter = ByteCounter(0);
        rmp_serde::encode::write_named(&mut counter, &items).context("the tuple cannot be encoded")?;
        ensure!(
            counter.0 <= MAX_TUPLE_BYTES,
            "a tuple of {} bytes is over the limit of {} MB",
            counter.0,
            MAX_TUPLE_BYTES >> 20
        );
        Ok(Self::Local { items: Arc::new(items), bytes: counter.0 })
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    /// The encoded size.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Local { bytes, .. } => *bytes,
            Self::Encoded(bytes) => bytes.len(),
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Empty => {}
            Self::Local { items, .. } => items.encode(out),
            Self::Encoded(bytes) => out.extend_from_slice(bytes),
        }
    }

    pub fn items<T: Tuple>(&self) -> Result<Held<'_, T>> {
        match self {
            Self::Empty => Ok(Held::Owned(Items::new())),
            Self::Encoded(bytes) => decode(bytes).map(Held::Owned),
            Self::Local { items, bytes } => match (&**items as &dyn Any).downcast_ref::<Items<T>>() {
                Some(items) => Ok(Held::Borrowed(items)),
                // After `Stream::cast`, the value is read as it would be on another device.
                None => {
                    let mut encoded = Vec::with_capacity(*bytes);
                    items.encode(&mut encoded);
                    decode(&encoded).map(Held::Owned)
                }
            },
        }
    }
}

fn decode<T: Tuple>(bytes: &[u8]) -> Result<Items<T>> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    // The list of items is one level, and the decoder refuses the level at which its count ends.
    decoder.set_max_depth(MAX_NESTING + 2);
    Items::deserialize(&mut decoder).map_err(|error| match error {
        rmp_serde::decode::Error::DepthLimitExceeded => {
            anyhow::anyhow!("the tuple nests deeper than the limit of {MAX_NESTING} levels")
        }
        error => anyhow::anyhow!("the tuple is not a {}: {error}", std::any::type_name::<T>()),
    })
}

/// A payload's items, decoded if they had to be.
pub(crate) enum Held<'a, T> {
    Borrowed(&'a [T]),
    Owned(Items<T>),
}

impl<T> Deref for Held<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Borrowed(items) => items,
            Self::Owned(items) => items,
        }
    }
}

struct ByteCounter(usize);

impl io::Write for ByteCounter {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write(bytes).map(drop)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
