//! Ctrl-C and SIGTERM. SIGHUP is left alone, so that `nohup` works.

use std::time::{Duration, Instant};

use anyhow::Result;

/// `timeout` and some service managers signal both a process and its group, which is one request.
const ECHO: Duration = Duration::from_millis(250);

/// Calls `handler`, on a thread of its own, each time that the user asks the process to stop.
pub(crate) fn on_interrupt(mut handler: impl FnMut() + Send + 'static) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _entered = runtime.enter();
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);
    let listen = async move {
        let mut last: Option<Instant> = None;
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if last.is_none_or(|last| last.elapsed() > ECHO) {
                last = Some(Instant::now());
                handler();
            }
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(listen))?;
    Ok(())
}
