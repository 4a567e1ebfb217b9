//! The SFace recognizer (Zhong and others, 2021), which describes a face in 128 numbers.

use anyhow::Result;
use swing_media::picture::RgbImage;

use super::{Describe, quantise};
use swing_infer::net::{Colours, Net, Output, Pass};

/// Its authors' 0.363 suits one pair of photos. Against a whole gallery it names many strangers.
pub const THRESHOLD: f32 = 0.45;

pub struct SFace {
    net: Net,
    embedding: Output,
}

impl SFace {
    pub fn load(onnx: &[u8]) -> Result<Self> {
        let net = Net::load(onnx, Colours::Rgb)?;
        Ok(Self { embedding: net.output("fc1")?, net })
    }
}

impl Describe for SFace {
    fn describe(&self, crop: &RgbImage) -> Vec<i8> {
        quantise(Pass::new(&self.net, crop, 1).pixel(self.embedding, 0, 0))
    }
}
