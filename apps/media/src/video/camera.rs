//! How each platform's cameras are opened.

use std::io::{self, BufRead, BufReader};
use std::process::{ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use bytes::Bytes;

use crate::ffmpeg;
use crate::picture::JPEG_END;

/// The name of the Pi's capture program, and its name before Raspberry Pi OS Bookworm.
const PI_PROGRAMS: [&str; 2] = ["rpicam-vid", "libcamera-vid"];

/// The widest video that every Pi camera gives.
const PI_WIDTH: u32 = 1920;

/// Which camera `input` names, if it is `camera` or `camera:N`.
pub fn number(input: &str) -> Option<usize> {
    match input.to_ascii_lowercase().strip_prefix("camera")? {
        "" => Some(0),
        rest => rest.strip_prefix(':')?.parse().ok(),
    }
}

/// The arguments with which ffmpeg opens a camera on this platform.
pub fn ffmpeg_arguments(number: usize) -> Result<Vec<String>> {
    let (options, device): (&[&str], _) = if cfg!(target_os = "android") {
        bail!("Termux cannot open a camera: start an IP camera app, and pass its address as --input")
    } else if cfg!(target_os = "macos") {
        // ffmpeg would ask for 29.97 frames a second, which a Mac's camera refuses.
        (&["-f", "avfoundation", "-framerate", "30"], format!("{number}:none"))
    } else if cfg!(windows) {
        let names = ffmpeg::dshow_devices("video")?;
        let name = names.get(number).with_context(|| format!("there is no camera {number}, only {names:?}"))?;
        (&["-f", "dshow"], format!("video={name}"))
    } else {
        (&["-f", "v4l2"], format!("/dev/video{number}"))
    };
    Ok(options.iter().chain(&["-i"]).map(|&option| option.to_owned()).chain([device]).collect())
}

/// The command that prints a Raspberry Pi camera's JPEGs, if there is such a camera.
pub fn pi_command(number: usize, max_width: u32) -> Option<Command> {
    let has_camera = |program: &&str| {
        let listing = Command::new(program).arg("--list-cameras").stdin(Stdio::null()).output();
        listing.is_ok_and(|listing| lists(&listing.stdout, number) || lists(&listing.stderr, number))
    };
    let mut command = Command::new(PI_PROGRAMS.into_iter().find(has_camera)?);
    let width = max_width.min(PI_WIDTH) / 32 * 32;
    command.args(["--timeout", "0", "--nopreview", "--flush", "--codec", "mjpeg", "--quality", "85", "--output", "-"]);
    command.args(["--camera", &number.to_string()]);
    command.args(["--width", &width.to_string(), "--height", &(width * 3 / 4).to_string()]);
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    Some(command)
}

/// Whether a listing has a line such as `0 : imx219 [3280x2464]`.
fn lists(listing: &[u8], number: usize) -> bool {
    String::from_utf8_lossy(listing).lines().any(|line| line.starts_with(&format!("{number} : ")))
}

/// One whole JPEG of a run of them. Those of a Pi have no thumbnail, so the first end is their own.
pub fn read_jpeg(output: &mut BufReader<ChildStdout>) -> io::Result<Bytes> {
    let mut jpeg = Vec::new();
    while !jpeg.ends_with(&JPEG_END) {
        if output.read_until(JPEG_END[1], &mut jpeg)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(jpeg.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cameras_are_told_from_files() {
        let numbers = ["camera", "Camera:2", "camera.mp4", "camera:x", "cameras"].map(number);
        assert_eq!(numbers, [Some(0), Some(2), None, None, None]);
    }
}
