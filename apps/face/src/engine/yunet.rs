//! The YuNet detector (Wu, Peng and Yu, 2023).
//!
//! Each cell of three grids over the picture gives a score, a box and five landmarks.

use anyhow::Result;
use swing_media::picture::RgbImage;

use super::{Detect, Detection, distinct, tilt};
use crate::geometry::Pose;
use swing_infer::net::{Colours, Net, Output, Pass};

/// The sides of the grids' cells, in pixels.
const STRIDES: [usize; 3] = [8, 16, 32];

/// Hands and patterns begin to count as faces below this score.
const LEAST_SCORE: f32 = 0.8;

/// A head on one side can score as little as this, and is worth a second look.
const WORTH_A_LOOK: f32 = 0.6;

/// The logit of the square of that: below it, no class score can make up for the object score.
const LEAST_OBJECT: f32 = -0.58;

pub struct YuNet {
    net: Net,
    grids: Vec<Grid>,
}

struct Grid {
    stride: f32,
    class: Output,
    object: Output,
    bounds: Output,
    landmarks: Output,
}

impl YuNet {
    pub fn load(onnx: &[u8]) -> Result<Self> {
        let net = Net::load(onnx, Colours::Bgr)?;
        let grid = |stride| {
            let output = |name| net.output(&format!("{name}_{stride}"));
            Ok(Grid {
                stride: stride as f32,
                class: output("cls")?,
                object: output("obj")?,
                bounds: output("bbox")?,
                landmarks: output("kps")?,
            })
        };
        let grids = STRIDES.into_iter().map(grid).collect::<Result<_>>()?;
        Ok(Self { net, grids })
    }

    /// All that may be a face.
    fn candidates(&self, picture: &RgbImage) -> Vec<Detection> {
        let mut pass = Pass::new(&self.net, picture, STRIDES[2]);
        let mut candidates = Vec::new();
        for grid in &self.grids {
            let (columns, rows) = pass.size(grid.object);
            for y in 0..rows {
                candidates.extend((0..columns).filter_map(|x| grid.cell(&mut pass, x, y)));
            }
        }
        distinct(candidates)
    }
}

impl Detect for YuNet {
    fn detect_from(&self, picture: &RgbImage, least_side: f32) -> Vec<Detection> {
        let candidates = self.candidates(picture).into_iter().filter(|face| face.side() >= least_side);
        let faces = candidates.map(|face| tilt::straighten(face, picture, |view| self.candidates(view)));
        distinct(faces.filter(|face| face.score >= LEAST_SCORE).collect())
    }
}

impl Grid {
    /// The face of one cell. Outputs that it does not read are never computed.
    fn cell(&self, pass: &mut Pass, x: usize, y: usize) -> Option<Detection> {
        let object = pass.pixel(self.object, x, y)[0];
        if object < LEAST_OBJECT {
            return None;
        }
        // Platforms' `exp` may differ in the last bit, which narrowing to `f32` all but removes.
        let sigmoid = |logit: f32| 1.0 / (1.0 + f64::from(-logit).exp());
        let score = (sigmoid(object) * sigmoid(pass.pixel(self.class, x, y)[0])).sqrt() as f32;
        if score < WORTH_A_LOOK {
            return None;
        }
        let place = |offset: &[f32]| [(x as f32 + offset[0]) * self.stride, (y as f32 + offset[1]) * self.stride];
        let raw = pass.pixel(self.bounds, x, y);
        let centre = place(raw);
        let [width, height] = [2, 3].map(|i| f64::from(raw[i]).exp() as f32 * self.stride);
        let bounds = [centre[0] - width / 2.0, centre[1] - height / 2.0, width, height];
        let raw = pass.pixel(self.landmarks, x, y);
        let pose = Pose::of_landmarks(std::array::from_fn(|i| place(&raw[2 * i..])));
        Some(Detection { bounds, pose, score })
    }
}
