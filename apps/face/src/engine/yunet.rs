//! The YuNet detector (Wu, Peng and Yu, 2023).
//!
//! Each cell of three grids over the picture gives a score, a box and five landmarks.

use anyhow::Result;
use swing_media::picture::RgbImage;

use super::{Detect, Detection};
use crate::geometry::{Pose, overlap};
use crate::net::{Colours, Net, Output, Pass};

/// The sides of the grids' cells, in pixels.
const STRIDES: [usize; 3] = [8, 16, 32];

/// Hands and patterns begin to count as faces below this score.
const LEAST_SCORE: f64 = 0.8;

/// Boxes that overlap more than this are of the same face.
const SAME_FACE: f32 = 0.3;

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
}

impl Detect for YuNet {
    fn detect(&self, picture: &RgbImage) -> Vec<Detection> {
        let mut pass = Pass::new(&self.net, picture, STRIDES[2]);
        let mut candidates = Vec::new();
        for grid in &self.grids {
            let (columns, rows) = pass.size(grid.object);
            for y in 0..rows {
                candidates.extend((0..columns).filter_map(|x| grid.cell(&mut pass, x, y)));
            }
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut faces: Vec<Detection> = Vec::new();
        for (_, face) in candidates {
            if faces.iter().all(|better| overlap(better.bounds, face.bounds) <= SAME_FACE) {
                faces.push(face);
            }
        }
        faces
    }
}

impl Grid {
    /// The face of one cell and its score. Outputs that it does not read are never computed.
    fn cell(&self, pass: &mut Pass, x: usize, y: usize) -> Option<(f32, Detection)> {
        let object = pass.pixel(self.object, x, y)[0];
        // Its sigmoid is then under a half, which no class score can make up for.
        if object < 0.0 {
            return None;
        }
        // Platforms' `exp` may differ in the last bit, which narrowing to `f32` all but removes.
        let sigmoid = |logit: f32| 1.0 / (1.0 + f64::from(-logit).exp());
        let score = (sigmoid(object) * sigmoid(pass.pixel(self.class, x, y)[0])).sqrt();
        if score < LEAST_SCORE {
            return None;
        }
        let place = |offset: &[f32]| [(x as f32 + offset[0]) * self.stride, (y as f32 + offset[1]) * self.stride];
        let raw = pass.pixel(self.bounds, x, y);
        let centre = place(raw);
        let [width, height] = [2, 3].map(|i| f64::from(raw[i]).exp() as f32 * self.stride);
        let bounds = [centre[0] - width / 2.0, centre[1] - height / 2.0, width, height];
        let raw = pass.pixel(self.landmarks, x, y);
        let pose = Pose::of_landmarks(std::array::from_fn(|i| place(&raw[2 * i..])));
        Some((score as f32, Detection { bounds, pose }))
    }
}
