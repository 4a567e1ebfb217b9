//! The items of consecutive tuples: the values themselves on their own device, MessagePack elsewhere.

use std::{
    any::Any,
    io,
    ops::{Deref, Range},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

use crate::series::Series;

/// The most that one tuple may take up, encoded.
pub const MAX_TUPLE_BYTES: usize = 64 << 20;

/// How deep a tuple's lists and maps may nest, if it crosses the network.
pub const MAX_NESTING: usize = 128;

/// What can travel along an edge: any serde type. Hold binary data in [`Bytes`], which encodes a
/// hundred times faster than `Vec<u8>`.
pub trait Tuple: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Tuple for T {}

/// What stems from one source tuple.
pub(crate) type Items<T> = SmallVec<[T; 1]>;

/// A `Vec<Items<T>>`, of any `T`.
pub(super) trait AnyTuples: Any + Send + Sync {
    fn encode(&self, places: Range<usize>, out: &mut Vec<u8>);
}

impl<T: Tuple> AnyTuples for Vec<Items<T>> {
    fn encode(&self, places: Range<usize>, out: &mut Vec<u8>) {
        for items in self[places].iter().filter(|items| !items.is_empty()) {
            // They were encoded once already, to be measured, and a `Vec` takes any write.
            let _ = rmp_serde::encode::write_named(out, items);
        }
    }
}

/// Items with their encoded size, which is 0 if there are none.
pub(crate) struct Measured<T> {
    pub(super) items: Items<T>,
    pub(super) bytes: usize,
}

impl<T: Tuple> Measured<T> {
    pub fn new(items: Items<T>) -> Result<Self> {
        let mut counter = ByteCounter(0);
        if !items.is_empty() {
            rmp_serde::encode::write_named(&mut counter, &items).context("the tuple cannot be encoded")?;
        }
        let bytes = counter.0;
        ensure!(bytes <= MAX_TUPLE_BYTES, "a tuple of {bytes} bytes is over the limit of {} MB", MAX_TUPLE_BYTES >> 20);
        Ok(Self { items, bytes })
    }
}

/// Where each tuple's encoding starts, and last where they all end.
pub(super) type Offsets = SmallVec<[usize; 2]>;

/// Tuples that were read, made or received together. The payloads that are cut from them share them.
struct Bundle {
    offsets: Offsets,
    content: Content,
}

enum Content {
    Local(Box<dyn AnyTuples>),
    Encoded(Bytes),
}

#[derive(Clone)]
pub(crate) struct Payload {
    /// Tuples with no items need none.
    bundle: Option<Arc<Bundle>>,
    places: Range<usize>,
}

impl Payload {
    /// So many tuples with no items.
    pub fn empty(count: usize) -> Self {
        Self { bundle: None, places: 0..count }
    }

    pub(super) fn local(tuples: Box<dyn AnyTuples>, offsets: Offsets) -> Self {
        Self::of(Bundle { offsets, content: Content::Local(tuples) })
    }

    /// Cuts tuples of these `lengths` from the front of `body`, if it holds them.
    pub fn cut_from(body: &mut Bytes, lengths: &[u32]) -> Option<Self> {
        let (mut offsets, mut end) = (Offsets::with_capacity(lengths.len() + 1), 0usize);
        offsets.push(0);
        for &length in lengths {
            end = end.checked_add(length as usize)?;
            offsets.push(end);
        }
        let fits = !lengths.is_empty() && end <= body.len();
        fits.then(|| Self::of(Bundle { offsets, content: Content::Encoded(body.split_to(end)) }))
    }

    fn of(bundle: Bundle) -> Self {
        Self { places: 0..bundle.offsets.len() - 1, bundle: Some(Arc::new(bundle)) }
    }

    /// Whether no tuple has items.
    pub fn is_empty(&self) -> bool {
        self.bytes() == 0
    }

    /// Each tuple's encoded size.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        let offsets = self.bundle.as_ref().map(|bundle| &bundle.offsets[..]);
        self.places.clone().map(move |place| offsets.map_or(0, |offsets| offsets[place + 1] - offsets[place]))
    }

    /// The encoding, if it is at hand.
    pub fn encoded(&self) -> Option<Bytes> {
        let Bundle { offsets, content: Content::Encoded(bytes) } = self.bundle.as_deref()? else { return None };
        Some(bytes.slice(offsets[self.places.start]..offsets[self.places.end]))
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        match self.bundle.as_deref() {
            Some(Bundle { content: Content::Local(tuples), .. }) => tuples.encode(self.places.clone(), out),
            _ => out.extend_from_slice(&self.encoded().unwrap_or_default()),
        }
    }

    /// The items of the tuple at this place.
    pub fn items<T: Tuple>(&self, place: usize) -> Result<Held<'_, T>> {
        let place = self.places.start + place;
        let Some(Bundle { offsets, content }) = self.bundle.as_deref() else { return Ok(Held::Borrowed(&[])) };
        let encoding = offsets[place]..offsets[place + 1];
        match content {
            _ if encoding.is_empty() => Ok(Held::Borrowed(&[])),
            Content::Encoded(bytes) => decode(&bytes[encoding]).map(Held::Owned),
            Content::Local(tuples) => match (&**tuples as &dyn Any).downcast_ref::<Vec<Items<T>>>() {
                Some(tuples) => Ok(Held::Borrowed(&tuples[place])),
                // After `Stream::cast`, the value is read as it would be on another device.
                None => {
                    let mut encoded = Vec::with_capacity(encoding.len());
                    tuples.encode(place..place + 1, &mut encoded);
                    decode(&encoded).map(Held::Owned)
                }
            },
        }
    }
}

impl Series for Payload {
    fn bytes(&self) -> usize {
        self.bundle.as_ref().map_or(0, |bundle| bundle.offsets[self.places.end] - bundle.offsets[self.places.start])
    }

    fn count(&self) -> usize {
        self.places.len()
    }

    fn slice(&self, places: Range<usize>) -> Self {
        Self { bundle: self.bundle.clone(), places: self.places.start + places.start..self.places.start + places.end }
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

/// A tuple's items, decoded if they had to be.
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
