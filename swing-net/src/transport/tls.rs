//! Encryption: TLS 1.3 from rustls, in which each end shows a raw Ed25519 key (RFC 7250) and no certificate.

use std::{error::Error, io, net::Ipv4Addr, sync::Arc};

use futures::io::BufReader;
use futures_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use libp2p::core::Endpoint;
use ring::{rand::SystemRandom, signature::Ed25519KeyPair};
use rustls::{
    ClientConfig, ConnectionCommon, DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys, Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{
        self, CryptoProvider, WebPkiSupportedAlgorithms,
        ring::cipher_suite::{TLS13_AES_128_GCM_SHA256, TLS13_CHACHA20_POLY1305_SHA256},
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
    version::TLS13,
};
use sha2::{Digest, Sha256};

use super::socket::{Socket, SocketInfo};
use crate::PeerId;

/// rustls reads 4 kB at a time, which would be a system call each.
const READ_BUFFER_BYTES: usize = 64 << 10;

pub(crate) type Encrypted = TlsStream<BufReader<Socket>>;

/// A device's key, made afresh at each start, and the name that follows from it.
pub(crate) struct Identity {
    pub id: PeerId,
    connector: TlsConnector,
    acceptor: TlsAcceptor,
}

/// An encrypted connection to a peer that has not yet shown the code.
pub(crate) struct Secured {
    pub peer: PeerId,
    /// Known to the two ends of this connection, and to nobody else.
    pub session_secret: [u8; 32],
    pub socket: Arc<SocketInfo>,
    pub side: Endpoint,
    pub stream: Encrypted,
}

impl Identity {
    pub(crate) fn generate() -> Result<Self, Box<dyn Error>> {
        Self::generate_for(has_fast_aes())
    }

    /// A connection uses AES if both ends have instructions for it, and otherwise ChaCha20.
    fn generate_for(has_fast_aes: bool) -> Result<Self, Box<dyn Error>> {
        let private = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).map_err(|_| "there is no randomness")?;
        let private = crypto::ring::sign::any_eddsa_type(&private.as_ref().into())?;
        let public = private.public_key().ok_or("the key has no public half")?.to_vec();
        let id = id_of(&public)?;
        let key = Arc::new(CertifiedKey::new(vec![public.into()], private));
        let mut cipher_suites = vec![TLS13_AES_128_GCM_SHA256, TLS13_CHACHA20_POLY1305_SHA256];
        cipher_suites.rotate_left(usize::from(!has_fast_aes));
        // The default is P-384, which takes many times as long.
        let kx_groups = vec![crypto::ring::kx_group::X25519];
        #[expect(deprecated, reason = "the other provider needs more than a C compiler")]
        let provider = Arc::new(CryptoProvider { cipher_suites, kx_groups, ..crypto::ring::default_provider() });
        let verifier = Arc::new(AnyKey(provider.signature_verification_algorithms));

        let mut client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(key.clone())));
        client.resumption = Resumption::disabled();
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
        server.send_tls13_tickets = 0;
        server.ignore_client_order = !has_fast_aes;
        Ok(Self { id, connector: Arc::new(client).into(), acceptor: Arc::new(server).into() })
    }

    /// Encrypts a connection, and learns the identity that the other end has proved.
    pub(crate) async fn secure(&self, socket: Socket, side: Endpoint) -> io::Result<Secured> {
        let info = socket.info();
        let socket = BufReader::with_capacity(READ_BUFFER_BYTES, socket);
        let ((peer, session_secret), stream) = match side {
            Endpoint::Dialer => {
                // rustls wants a name. An address is not sent, and `AnyKey` does not look at it.
                let stream = self.connector.connect(ServerName::from(Ipv4Addr::UNSPECIFIED), socket).await?;
                (peer_and_secret(stream.get_ref().1)?, stream.into())
            }
            Endpoint::Listener => {
                let stream = self.acceptor.accept(socket).await?;
                (peer_and_secret(stream.get_ref().1)?, stream.into())
            }
        };
        Ok(Secured { peer, session_secret, socket: info, side, stream })
    }
}

