//! Ctrl-C and SIGTERM. SIGHUP is left alone, so that `nohup` works.

use anyhow::Result;

/// Calls `handler`, on a thread of its own, each time that the user asks the process to stop.
pub fn on_interrupt(mut handler: impl FnMut() + Send + 'static) -> Result<()> {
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
        loop {
            tokio::select! {
                _ = interrupt.recv() => handler(),
                _ = terminate.recv() => handler(),
            }
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(listen))?;
    Ok(())
}
