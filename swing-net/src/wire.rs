//! How messages look on an admitted link. It is public so that the decoders can be fuzzed.
//!
//! Everything is a frame: a kind byte, the lengths of a head and a body as little-endian `u32`s,
//! the head and the body. Lengths are checked before anything is allocated.

use std::io;

use bytes::Bytes;
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Body, FileId, MAX_MESSAGE_BYTES, RequestError};

/// How deep arrays and maps may nest, so that decoding cannot overflow the stack.
pub const MAX_NESTING: usize = 128;

const PREFIX_BYTES: usize = 9;
/// A frame's memory is zeroed this much at a time, so that it is still in the cache when it is filled.
const ZEROED_BYTES: usize = 32 << 10;
/// Another device's account of an error is cut to this many characters.
const MAX_CAUSE_CHARS: usize = 200;

/// Encodes a value as compact MessagePack.
pub fn encode<T: Serialize>(value: &T) -> Result<Bytes, RequestError> {
    let bytes = rmp_serde::to_vec(value).map_err(|error| malformed(&error.to_string()))?;
    check_size(bytes.len())?;
    Ok(bytes.into())
}

/// Decodes MessagePack that nests no deeper than [`MAX_NESTING`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, RequestError> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(MAX_NESTING + 1);
    T::deserialize(&mut decoder).map_err(|error| match error {
        rmp_serde::decode::Error::DepthLimitExceeded => {
            malformed(&format!("it nests deeper than the limit of {MAX_NESTING}"))
        }
        other => malformed(&other.to_string()),
    })
}

/// Encodes a value as the head of a message that has this body.
pub(crate) fn encode_beside<T: Serialize>(value: &T, body: &Body) -> Result<Bytes, RequestError> {
    encode(value).and_then(|head| check_size(head.len() + body.len()).map(|()| head))
}

fn check_size(len: usize) -> Result<(), RequestError> {
    if len > MAX_MESSAGE_BYTES {
        return Err(RequestError::TooLarge(len));
    }
    Ok(())
}

/// The cause may quote a peer's bytes, and ends up on a terminal.
fn malformed(cause: &str) -> RequestError {
    let printable = cause.chars().filter(|c| !c.is_control());
    RequestError::Malformed(printable.take(MAX_CAUSE_CHARS).collect())
}

/// The unit of every stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    kind: u8,
    head: Bytes,
    body: Body,
}

impl Frame {
    fn new(kind: u8, head: impl Into<Bytes>) -> Self {
        let (head, body) = (head.into(), Body::default());
        Self { kind, head, body }
    }

    /// Reads one frame. The inner error is for one that is too large, which is left unread.
    pub async fn read<R>(stream: &mut R) -> io::Result<Result<Self, RequestError>>
    where
        R: AsyncRead + Unpin,
    {
        let mut prefix = [0; PREFIX_BYTES];
        stream.read_exact(&mut prefix).await?;
        let [kind, a, b, c, d, body_len @ ..] = prefix;
        let head_len = u32::from_le_bytes([a, b, c, d]) as usize;
        let len = head_len.saturating_add(u32::from_le_bytes(body_len) as usize);
        if let Err(too_large) = check_size(len) {
            return Ok(Err(too_large));
        }
        let mut bytes = Vec::with_capacity(len);
        while let start = bytes.len()
            && start < len
        {
            bytes.resize(len.min(start + ZEROED_BYTES), 0);
            stream.read_exact(&mut bytes[start..]).await?;
        }
        let mut body = Bytes::from(bytes);
        let head = body.split_to(head_len);
        Ok(Ok(Self { kind, head, body: body.into() }))
    }

    /// Writes the frame. The body goes to the stream as it is, with no copy here.
    pub async fn write<W: AsyncWrite + Unpin>(&self, stream: &mut W) -> io::Result<()> {
        let mut start = Vec::with_capacity(PREFIX_BYTES + self.head.len());
        self.append_start(&mut start);
        stream.write_all(&start).await?;
        for piece in self.body.pieces() {
            stream.write_all(piece).await?;
        }
        Ok(())
    }

    /// Appends all but the body, which control frames do not have.
    pub(crate) fn append_start(&self, buffer: &mut Vec<u8>) {
        buffer.push(self.kind);
        buffer.extend((self.head.len() as u32).to_le_bytes());
        buffer.extend((self.body.len() as u32).to_le_bytes());
        buffer.extend_from_slice(&self.head);
    }

    fn number(&self) -> Result<u64, RequestError> {
        let bytes = self.head[..].try_into().map_err(|_| self.unknown())?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn of_number(kind: u8, number: u64) -> Self {
        Self::new(kind, number.to_le_bytes().to_vec())
    }

    fn unknown(&self) -> RequestError {
        let (kind, len) = (self.kind, self.head.len());
        malformed(&format!("no frame has kind {kind} and {len} bytes"))
    }
}

/// What opens a request-response stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// The user's request.
    Message {
        /// The request, encoded.
        head: Bytes,
        /// The bytes beside it.
        body: Body,
    },
    /// Asks for part of an offered file.
    Chunk {
        /// The file.
        id: FileId,
        /// Where the part starts.
        offset: u64,
        /// How long it is.
        len: u64,
    },
}

impl From<Request> for Frame {
    fn from(request: Request) -> Self {
        match request {
            Request::Message { head, body } => Self { body, ..Self::new(b'M', head) },
            Request::Chunk { id, offset, len } => {
                let numbers = [id.len, offset, len].map(u64::to_le_bytes);
                Self::new(b'C', [&id.sha256, numbers.as_flattened()].concat())
            }
        }
    }
}

