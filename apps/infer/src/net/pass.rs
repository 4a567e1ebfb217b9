//! One picture's way through a network, a row at a time and only as far as is asked for.

use std::cell::Cell;

use rten_simd::SimdOp;
use swing_media::picture::RgbImage;

use super::kernels::{Depthwise, MaxPool, Normalise, Pointwise, Project};
use super::{Floats, Net, Op, Output, STEM_TAPS};

/// Layers with no more pixels than this are made at once: theirs are the large filters, which
/// should be read from memory once and not for every row.
const SMALL_LAYER_PIXELS: usize = 400;

/// The rows that a larger layer keeps, which are those that a 3x3 convolution reads.
const WINDOW_ROWS: usize = 3;

thread_local! {
    /// The last pass's buffers. Fresh ones would cost a page fault for every 4 kB.
    static SPARE: Cell<Vec<Floats>> = const { Cell::new(Vec::new()) };
}

/// The latest rows of one layer.
struct Rows {
    values: Floats,
    width: usize,
    height: usize,
    row_len: usize,
    kept: usize,
    made: usize,
}

impl Rows {
    fn row(&self, y: usize) -> &[f32] {
        &self.values[y % self.kept * self.row_len..][..self.row_len]
    }

    /// The rows around `y`, with `zeros` for those outside the layer.
    fn around<'a>(&'a self, y: usize, zeros: &'a [f32]) -> [&'a [f32]; 3] {
        [y.wrapping_sub(1), y, y + 1].map(|y| match y < self.height {
            true => self.row(y),
            false => &zeros[..self.row_len],
        })
    }
}

/// A network at work on one picture.
pub struct Pass<'a> {
    net: &'a Net,
    picture: &'a RgbImage,
    layers: Vec<Rows>,
    zeros: Vec<f32>,
    scratch: Vec<f32>,
}

impl<'a> Pass<'a> {
    /// Starts on `picture`, padded with black to a multiple of `multiple` pixels each way.
    pub fn new(net: &'a Net, picture: &'a RgbImage, multiple: usize) -> Self {
        let mut readers = vec![0; net.layers.len()];
        for layer in &net.layers[1..] {
            readers[layer.input] += 1;
            match layer.op {
                Op::AddUpsampled { coarse } => readers[coarse] += 1,
                // It reads all rows at once.
                Op::Dense(_) => readers[layer.input] += 1,
                _ => {}
            }
        }
        let mut spare = SPARE.take().into_iter();
        let mut layers: Vec<Rows> = Vec::with_capacity(net.layers.len());
        for (layer, readers) in net.layers.iter().zip(readers) {
            let input = layers.get(layer.input).map_or([0; 2], |rows| [rows.width, rows.height]);
            let [width, height] = match layer.op {
                Op::Picture { .. } => {
                    [picture.width(), picture.height()].map(|side| (side as usize).next_multiple_of(multiple))
                }
                Op::Stem { stride, .. } | Op::Depthwise { stride, .. } => input.map(|side| side.div_ceil(stride)),
                Op::MaxPool => input.map(|side| side / 2),
                Op::Pointwise(_) | Op::AddUpsampled { .. } => input,
                Op::Dense(_) => [1, 1],
            };
            let margins = if layers.is_empty() { 2 } else { 0 };
            let row_len = (width + margins) * layer.channels;
            let streamed = readers == 1 && width * height > SMALL_LAYER_PIXELS;
            let kept = if streamed { WINDOW_ROWS } else { height };
            let mut values = spare.next().unwrap_or_default();
            values.reuse(kept * row_len);
            layers.push(Rows { values, width, height, row_len, kept, made: 0 });
        }
        let zeros = vec![0.0; layers.iter().map(|rows| rows.row_len).max().unwrap_or(0)];
        Self { net, picture, layers, zeros, scratch: Vec::new() }
    }

    /// The width and height of an output.
    pub fn size(&self, output: Output) -> (usize, usize) {
        let rows = &self.layers[output.0];
        (rows.width, rows.height)
    }

