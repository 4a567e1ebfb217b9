//! From a TCP connection to a link.
//!
//! 1. Noise XX encrypts the connection and proves each end's identity.
//! 2. The dialler sends a [`Hello`] of fixed size, with an HMAC of both identities under the
//!    stretched code. The listener's hello has a proof only if the dialler's was right.
//! 3. Both send [`Terms`]. The end with the lower identity speaks last, and so alone decides
//!    which of two simultaneous connections is kept.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use futures::{AsyncReadExt, AsyncWriteExt};
use hmac::{Hmac, KeyInit, Mac};
use libp2p::core::Endpoint;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use tokio::net::TcpStream;

use crate::{
    PROTOCOL_VERSION, PeerId, Protocol, Refusal, Role,
    link::{self, Introduction},
    links::Standing,
    node::Node,
    noise::{self, Encrypted},
    socket::{self, Socket, SocketInfo},
    wire,
};

/// Admission takes four round trips, each of which may need resending on a poor link.
pub(crate) const ADMISSION_TIMEOUT: Duration = Duration::from_secs(15);

/// Why a connection did not become a link.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("{reason}")]
    Refused { reason: Refusal, role: Role },
    #[error("there is a link to this device already")]
    Duplicate,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The same in every protocol version, so that any two can tell that they differ.
struct Hello {
    version: u32,
    role: Role,
    proof: [u8; 32],
}

#[derive(Serialize, Deserialize)]
struct Terms {
    standing: Standing,
    /// As bound, so perhaps a wildcard.
    listen: SocketAddr,
    addresses: Vec<SocketAddr>,
}

/// An encrypted connection to a peer that has not yet shown the code.
pub(crate) struct Secured {
    pub peer: PeerId,
    pub socket: SocketInfo,
    pub side: Endpoint,
    pub stream: Encrypted<Socket>,
}

impl Secured {
    pub async fn new<P: Protocol>(node: &Node<P>, stream: TcpStream, side: Endpoint) -> io::Result<Self> {
        let (stream, socket) = socket::prepare(stream, node.traffic.clone())?;
        let (peer, stream) = noise::handshake(stream, &node.identity, side, noise::has_fast_aes()).await?;
        if peer == node.identity.id {
            return Err(io::Error::other("the address is this device's own"));
        }
        Ok(Self { peer, socket, side, stream })
    }

    /// Checks the peer, which must have the `wanted` role if one is given, and starts its link.
    pub async fn admit<P: Protocol>(mut self, node: &Arc<Node<P>>, wanted: Option<Role>) -> Result<(), Rejection> {
        let role = self.exchange_hellos(node).await?;
        if wanted.is_some_and(|wanted| wanted != role) {
            return Err(io::Error::other("the device there is not a master").into());
        }
        let standing = |secured: &Self| node.links.standing(secured.peer, &secured.socket);
        // No await comes between the last word and the seat, so of two crossing dials only one wins.
        let has_last_word = node.identity.id < self.peer;
        let mut ours = standing(&self);
        if !has_last_word {
            self.write_terms(node, ours).await?;
        }
        let terms = self.read_terms().await?;
        if has_last_word {
            ours = standing(&self);
        }
        let seat = ours.admits(terms.standing).then(|| node.links.seat(self.peer, &self.socket));
        if has_last_word {
            self.write_terms(node, ours).await?;
        }
        if [ours, terms.standing].contains(&Standing::Full) {
            return Err(Rejection::Refused { reason: Refusal::Full, role });
        }
        let seat = seat.ok_or(Rejection::Duplicate)?;
        let introduction = self.introduce(role, terms);
        node.spawn(link::run(node.clone(), seat, self, introduction));
        Ok(())
    }

    async fn exchange_hellos<P: Protocol>(&mut self, node: &Node<P>) -> Result<Role, Rejection> {
        let proof = proof_of(&node.key, self.side, node.identity.id, self.peer)?;
        let mut ours =
            Hello { version: PROTOCOL_VERSION, role: node.role, proof: proof.finalize().into_bytes().into() };
        if self.side.is_dialer() {
            self.write_hello(&ours).await?;
        }
        let theirs = self.read_hello().await?;
        let refusal = theirs.refusal(proof_of(&node.key, !self.side, self.peer, node.identity.id)?);
        if self.side.is_listener() {
            if refusal.is_some() {
                ours.proof = [0; 32];
            }
            self.write_hello(&ours).await?;
        }
        match refusal {
            Some(reason) => Err(Rejection::Refused { reason, role: theirs.role }),
            None => Ok(theirs.role),
        }
    }

