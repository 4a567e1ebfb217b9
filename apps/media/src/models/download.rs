//! Downloads one pinned file.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{Model, copy_checked};

/// A server that is silent for this long is given up, so that the next address gets its turn.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

/// Saves `url` as `path`. The file takes that name only when it is whole and has the right hash.
pub(super) fn download(model: &Model, url: &str, path: &Path, deadline: Option<Instant>) -> Result<()> {
    let folder = path.parent().context("the cache has no folder")?;
    let cannot_write = || format!("cannot write to {}", folder.display());
    std::fs::create_dir_all(folder).with_context(cannot_write)?;
    let limit = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let body = agent(limit).get(url).call()?.into_body().into_reader();

    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
    let bar = ProgressBar::new(model.bytes).with_style(style).with_message(format!("Downloading {}", model.file));
    if bar.is_hidden() {
        tracing::info!("downloading {}", model.file);
    }
    // It waits in memory, since Ctrl-C ends the process with no chance to remove a file.
    let mut whole = Vec::with_capacity(model.bytes as usize);
    copy_checked(bar.wrap_read(body), &mut whole, model)?;
    let mut file = NamedTempFile::new_in(folder).with_context(cannot_write)?;
    file.write_all(&whole).with_context(cannot_write)?;
    file.persist(path).with_context(cannot_write)?;
    Ok(())
}

/// Reads the system's roots as files: Android's own verifier needs a Java context, which Termux lacks.
#[expect(deprecated, reason = "the other provider needs more than a C compiler, and the hash is what is trusted")]
fn agent(limit: Option<Duration>) -> ureq::Agent {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = roots.iter().map(|der| Certificate::from_der(der).to_owned());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::from(roots))
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .build();
    ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_global(limit)
        .timeout_resolve(Some(SILENCE_LIMIT))
        .timeout_connect(Some(SILENCE_LIMIT))
        .timeout_per_read(Some(SILENCE_LIMIT))
        .build()
        .new_agent()
}
