//! Encryption: the Noise XX handshake and transport messages, both from `snow`.
//!
//! This uses `snow` itself and not libp2p's wrapper, which knows only ChaCha20 and copies each byte
//! twice as often. AES-GCM is chosen when both ends have instructions for it.

use std::{
    io,
    ops::Range,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use libp2p::core::Endpoint;
use sha2::{Digest, Sha256};
use snow::{
    Builder, TransportState,
    resolvers::{DefaultResolver, FallbackResolver, RingResolver},
};

use crate::PeerId;

const MAGIC: &[u8; 5] = b"swing";
const LENGTH_BYTES: usize = 2;
const TAG_BYTES: usize = 16;
const MAX_PLAIN_BYTES: usize = u16::MAX as usize - TAG_BYTES;
const MAX_HANDSHAKE_BYTES: usize = 128;
/// Buffers grow only as a link needs them, so an idle or unadmitted one stays small.
const FIRST_READ_BYTES: usize = 4 << 10;

/// A device's key, made afresh at each start, and the name that follows from it.
pub(crate) struct Identity {
    pub id: PeerId,
    private: Vec<u8>,
}

impl Identity {
    pub fn generate() -> io::Result<Self> {
        let keys = builder(false)?.generate_keypair().map_err(invalid)?;
        Ok(Self { id: id_of(&keys.public)?, private: keys.private })
    }
}

fn id_of(public_key: &[u8]) -> io::Result<PeerId> {
    const SHA256_MULTIHASH: [u8; 2] = [0x12, 32];
    PeerId::from_bytes(&[&SHA256_MULTIHASH[..], &Sha256::digest(public_key)].concat()).map_err(invalid)
}

fn builder<'a>(aes: bool) -> io::Result<Builder<'a>> {
    let name = if aes { "Noise_XX_25519_AESGCM_SHA256" } else { "Noise_XX_25519_ChaChaPoly_SHA256" };
    let resolver = FallbackResolver::new(Box::new(RingResolver), Box::new(DefaultResolver));
    Ok(Builder::with_resolver(name.parse().map_err(invalid)?, Box::new(resolver)))
}

/// Phones and laptops have AES instructions; a Raspberry Pi before the 5 does not.
pub(crate) fn has_fast_aes() -> bool {
    cfg_select! {
        target_arch = "x86_64" => { std::arch::is_x86_feature_detected!("aes") }
        target_arch = "aarch64" => { std::arch::is_aarch64_feature_detected!("aes") }
        _ => { false }
    }
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

/// Encrypts a connection, and gives the identity that the other end has proved.
pub(crate) async fn handshake<S: AsyncRead + AsyncWrite + Unpin>(
    mut socket: S,
    identity: &Identity,
    side: Endpoint,
    offer_aes: bool,
) -> io::Result<(PeerId, Encrypted<S>)> {
    let ours = [&MAGIC[..], &[offer_aes.into()]].concat();
    if side.is_dialer() {
        socket.write_all(&ours).await?;
    }
    let mut theirs = [0; MAGIC.len() + 1];
    socket.read_exact(&mut theirs).await?;
    let Some(&[their_offer]) = theirs.strip_prefix(MAGIC) else {
        return Err(invalid("the other end is not Swing"));
    };
    if side.is_listener() {
        socket.write_all(&ours).await?;
    }
    let builder = builder(offer_aes && their_offer == 1)?.local_private_key(&identity.private).map_err(invalid)?;
    let state = if side.is_dialer() { builder.build_initiator() } else { builder.build_responder() };
    let mut state = state.map_err(invalid)?;

    let mut buffer = [0; 1 + MAX_HANDSHAKE_BYTES];
    while !state.is_handshake_finished() {
        if state.is_my_turn() {
            let len = state.write_message(&[], &mut buffer[1..]).map_err(invalid)?;
            buffer[0] = len as u8;
            socket.write_all(&buffer[..=len]).await?;
        } else {
            socket.read_exact(&mut buffer[..1]).await?;
            let len = usize::from(buffer[0]);
            let message = buffer.get_mut(..len).ok_or_else(|| invalid("the handshake is too long"))?;
            socket.read_exact(message).await?;
            state.read_message(message, &mut []).map_err(invalid)?;
        }
    }
    let peer = id_of(state.get_remote_static().ok_or_else(|| invalid("the other end has no key"))?)?;
    let encrypted = Encrypted {
        socket,
        session: state.into_transport_mode().map_err(invalid)?,
        received: Buffer::default(),
        opened: Buffer::default(),
        written: Vec::new(),
        sealed: Buffer::default(),
        just_written: false,
    };
    Ok((peer, encrypted))
}

/// Bytes that are zeroed once, as the buffer grows, and the part of them that is in use.
#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    live: Range<usize>,
}

impl Buffer {
    fn content(&self) -> &[u8] {
        &self.bytes[self.live.clone()]
    }

    /// The whole buffer, grown to `len` at least.
    fn space(&mut self, len: usize) -> &mut [u8] {
        if self.bytes.len() < len {
            self.bytes.resize(len, 0);
        }
        &mut self.bytes
    }

    /// Room for `len` bytes that `snow` will copy `from` there, and where in the buffer it starts, which is at least
    /// `least`. On AMD processors a copy takes 16 times as long if its two ends lie almost, but not quite, a whole
    /// number of pages apart, so the room is aligned like `from`.
    fn space_for_copy(&mut self, from: &[u8], least: usize, len: usize) -> (usize, &mut [u8]) {
        const ALIGNMENT: usize = 64;
        let space = self.space(least + ALIGNMENT + len);
        let start = least + from.as_ptr().addr().wrapping_sub(space[least..].as_ptr().addr()) % ALIGNMENT;
        (start, &mut space[start..])
    }
}

/// A stream of Noise messages, each after its length.
pub(crate) struct Encrypted<S> {
    socket: S,
    session: TransportState,
    received: Buffer,
    opened: Buffer,
    written: Vec<u8>,
    sealed: Buffer,
    just_written: bool,
}

impl<S: AsyncRead + Unpin> Encrypted<S> {
    /// Decrypts the next message into `opened`. False at the end of the stream.
    fn poll_open(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        loop {
            let mut needed = LENGTH_BYTES;
            if let Some((&len, rest)) = self.received.content().split_first_chunk() {
                let len = usize::from(u16::from_be_bytes(len));
                needed += len;
                if let Some(message) = rest.get(..len) {
                    let (start, space) = self.opened.space_for_copy(message, 0, len);
                    self.opened.live = start..start + self.session.read_message(message, space).map_err(invalid)?;
                    self.received.live.start += needed;
                    return Poll::Ready(Ok(true));
                }
            }
            let Buffer { bytes, live } = &mut self.received;
            if live.start > 0 {
                bytes.copy_within(live.clone(), 0);
                *live = 0..live.len();
            }
            let end = live.end;
            let space = &mut self.received.space(needed.max(FIRST_READ_BYTES))[end..];
            match ready!(Pin::new(&mut self.socket).poll_read(cx, space))? {
                0 => return Poll::Ready(Ok(false)),
                len => self.received.live.end += len,
            }
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Encrypted<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut [u8]) -> Poll<io::Result<usize>> {
        while self.opened.live.is_empty() {
            if !ready!(self.poll_open(cx))? {
                return Poll::Ready(Ok(0));
            }
        }
        let len = into.len().min(self.opened.live.len());
        into[..len].copy_from_slice(&self.opened.content()[..len]);
        self.opened.live.start += len;
        Poll::Ready(Ok(len))
    }
}

impl<S: AsyncWrite + Unpin> Encrypted<S> {
    fn poll_send_sealed(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.sealed.live.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, self.sealed.content()))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                len => self.sealed.live.start += len,
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Encrypts all that was written as one message, and sends it.
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send_sealed(cx))?;
        if !self.written.is_empty() {
            let (start, space) =
                self.sealed.space_for_copy(&self.written, LENGTH_BYTES, self.written.len() + TAG_BYTES);
            let len = self.session.write_message(&self.written, space).map_err(invalid)?;
            self.sealed.bytes[start - LENGTH_BYTES..start].copy_from_slice(&(len as u16).to_be_bytes());
            self.sealed.live = start - LENGTH_BYTES..start + len;
            self.written.clear();
        }
        self.poll_send_sealed(cx)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Encrypted<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.written.len() == MAX_PLAIN_BYTES {
            ready!(self.poll_send(cx))?;
        }
        let len = bytes.len().min(MAX_PLAIN_BYTES - self.written.len());
        self.written.extend_from_slice(&bytes[..len]);
        self.just_written = true;
        Poll::Ready(Ok(len))
    }

    /// yamux flushes after every frame, which would cost one request four messages and four packets.
    /// It goes on to its next frame when a flush is pending, so the first flush after a write is put
    /// off: all that is queued then leaves together, and nothing waits for a timer.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.just_written) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.poll_send(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.socket).poll_close(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpStream};

    use super::*;
    use crate::socket::{self, Socket};

    async fn pair(offers: [bool; 2]) -> (Encrypted<Socket>, Encrypted<Socket>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let far = listener.accept().await.unwrap().0;
        let [near, far] = [near, far].map(|stream| socket::prepare(stream, Default::default()).unwrap().0);
        let [a, b] = [(); 2].map(|()| Identity::generate().unwrap());
        let ((seen_b, near), (seen_a, far)) = tokio::try_join!(
            handshake(near, &a, Endpoint::Dialer, offers[0]),
            handshake(far, &b, Endpoint::Listener, offers[1])
        )
        .unwrap();
        assert_eq!((seen_a, seen_b), (a.id, b.id));
        (near, far)
    }

    #[tokio::test]
    async fn any_two_devices_agree_on_a_cipher_and_carry_any_size() {
        for offers in [[true, true], [true, false], [false, true], [false, false]] {
            let (mut near, mut far) = pair(offers).await;
            for len in [1, FIRST_READ_BYTES, MAX_PLAIN_BYTES, MAX_PLAIN_BYTES + 1, 7, 1_000_000] {
                let sent: Vec<_> = (0..len).map(|n| (n % 251) as u8).collect();
                let mut received = vec![0; len];
                let send = async { near.write_all(&sent).await.and(near.flush().await) };
                tokio::try_join!(send, far.read_exact(&mut received)).unwrap();
                assert!(sent == received);
            }
        }
    }

    #[tokio::test]
    async fn bytes_that_the_peer_did_not_seal_are_an_error() {
        for forged in [&[0, 0][..], &[0, 1, 7], &[&[0, 20][..], &[7; 20]].concat()] {
            let (mut near, mut far) = pair([true; 2]).await;
            near.socket.write_all(forged).await.unwrap();
            assert_eq!(far.read(&mut [0]).await.unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }
}
