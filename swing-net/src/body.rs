//! The bytes that travel beside a message.

use bytes::Bytes;

/// Each piece is a write of its own, which for short ones costs more than joining them.
const SHORT_PIECE_BYTES: usize = 8 << 10;

/// The bytes beside a message. They may be given in pieces, which spares a copy, and they arrive as one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Body {
    first: Bytes,
    rest: Vec<Bytes>,
}

impl Body {
    /// These pieces, one after another.
    pub fn of(pieces: &[Bytes]) -> Self {
        match pieces {
            [first, rest @ ..] if rest.is_empty() || len(pieces.iter()) / pieces.len() >= SHORT_PIECE_BYTES => {
                Self { first: first.clone(), rest: rest.to_vec() }
            }
            short => short.concat().into(),
        }
    }

    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Bytes> {
        [&self.first].into_iter().chain(&self.rest)
    }

    pub(crate) fn len(&self) -> usize {
        len(self.pieces())
    }

    /// All of it, which takes no copy for a body that was received.
    pub fn into_bytes(self) -> Bytes {
        if self.rest.is_empty() { self.first } else { [vec![self.first], self.rest].concat().concat().into() }
    }
}

fn len<'a>(pieces: impl Iterator<Item = &'a Bytes>) -> usize {
    pieces.map(Bytes::len).sum()
}

impl From<Bytes> for Body {
    fn from(first: Bytes) -> Self {
        Self { first, rest: Vec::new() }
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}
