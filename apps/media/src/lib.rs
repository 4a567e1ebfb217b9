//! Video and audio in and out.

pub mod audio;
pub mod ffmpeg;
pub mod folder;
pub mod picture;
pub mod turns;
pub mod video;