/// Phones and laptops have AES instructions; a Raspberry Pi before the 5 does not.
fn has_fast_aes() -> bool {
    cfg_select! {
        target_arch = "x86_64" => { std::arch::is_x86_feature_detected!("aes") }
        target_arch = "aarch64" => { std::arch::is_aarch64_feature_detected!("aes") }
        _ => { false }
    }
}

fn peer_and_secret<Side>(session: &ConnectionCommon<Side>) -> io::Result<(PeerId, [u8; 32])> {
    let key = session.peer_certificates().and_then(<[_]>::first);
    let key = key.ok_or_else(|| io::Error::other("the other end has no key"))?;
    let secret = session.export_keying_material([0; 32], b"EXPORTER-swing-admission", None);
    Ok((id_of(key)?, secret.map_err(io::Error::other)?))
}

fn id_of(public_key: &[u8]) -> io::Result<PeerId> {
    const SHA256_MULTIHASH: [u8; 2] = [0x12, 32];
    PeerId::from_bytes(&[&SHA256_MULTIHASH[..], &Sha256::digest(public_key)].concat()).map_err(io::Error::other)
}

/// Takes any key whose owner signs the handshake with it. A key only names a device: the code is what admits it.
#[derive(Debug)]
struct AnyKey(WebPkiSupportedAlgorithms);

type Verified<T> = Result<T, rustls::Error>;

/// rustls asks the same of a client's verifier and of a server's, in two traits.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Verified<HandshakeSignatureValid> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Verified<HandshakeSignatureValid> {
            crypto::verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &self.0)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for AnyKey {
    signature_checks!();

    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verified<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for AnyKey {
    signature_checks!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Verified<ClientCertVerified> {
        Ok(ClientCertVerified::assertion())
    }
}

#[cfg(test)]
mod tests {
    use futures::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    async fn pair(a: &Identity, b: &Identity) -> (Secured, Secured) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let far = listener.accept().await.unwrap().0;
        let [near, far] = [near, far].map(|stream| Socket::new(stream, Arc::default()).unwrap());
        tokio::try_join!(a.secure(near, Endpoint::Dialer), b.secure(far, Endpoint::Listener)).unwrap()
    }

    #[tokio::test]
    async fn the_ends_learn_each_others_identity_and_share_a_secret_that_no_other_session_has() {
        let [a, b] = [(); 2].map(|()| Identity::generate().unwrap());
        let (near, far) = pair(&a, &b).await;
        assert_eq!((far.peer, near.peer), (a.id, b.id));
        assert_eq!(near.session_secret, far.session_secret);
        assert_ne!(near.session_secret, pair(&a, &b).await.0.session_secret);
    }

    #[tokio::test]
    async fn keys_are_exchanged_with_x25519() {
        let [a, b] = [(); 2].map(|()| Identity::generate().unwrap());
        let group = pair(&a, &b).await.0.stream.get_ref().1.negotiated_key_exchange_group();
        assert_eq!(group.map(|group| group.name()), Some(rustls::NamedGroup::X25519));
    }

    #[tokio::test]
    async fn aes_is_used_only_if_both_ends_are_fast_at_it() {
        for ends in [[true, true], [true, false], [false, true], [false, false]] {
            let [a, b] = ends.map(|has_fast_aes| Identity::generate_for(has_fast_aes).unwrap());
            let suite = pair(&a, &b).await.0.stream.get_ref().1.negotiated_cipher_suite();
            let best = if ends == [true; 2] { TLS13_AES_128_GCM_SHA256 } else { TLS13_CHACHA20_POLY1305_SHA256 };
            assert_eq!(suite, Some(best), "{ends:?}");
        }
    }

    #[tokio::test]
    async fn bytes_that_the_peer_did_not_seal_are_an_error() {
        let [a, b] = [(); 2].map(|()| Identity::generate().unwrap());
        let (mut near, mut far) = pair(&a, &b).await;
        let record = [&[23, 3, 3, 0, 20][..], &[7; 20]].concat();
        near.stream.get_mut().0.write_all(&record).await.unwrap();
        assert_eq!(far.stream.read(&mut [0]).await.unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
