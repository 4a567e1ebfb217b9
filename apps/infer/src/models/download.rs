//! Downloads one pinned file.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;
use ureq::http::StatusCode;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{Model, copy_checked};

/// A server that is silent for this long is given up, so that the next address gets its turn.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// The wait before a second try. It doubles with each try that brings nothing.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// How often a server is tried again. One that has sent nothing yet is more likely out of reach for good.
const RETRIES_AT_FIRST: u32 = 1;
const RETRIES_MIDWAY: u32 = 4;

/// Saves `url` as `path`. The file takes that name only when it is whole and has the right hash.
pub(super) fn download(model: &Model, url: &str, path: &Path, deadline: Option<Instant>) -> Result<()> {
    let folder = path.parent().context("the cache has no folder")?;
    let cannot_write = || format!("cannot write to {}", folder.display());
    std::fs::create_dir_all(folder).with_context(cannot_write)?;

    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
    let bar = ProgressBar::new(model.bytes).with_style(style).with_message(format!("Downloading {}", model.file));
    if bar.is_hidden() {
        tracing::info!("downloading {}", model.file);
    }
    // It waits in memory, since Ctrl-C ends the process with no chance to remove a file.
    let mut whole = Vec::with_capacity(model.bytes as usize);
    let (mut furthest, mut retries) = (0, 0);
    while let Err(error) = fetch_rest(model, url, &mut whole, &bar, deadline) {
        if whole.len() > furthest {
            (furthest, retries) = (whole.len(), 0);
        }
        let pause = FIRST_PAUSE * 2_u32.pow(retries);
        let has_time = deadline.is_none_or(|deadline| Instant::now() + pause < deadline);
        if !(has_time && is_worth_retrying(&error, furthest > 0, retries)) {
            return Err(error.into());
        }
        tracing::info!("the download of {} broke off ({error}); trying again", model.file);
        std::thread::sleep(pause);
        retries += 1;
    }
    copy_checked(&whole[..], io::sink(), model)?;
    let mut file = NamedTempFile::new_in(folder).with_context(cannot_write)?;
    file.write_all(&whole).with_context(cannot_write)?;
    file.persist(path).with_context(cannot_write)?;
    Ok(())
}

/// Adds to `whole` as much of the file's remainder as one request brings.
fn fetch_rest(
    model: &Model,
    url: &str,
    whole: &mut Vec<u8>,
    bar: &ProgressBar,
    deadline: Option<Instant>,
) -> Result<(), ureq::Error> {
    let mut request = agent(deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))).get(url);
    if !whole.is_empty() {
        request = request.header("Range", format!("bytes={}-", whole.len()));
    }
    let response = request.call()?;
    if response.status() != StatusCode::PARTIAL_CONTENT {
        whole.clear();
    }
    bar.set_position(whole.len() as u64);
    let wanted = model.bytes - whole.len() as u64;
    if (bar.wrap_read(response.into_body().into_reader()).take(wanted).read_to_end(whole)? as u64) < wanted {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it is cut short").into());
    }
    Ok(())
}

fn is_worth_retrying(error: &ureq::Error, is_midway: bool, retries: u32) -> bool {
    match error {
        ureq::Error::StatusCode(status) => matches!(status, 408 | 429 | 500..) && retries < RETRIES_MIDWAY,
        _ if is_midway => retries < RETRIES_MIDWAY,
        // The next address deserves its turn.
        ureq::Error::Timeout(_) => false,
        _ => retries < RETRIES_AT_FIRST,
    }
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
