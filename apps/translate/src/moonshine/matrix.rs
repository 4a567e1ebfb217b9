//! Weights held as 16-bit integers, with a scale for each output.
//!
//! Eight bits cost words on short phrases; sixteen round a weight by a 65,000th of its column's
//! largest, which changes no transcript that `bench/speech.py` compares.

use rten_simd::{Isa, SimdOp};

/// Outputs that are summed together. Their sums fill most of the registers of AVX2 and of NEON.
const TILE: usize = 96;

pub(super) struct Matrix {
    inputs: usize,
    /// For each tile of outputs in turn, a row for each input: the order in which they are read.
    rows: Vec<[i16; TILE]>,
    scales: Vec<f32>,
}

impl Matrix {
    pub fn new(inputs: usize, outputs: usize, weight: impl Fn(usize, usize) -> f32) -> Self {
        let mut rows = vec![[0; TILE]; outputs.div_ceil(TILE) * inputs];
        let scales = (0..outputs).map(|output| {
            let largest = (0..inputs).map(|input| weight(input, output).abs()).fold(f32::MIN_POSITIVE, f32::max);
            let scale = largest / f32::from(i16::MAX);
            for (input, row) in rows[output / TILE * inputs..][..inputs].iter_mut().enumerate() {
                let steps = weight(input, output) / scale;
                row[output % TILE] = (steps + 0.5_f32.copysign(steps)) as i16;
            }
            scale
        });
        let scales = scales.collect();
        Self { inputs, rows, scales }
    }

    /// `vector` times the matrix.
    pub fn apply(&self, vector: &[f32]) -> Vec<f32> {
        Product { matrix: self, vector }.dispatch()
    }

    /// The weights of one output.
    pub fn column(&self, output: usize) -> Vec<f32> {
        let rows = &self.rows[output / TILE * self.inputs..][..self.inputs];
        rows.iter().map(|row| f32::from(row[output % TILE]) * self.scales[output]).collect()
    }
}

struct Product<'a> {
    matrix: &'a Matrix,
    vector: &'a [f32],
}

impl SimdOp for Product<'_> {
    type Output = Vec<f32>;

    /// Plain loops, which the compiler vectorises once for each instruction set. Every device
    /// adds in the same order.
    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> Vec<f32> {
        let Matrix { inputs, rows, scales } = self.matrix;
        let mut product = Vec::with_capacity(scales.len());
        for (tile, scales) in rows.chunks_exact(*inputs).zip(scales.chunks(TILE)) {
            let mut sums = [0.0_f32; TILE];
            for (row, input) in tile.iter().zip(self.vector) {
                for (sum, &weight) in sums.iter_mut().zip(row) {
                    *sum += input * f32::from(weight);
                }
            }
            product.extend(sums.into_iter().zip(scales).map(|(sum, scale)| sum * scale));
        }
        product
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_full_precision_beyond_a_whole_tile() {
        let weight = |input: usize, output: usize| ((input * 31 + output * 7) as f32).sin() * output as f32;
        let matrix = Matrix::new(3, 100, weight);
        let product = matrix.apply(&[1.0, -2.0, 0.5]);
        assert_eq!(product.len(), 100);
        for (output, got) in product.into_iter().enumerate() {
            let exact = weight(0, output) - 2.0 * weight(1, output) + 0.5 * weight(2, output);
            assert!((got - exact).abs() <= 1e-4 * output as f32, "{got} is not {exact}");
            assert!((matrix.column(output)[1] - weight(1, output)).abs() <= 1e-4 * output as f32);
        }
    }
}
