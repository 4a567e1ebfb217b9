//! Spares the recognizer the faces that have not changed since it last saw them.
//!
//! The tracker gives each face a sighting: a new one, or that of an earlier frame if the face is
//! still in the same place and looks the same. The cropper sends new sightings to the recognizer,
//! and the namer gives every face the name of its sighting. The tracker never hears of a name, so
//! neither the speed nor the choice of devices can change a result.

use std::collections::HashMap;

use anyhow::Result;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use swing_actors::{Emit, Unit};
use swing_media::picture::RgbImage;

use crate::detector::{Detected, Found};
use crate::engine::{cosine, quantise};
use crate::gallery::Identity;
use crate::geometry::{Bounds, CROP_SIDE, grey, overlap};

/// Every face is recognised afresh at each multiple of this many frames.
pub const FORGET_EVERY: u64 = 15;

/// The least overlap of a face's boxes in two frames in a row.
const SAME_PLACE: f32 = 0.5;

/// The least likeness between a face's look now and when it was recognised. Different people in
/// the same pose and light stay well below it, as a test checks.
pub const SAME_LOOK: f32 = 0.9;

/// A coarse sketch of the inside of a face, with the light and shade across it taken out.
pub fn look(crop: &RgbImage) -> Vec<i8> {
    const CELL: usize = 4;
    const CELLS: usize = CROP_SIDE as usize / CELL;
    let mut cells = [[0.0_f32; CELLS]; CELLS];
    for (y, row) in grey(crop).chunks(CROP_SIDE as usize).enumerate() {
        for (cell, pixels) in cells[y / CELL].iter_mut().zip(row.chunks(CELL)) {
            *cell += pixels.iter().map(|&pixel| f32::from(pixel)).sum::<f32>();
        }
    }
    let contrast = |x: usize, y: usize| {
        let around: f32 = cells[y - 2..=y + 2].iter().flat_map(|row| &row[x - 2..=x + 2]).sum();
        cells[y][x] - around / 25.0
    };
    // From the eyebrows to the chin, and from cheek to cheek.
    let inside = (8..26).flat_map(|y| (6..22).map(move |x| (x, y)));
    quantise(&inside.map(|(x, y)| contrast(x, y)).collect::<Vec<_>>())
}

/// The frame in which a face went to the recognizer, and its place among that frame's faces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sighting(u64, usize);

/// A face for the recognizer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Crop {
    pub sighting: Sighting,
    pub jpeg: Bytes,
}

/// What the namer hears, from the recognizer and then from the tracker.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Identified(Sighting, Identity),
    Tracked { time: f64, file: Option<String>, faces: Vec<(Bounds, Sighting)>, new: Vec<Crop> },
}

/// Who is in one frame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recognized {
    /// The frame's time, in seconds.
    pub time: f64,
    /// The frame's file, if it is a still picture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// From left to right.
    pub faces: Vec<Face>,
}

/// One face.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Face {
    /// `None` for a stranger.
    pub name: Option<String>,
    /// How alike it is to the nearest photo of the gallery, from 0 to 1.
    pub score: f32,
    /// Where it is, in the upright input's pixels.
    #[serde(rename = "box")]
    pub bounds: Bounds,
}

struct Track {
    sighting: Sighting,
    /// The look at the sighting. Comparing with the frame before would let a fade change the person.
    look: Vec<i8>,
    bounds: Bounds,
}

impl Track {
    fn goes_on_as(&self, face: &Found, seq: u64) -> bool {
        self.sighting.0 / FORGET_EVERY == seq / FORGET_EVERY
            && overlap(self.bounds.floats(), face.bounds.floats()) >= SAME_PLACE
            && cosine(&self.look, &face.look) >= SAME_LOOK
    }
}

/// Holds the faces of the frame before.
#[derive(Default)]
pub struct Tracker(Vec<Track>);

impl Unit for Tracker {
    type In = Detected;
    type Out = Report;

    fn process(&mut self, frame: &Detected, out: &mut Emit<Report>) -> Result<()> {
        let seq = out.origin().seq;
        let mut earlier = std::mem::take(&mut self.0);
        let mut new = Vec::new();
        for (place, face) in frame.faces.iter().enumerate() {
            let (sighting, look) = match earlier.extract_if(.., |track| track.goes_on_as(face, seq)).next() {
                Some(track) => (track.sighting, track.look),
                None => {
                    new.push(Crop { sighting: Sighting(seq, place), jpeg: face.crop.clone() });
                    (Sighting(seq, place), face.look.clone())
                }
            };
            self.0.push(Track { sighting, look, bounds: face.bounds });
        }
        let faces = self.0.iter().map(|track| (track.bounds, track.sighting)).collect();
        out.push(Report::Tracked { time: frame.time, file: frame.file.clone(), faces, new });
        Ok(())
    }
}

/// Passes on only the new sightings, so that most frames never travel to a recognizer.
pub struct Cropper;

impl Unit for Cropper {
    type In = Report;
    type Out = Crop;

    fn process(&mut self, report: &Report, out: &mut Emit<Crop>) -> Result<()> {
        if let Report::Tracked { new, .. } = report {
            out.extend(new.iter().cloned());
        }
        Ok(())
    }
}

/// Holds the identities of the sightings that are still in view.
#[derive(Default)]
pub struct Namer(HashMap<Sighting, Identity>);

impl Unit for Namer {
    type In = Report;
    type Out = Recognized;

    fn process(&mut self, report: &Report, out: &mut Emit<Recognized>) -> Result<()> {
        match report {
            Report::Identified(sighting, identity) => {
                self.0.insert(*sighting, identity.clone());
            }
            Report::Tracked { time, file, faces, .. } => {
                let mut known = std::mem::take(&mut self.0);
                // A face whose sighting was dropped on the way is left out: it is no stranger.
                let named = faces.iter().filter_map(|&(bounds, sighting)| {
                    let identity = known.remove(&sighting)?;
                    self.0.insert(sighting, identity.clone());
                    Some(Face { name: identity.name, score: identity.score, bounds })
                });
                out.push(Recognized { time: *time, file: file.clone(), faces: named.collect() });
            }
        }
        Ok(())
    }
}
