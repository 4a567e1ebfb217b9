//! A video that needs no files: two public-domain portraits that drift, and swap places at cuts.
//!
//! `assets/README.md` credits them. The gallery holds the same two photos, so the sample shows the
//! swarm at work and says nothing about accuracy.

use std::f64::consts::TAU;
use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use swing_actors::graph::Identity;
use swing_actors::{Next, Source, SourceInfo};
use swing_media::picture::{self, Rgb, RgbImage};
use swing_media::video::Frame;

const PORTRAITS: [(&str, &[u8]); 2] = [
    ("Eileen Collins", include_bytes!("../assets/eileen-collins.jpg")),
    ("Grace Hopper", include_bytes!("../assets/grace-hopper.jpg")),
];

const SIZE: (u32, u32) = (512, 288);
const RATE: f64 = 24.0;
const USUAL_SECONDS: f64 = 10.0;

/// The frames from one cut to the next. It is no multiple of the tracker's span, so the tracker
/// has to notice.
const SHOT: u64 = 53;

/// The length that `input` asks for, if it is `sample` or `sample:SECONDS` and no file has that name.
pub fn seconds(input: &OsStr) -> Option<f64> {
    let seconds = match input.to_str()?.strip_prefix("sample")? {
        "" => USUAL_SECONDS,
        rest => rest.strip_prefix(':')?.parse().ok()?,
    };
    (!Path::new(input).exists()).then_some(seconds)
}

/// The people of the sample.
pub fn gallery() -> Result<Vec<(&'static str, RgbImage)>> {
    PORTRAITS.into_iter().map(|(name, jpeg)| Ok((name, picture::decode(jpeg)?))).collect()
}

pub struct Sample {
    portraits: [RgbImage; 2],
    max_width: u32,
    given: u64,
    frames: u64,
}

impl Sample {
    pub fn new(seconds: f64, max_width: u32) -> Result<Self> {
        let portraits = [picture::decode(PORTRAITS[0].1)?, picture::decode(PORTRAITS[1].1)?];
        Ok(Self { portraits, max_width, given: 0, frames: (seconds * RATE).round() as u64 })
    }

    fn draw(&self, time: f64) -> RgbImage {
        let mut scene = RgbImage::from_pixel(SIZE.0, SIZE.1, Rgb([30, 34, 44]));
        let row_len = 3 * SIZE.0 as usize;
        for side in 0..2 {
            let portrait = &self.portraits[(side + (self.given / SHOT) as usize) % 2];
            let (sin, cos) = (TAU * time / 4.0 + 2.0 * side as f64).sin_cos();
            let (left, top) = (side * 256 + (24.5 + 20.0 * cos) as usize, (28.5 + 24.0 * sin) as usize);
            for (row, pixels) in scene.chunks_mut(row_len).skip(top).zip(portrait.chunks(3 * portrait.width() as usize))
            {
                row[3 * left..][..pixels.len()].copy_from_slice(pixels);
            }
        }
        scene
    }
}

impl Source for Sample {
    type Out = Frame;

    fn next(&mut self) -> Result<Next<Frame>> {
        if self.given >= self.frames {
            return Ok(Next::End);
        }
        let time = (self.given as f64 / RATE * 1000.0).round() / 1000.0;
        let scene = picture::resize(&self.draw(time), picture::fit(SIZE, self.max_width))?;
        let jpeg = picture::encode(&scene, picture::FRAME_QUALITY)?;
        self.given += 1;
        Ok(Next::Tuple(Frame { jpeg, width: SIZE.0, height: SIZE.1, time, rate: RATE, file: None }))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { name: Some("sample".into()), live: false, expected: Some(self.frames) }
    }

    fn identity(&self) -> Option<Identity> {
        Some(Identity::Whole(self.frames))
    }

    fn skip(&mut self, count: u64) -> Result<()> {
        self.given += count;
        Ok(())
    }
}
