//! What travels along an edge, and its MessagePack form.

use std::io;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

/// The most that one tuple may take up, encoded.
pub const MAX_TUPLE_BYTES: usize = 64 << 20;

/// How deep a tuple's lists and maps may nest.
pub const MAX_NESTING: usize = 128;

/// What can travel along an edge: any serde type. Hold binary data in [`Bytes`](bytes::Bytes), which encodes a
/// hundred times faster than `Vec<u8>`.
pub trait Tuple: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Tuple for T {}

/// What stems from one source tuple.
pub(crate) type Items<T> = SmallVec<[T; 1]>;

/// Puts the encoding of `items` in `out`. No items have no bytes.
pub(crate) fn encode<T: Serialize>(items: &[T], out: &mut Vec<u8>) -> Result<()> {
    out.clear();
    let mut writer = Limited { out, bytes: 0 };
    if !items.is_empty() {
        rmp_serde::encode::write_named(&mut writer, items).context("the tuple cannot be encoded")?;
    }
    let bytes = writer.bytes;
    ensure!(bytes <= MAX_TUPLE_BYTES, "a tuple of {bytes} bytes is over the limit of {} MB", MAX_TUPLE_BYTES >> 20);
    Ok(())
}

pub(crate) fn decode<T: Tuple>(bytes: &[u8]) -> Result<Items<T>> {
    if bytes.is_empty() {
        return Ok(Items::new());
    }
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    // The list of items is one level, and the decoder refuses the level at which its count ends.
    decoder.set_max_depth(MAX_NESTING + 2);
    Items::deserialize(&mut decoder).map_err(|error| match error {
        rmp_serde::decode::Error::DepthLimitExceeded => {
            anyhow!("the tuple nests deeper than the limit of {MAX_NESTING} levels")
        }
        error => anyhow!("the tuple is not a {}: {error}", std::any::type_name::<T>()),
    })
}

/// Counts all that is written, and keeps what is within the limit.
struct Limited<'a> {
    out: &'a mut Vec<u8>,
    bytes: usize,
}

impl io::Write for Limited<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.bytes += bytes.len();
        if self.bytes <= MAX_TUPLE_BYTES {
            // With room for the fields that follow a picture, it is not copied a second time.
            if self.out.capacity() - self.out.len() < bytes.len() {
                self.out.reserve(bytes.len() + 1024);
            }
            self.out.extend_from_slice(bytes);
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