    fn introduce(&self, role: Role, terms: Terms) -> Introduction {
        let address = if self.side.is_dialer() {
            self.socket.remote
        } else if terms.listen.ip().is_unspecified() {
            SocketAddr::new(self.socket.remote.ip().to_canonical(), terms.listen.port())
        } else {
            terms.listen
        };
        let mut addresses = terms.addresses;
        addresses.retain(|&other| other != address);
        addresses.insert(0, address);
        Introduction { role, address, addresses }
    }

    async fn write(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.stream.write_all(&parts.concat()).await?;
        self.stream.flush().await
    }

    async fn read<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.stream.read_exact(&mut bytes).await?;
        Ok(bytes)
    }

    async fn write_hello(&mut self, hello: &Hello) -> io::Result<()> {
        let is_master = [u8::from(hello.role == Role::Master)];
        self.write(&[&hello.version.to_le_bytes(), &is_master, &hello.proof]).await
    }

    async fn read_hello(&mut self) -> io::Result<Hello> {
        let [a, b, c, d, is_master, proof @ ..] = self.read::<37>().await?;
        Ok(Hello {
            version: u32::from_le_bytes([a, b, c, d]),
            role: if is_master == 1 { Role::Master } else { Role::Worker },
            proof,
        })
    }

    async fn write_terms<P: Protocol>(&mut self, node: &Node<P>, standing: Standing) -> io::Result<()> {
        let terms = Terms { standing, listen: node.listen, addresses: node.addresses.borrow().clone() };
        let bytes = wire::encode(&terms).map_err(io::Error::other)?;
        self.write(&[&(bytes.len() as u16).to_le_bytes(), &bytes]).await
    }

    async fn read_terms(&mut self) -> io::Result<Terms> {
        let mut bytes = vec![0; u16::from_le_bytes(self.read().await?).into()];
        self.stream.read_exact(&mut bytes).await?;
        wire::decode(&bytes).map_err(io::Error::other)
    }
}

impl Hello {
    fn refusal(&self, expected: Hmac<Sha256>) -> Option<Refusal> {
        if self.version != PROTOCOL_VERSION {
            return Some(Refusal::Version { ours: PROTOCOL_VERSION, theirs: self.version });
        }
        expected.verify_slice(&self.proof).err().map(|_| Refusal::WrongCode)
    }
}

/// Naming both identities and the prover's side makes a proof useless on any other connection.
fn proof_of(key: &[u8; 32], side: Endpoint, prover: PeerId, checker: PeerId) -> io::Result<Hmac<Sha256>> {
    let mac = Hmac::<Sha256>::new_from_slice(key).map_err(io::Error::other)?;
    Ok(mac.chain_update([u8::from(side.is_dialer())]).chain_update(prover.to_bytes()).chain_update(checker.to_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_for_one_key_one_pair_and_one_side() {
        let [a, b, relay] = [(); 3].map(|()| PeerId::random());
        let proof = |key, side, prover, checker| proof_of(&[key; 32], side, prover, checker).unwrap();
        let right = || proof(1, Endpoint::Dialer, a, b);
        let mut hello =
            Hello { version: PROTOCOL_VERSION, role: Role::Worker, proof: right().finalize().into_bytes().into() };
        assert_eq!(hello.refusal(right()), None);
        for other in [
            proof(2, Endpoint::Dialer, a, b),
            proof(1, Endpoint::Listener, a, b),
            proof(1, Endpoint::Dialer, b, a),
            proof(1, Endpoint::Dialer, relay, b),
            proof(1, Endpoint::Dialer, a, relay),
        ] {
            assert_eq!(hello.refusal(other), Some(Refusal::WrongCode));
        }
        hello.version += 1;
        let (ours, theirs) = (PROTOCOL_VERSION, hello.version);
        assert_eq!(hello.refusal(right()), Some(Refusal::Version { ours, theirs }));
    }
}
