//! Runs YuNet and SFace: chains of 3x3 depthwise and 1x1 convolutions.
//!
//! General runtimes spend most of their time on such small layers moving data. Here channels come
//! last, batch norms and activations are part of the convolution before them, and a layer makes a
//! row only when the next asks for it, so large tensors never exist and the work stays in cache.
//!
//! Vectors run across output channels and every sum has a fixed order. AVX-512, AVX2 and NEON
//! therefore give the same bits.

mod floats;
mod kernels;
mod load;
mod pass;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};

use floats::Floats;
pub use pass::Pass;

/// Channel counts are padded to a multiple of this, the widest vector.
const LANES: usize = 16;

/// The values that a 3x3 convolution reads from an RGB picture.
const STEM_TAPS: usize = 27;

/// The weights of a dense layer that share a scale.
const BLOCK: usize = 64;

/// The order of the colours that a network was trained on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Colours {
    /// Red first.
    Rgb,
    /// Blue first, as in OpenCV.
    Bgr,
}

/// A loaded network, which any number of threads can run at once.
pub struct Net {
    /// Each layer reads earlier ones. The first is the picture.
    layers: Vec<Layer>,
    outputs: Vec<(String, Output)>,
}

/// One of a network's outputs, before any final sigmoid.
#[derive(Clone, Copy)]
pub struct Output(usize);

impl Net {
    /// The output that the model's file calls `name`.
    pub fn output(&self, name: &str) -> Result<Output> {
        let found = self.outputs.iter().find(|(known, _)| known == name);
        Ok(found.with_context(|| format!("the model has no output {name}"))?.1)
    }
}

struct Layer {
    op: Op,
    input: usize,
    channels: usize,
}

enum Op {
    /// The picture as `(value - mean) * scale`, with a pixel of zeros at both ends of each row.
    Picture {
        mean: f32,
        scale: f32,
    },
    /// A full 3x3 convolution of the picture.
    Stem {
        filter: Filter,
        stride: usize,
    },
    Pointwise(Filter),
    Depthwise {
        filter: Filter,
        stride: usize,
    },
    /// The greatest of each 2x2 pixels.
    MaxPool,
    /// The input plus the layer `coarse`, which has half its width and height.
    AddUpsampled {
        coarse: usize,
    },
    Dense(Dense),
}

/// A convolution and its activation.
struct Filter {
    /// Indexed by group of [`LANES`] output channels, then tap, then channel within the group.
    weights: Floats,
    taps: usize,
    bias: Vec<f32>,
    /// What negative results are multiplied by: 0 is ReLU and 1 is no activation.
    slopes: Vec<f32>,
}

/// A fully connected layer. It stays in 8 bits because reading its weights is all its cost.
struct Dense {
    /// A row for each output, over the input with channels first.
    weights: Vec<u8>,
    /// One of each for every [`BLOCK`] weights.
    zeros: Vec<u8>,
    scales: Vec<f32>,
    bias: Vec<f32>,
}
