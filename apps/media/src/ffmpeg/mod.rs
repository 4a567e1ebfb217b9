//! Runs ffmpeg, and the capture programs that stand in for it, as child processes.

mod address;
mod dshow;
mod hls;
mod live;
mod log;
mod outage;
mod process;
mod wording;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

pub use address::{hide_passwords, is_address};
pub use dshow::dshow_devices;
pub use hls::is_hls;
pub use live::{Live, STALL_LIMIT};
pub use log::{Sift, ffmpeg_errors};
pub use process::{Process, listing};

/// An ffmpeg command that prints only errors and has its output piped. Start it with [`Process`].
///
/// It reads nothing from the terminal. To feed it, set `stdin` to a pipe and name `pipe:0`.
pub fn command() -> Command {
    let mut command = Command::new("ffmpeg");
    command.args(["-nostdin", "-hide_banner", "-loglevel", "error"]).stdin(Stdio::null()).stdout(Stdio::piped());
    command
}

/// `path` as ffmpeg must be given it, so that `-take.mp4` is no option and `12:30.mp4` no protocol.
pub fn file_argument(path: &Path) -> OsString {
    let mut argument = OsString::from("file:");
    argument.push(path);
    argument
}

/// The arguments that open the stream at `address`, ending with `-i ADDRESS`.
pub fn stream_arguments(address: &str) -> Vec<String> {
    let (scheme, rest) = address.split_once(':').unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    // Only its log tells what kind of stream this is.
    let mut arguments = Vec::from(["-nostats", "-loglevel", "level+verbose"].map(String::from));
    if is_hls(address) {
        // It would start three segments in the past.
        arguments.extend(["-live_start_index".into(), "-1".into()]);
    }
    if scheme == "rtsp" {
        // Over UDP, Wi-Fi's losses tear frames.
        arguments.extend(["-rtsp_flags".into(), "prefer_tcp".into()]);
    }
    arguments.extend(["-i".into(), format!("{scheme}:{rest}")]);
    arguments
}

/// The step that installs `package` on this platform, to follow "install it with".
pub fn install_hint(package: &str) -> String {
    if swing_actors::energy::on_termux() {
        // Termux's packages are built against its latest libraries, and do not link with older ones.
        format!("`pkg upgrade && pkg install {package}`")
    } else if cfg!(target_os = "macos") {
        format!("`brew install {package}`")
    } else if cfg!(windows) {
        format!("`winget install {package}`")
    } else {
        format!("`sudo apt install {package}`, or your system's package manager")
    }
}