impl TryFrom<Frame> for Request {
    type Error = RequestError;

    fn try_from(frame: Frame) -> Result<Self, RequestError> {
        if let Frame { kind: b'M', head, body } = frame {
            return Ok(Self::Message { head, body });
        }
        if frame.kind == b'C'
            && let Some((&sha256, numbers)) = frame.head.split_first_chunk()
            && let (&[file_len, offset, len], []) = numbers.as_chunks()
        {
            let [file_len, offset, len] = [file_len, offset, len].map(u64::from_le_bytes);
            let id = FileId { sha256, len: file_len };
            return Ok(Self::Chunk { id, offset, len });
        }
        Err(frame.unknown())
    }
}

/// What closes a request-response stream: the response, encoded, and the bytes beside it.
pub type Response = Result<(Bytes, Body), RequestError>;

impl From<Response> for Frame {
    fn from(response: Response) -> Self {
        match response {
            Ok((head, body)) => Self { body, ..Self::new(b'R', head) },
            Err(RequestError::TooLarge(len)) => Self::of_number(b'L', len as u64),
            Err(RequestError::Malformed(cause)) => Self::new(b'E', cause),
            Err(_) => Self::new(b'U', Bytes::new()),
        }
    }
}

impl From<Frame> for Response {
    fn from(frame: Frame) -> Self {
        Err(match frame.kind {
            b'R' => return Ok((frame.head, frame.body)),
            b'L' => RequestError::TooLarge(frame.number()? as usize),
            b'E' => malformed(&String::from_utf8_lossy(&frame.head)),
            b'U' => RequestError::Unanswered,
            _ => frame.unknown(),
        })
    }
}

/// What travels on a link's control stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Control {
    /// The user's notice, encoded.
    Notice(Bytes),
    /// Says only that the sender lives.
    Beat,
    /// Whether the sender wants quick beats.
    Hurry(bool),
    /// Asks for a [`Control::Pong`] with the same stamp.
    Ping(u64),
    /// Answers a [`Control::Ping`].
    Pong(u64),
}

impl From<Control> for Frame {
    fn from(control: Control) -> Self {
        match control {
            Control::Notice(notice) => Self::new(b'N', notice),
            Control::Beat => Self::new(b'B', Bytes::new()),
            Control::Hurry(hurry) => Self::of_number(b'H', hurry.into()),
            Control::Ping(stamp) => Self::of_number(b'I', stamp),
            Control::Pong(stamp) => Self::of_number(b'O', stamp),
        }
    }
}

impl TryFrom<Frame> for Control {
    type Error = RequestError;

    fn try_from(frame: Frame) -> Result<Self, RequestError> {
        Ok(match frame.kind {
            b'N' => Self::Notice(frame.head),
            b'B' => Self::Beat,
            b'H' => Self::Hurry(frame.number()? != 0),
            b'I' => Self::Ping(frame.number()?),
            b'O' => Self::Pong(frame.number()?),
            _ => return Err(frame.unknown()),
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use serde::de::IgnoredAny;

    use super::*;

    fn through_the_wire(frame: impl Into<Frame>) -> Frame {
        let mut bytes = Vec::new();
        block_on(frame.into().write(&mut bytes)).unwrap();
        block_on(Frame::read(&mut &bytes[..])).unwrap().unwrap()
    }

    #[test]
    fn messages_arrive_as_sent() {
        let (head, body) = (Bytes::from("head"), Bytes::from("body").into());
        let (id, offset, len) = (FileId::of_bytes(b"file"), 1, 2);
        for request in [Request::Message { head, body }, Request::Chunk { id, offset, len }] {
            assert_eq!(through_the_wire(request.clone()).try_into(), Ok(request));
        }
        for response in [Ok(("ack".into(), Bytes::from("results").into())), Err(RequestError::TooLarge(7))] {
            assert_eq!(Response::from(through_the_wire(response.clone())), response);
        }
        for control in [Control::Beat, Control::Hurry(true), Control::Pong(9)] {
            assert_eq!(through_the_wire(control.clone()).try_into(), Ok(control));
        }
    }

    #[test]
    fn a_body_in_pieces_arrives_as_one() {
        for lengths in [&[][..], &[3], &[1, 0, 2], &[ZEROED_BYTES, 0, 3 * ZEROED_BYTES + 1]] {
            let pieces: Vec<Bytes> = lengths.iter().map(|&len| (0..len).map(|n| (n % 251) as u8).collect()).collect();
            let received = Response::from(through_the_wire(Ok((Bytes::new(), Body::of(&pieces)))));
            assert_eq!(received.unwrap().1.into_bytes(), pieces.concat());
        }
    }

    #[test]
    fn a_frame_past_the_limit_is_refused_on_its_prefix_alone() {
        let refused = block_on(Frame::read(&mut &[0xff; PREFIX_BYTES][..])).unwrap();
        assert!(matches!(refused, Err(RequestError::TooLarge(_))));
    }

    #[test]
    fn nesting_stops_at_the_limit() {
        let nested = |depth| decode::<IgnoredAny>(&[vec![0x91; depth], vec![0]].concat());
        assert!(nested(MAX_NESTING).is_ok());
        let refusal = nested(MAX_NESTING + 1).unwrap_err().to_string();
        assert!(refusal.contains("limit of 128"), "{refusal}");
    }

    #[test]
    fn a_peers_error_cannot_steer_a_terminal() {
        let sent: Response = Err(RequestError::Malformed("a\x1b[2J\u{9b}b".into()));
        let received = Response::from(through_the_wire(sent));
        assert_eq!(received, Err(RequestError::Malformed("a[2Jb".into())));
    }
}
