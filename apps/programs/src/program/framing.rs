//! Where one of a program's records ends.

use std::io::{BufRead, ErrorKind};

use anyhow::{Result, bail};
use rmp_serde::decode::Error;
use serde::{Deserialize, de::IgnoredAny};
use swing_actors::graph::MAX_NESTING;

/// What a record is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// A line, with its newline.
    Lines,
    /// A MessagePack value.
    MessagePack,
}

impl Framing {
    /// The length of the first record, if all of it is there. It does not end within the first
    /// `searched` bytes.
    pub fn first_record(self, bytes: &[u8], searched: usize) -> Result<Option<usize>> {
        match self {
            Self::Lines => {
                let end = searched + (&bytes[searched..]).skip_until(b'\n')?;
                Ok(bytes[..end].ends_with(b"\n").then_some(end))
            }
            Self::MessagePack => {
                let mut rest = bytes;
                let mut decoder = rmp_serde::Deserializer::new(&mut rest);
                decoder.set_max_depth(MAX_NESTING + 1);
                match IgnoredAny::deserialize(&mut decoder) {
                    Ok(_) => Ok(Some(bytes.len() - rest.len())),
                    Err(Error::InvalidMarkerRead(cause) | Error::InvalidDataRead(cause))
                        if cause.kind() == ErrorKind::UnexpectedEof =>
                    {
                        Ok(None)
                    }
                    Err(Error::DepthLimitExceeded) => bail!("a value nested past the limit of {MAX_NESTING} levels"),
                    Err(cause) => bail!("something other than MessagePack: {cause}"),
                }
            }
        }
    }

    /// What the user calls a record.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Lines => "line",
            Self::MessagePack => "value",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_found_only_once_it_is_whole() {
        let value = rmp_serde::to_vec(&("text", bytes::Bytes::from(vec![b'\n'; 300]), [1.5, 2.5])).unwrap();
        for (framing, record) in [(Framing::Lines, b"a\xff\r\n".to_vec()), (Framing::MessagePack, value)] {
            let two = record.repeat(2);
            for arrived in 0..=two.len() {
                let expected = (arrived >= record.len()).then_some(record.len());
                assert_eq!(framing.first_record(&two[..arrived], arrived.min(2)).unwrap(), expected);
            }
        }
    }

    #[test]
    fn deep_nesting_names_the_limit() {
        let error = Framing::MessagePack.first_record(&[0x91; 100_000], 0).unwrap_err();
        assert!(error.to_string().contains("limit"));
    }
}