    /// The channels of one pixel of an output, and perhaps some padding after them.
    #[inline]
    pub fn pixel(&mut self, output: Output, x: usize, y: usize) -> &[f32] {
        self.make_through(output.0, y);
        let channels = self.net.layers[output.0].channels;
        &self.layers[output.0].row(y)[x * channels..][..channels]
    }

    fn make_through(&mut self, index: usize, last: usize) {
        let layer = &self.net.layers[index];
        let Rows { width, height, .. } = self.layers[index];
        while self.layers[index].made <= last.min(height - 1) {
            let y = self.layers[index].made;
            let mut count = 1;
            match layer.op {
                Op::Picture { .. } => {}
                Op::Stem { stride, .. } | Op::Depthwise { stride, .. } => {
                    self.make_through(layer.input, y * stride + 1);
                }
                Op::Pointwise(_) => {
                    if width * height <= SMALL_LAYER_PIXELS {
                        count = height;
                    }
                    self.make_through(layer.input, y + count - 1);
                }
                Op::MaxPool => self.make_through(layer.input, 2 * y + 1),
                Op::AddUpsampled { coarse } => {
                    self.make_through(coarse, y / 2);
                    self.make_through(layer.input, y);
                }
                Op::Dense(_) => self.make_through(layer.input, usize::MAX),
            }
            self.make(index, y, count);
        }
    }

    /// Makes `count` rows from `y` on, whose inputs are ready.
    fn make(&mut self, index: usize, y: usize, count: usize) {
        let layer = &self.net.layers[index];
        let channels = layer.channels;
        let (earlier, later) = self.layers.split_at_mut(index);
        let rows = &mut later[0];
        rows.made += count;
        let output = &mut rows.values[y % rows.kept * rows.row_len..][..count * rows.row_len];
        let input = || &earlier[layer.input];
        match &layer.op {
            Op::Picture { mean, scale } => {
                let len = 3 * self.picture.width() as usize;
                let bytes = self.picture.as_raw().get(y * len..(y + 1) * len).unwrap_or_default();
                Normalise { mean: *mean, scale: *scale, bytes, output }.dispatch();
            }
            Op::Stem { filter, stride } => {
                let around = input().around(y * stride, &self.zeros);
                self.scratch.resize(rows.width * STEM_TAPS, 0.0);
                let (patches, _) = self.scratch.as_chunks_mut::<STEM_TAPS>();
                for (x, patch) in patches.iter_mut().enumerate() {
                    for (part, row) in patch.as_chunks_mut::<9>().0.iter_mut().zip(around) {
                        part.copy_from_slice(&row[3 * x * stride..][..9]);
                    }
                }
                Pointwise { filter, input: &self.scratch, output }.dispatch();
            }
            Op::Pointwise(filter) => {
                let input = if count == 1 { input().row(y) } else { &input().values };
                Pointwise { filter, input, output }.dispatch();
            }
            &Op::Depthwise { ref filter, stride } => {
                let rows = input().around(y * stride, &self.zeros);
                Depthwise { filter, stride, rows, output }.dispatch();
            }
            Op::MaxPool => {
                let rows = [input().row(2 * y), input().row(2 * y + 1)];
                MaxPool { channels, rows, output }.dispatch();
            }
            Op::AddUpsampled { coarse } => {
                output.copy_from_slice(input().row(y));
                let coarse = earlier[*coarse].row(y / 2);
                for (x, pixel) in output.chunks_exact_mut(channels).enumerate() {
                    for (value, addend) in pixel.iter_mut().zip(&coarse[x / 2 * channels..]) {
                        *value += addend;
                    }
                }
            }
            Op::Dense(dense) => {
                let (values, depth) = (&*input().values, self.net.layers[layer.input].channels);
                self.scratch.clear();
                for channel in 0..depth {
                    self.scratch.extend(values[channel..].iter().step_by(depth));
                }
                Project { dense, input: &self.scratch, output }.dispatch();
            }
        }
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        SPARE.set(self.layers.drain(..).map(|rows| rows.values).collect());
    }
}
