//! TLS for clients, which trust the system's certificates or those in `SSL_CERT_FILE`.

use std::{error::Error, io, sync::Arc};

use anyhow::Result;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring},
};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

#[expect(deprecated, reason = "the other provider needs more than a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

pub(crate) fn for_mqtt() -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(provider());
    Ok(config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth().into())
}

pub(crate) fn for_http() -> TlsConfig {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = RootCerts::from(roots.iter().map(|der| Certificate::from_der(der).to_owned()));
    TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider()).build()
}

/// What to tell the user, if `error` says that TLS cannot work with this server.
pub(crate) fn refusal(error: &(dyn Error + 'static)) -> Option<String> {
    match error.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(cause)) => {
            Some(format!("its certificate is not trusted ({cause}); SSL_CERT_FILE names an authority of your own"))
        }
        Some(rustls::Error::InvalidMessage(_)) => Some("it does not speak TLS on that port".into()),
        // An `io::Error` does not give what it wraps as its source.
        _ => match error.downcast_ref::<io::Error>() {
            Some(error) => refusal(error.get_ref()?),
            None => refusal(error.source()?),
        },
    }
}
