//! Histograms of local binary patterns (Ahonen, Hadid and Pietikäinen, 2006).
//!
//! Each pixel's pattern says which of its eight neighbours are brighter. The descriptor holds the
//! square roots of each cell's counts, so a cosine is the histograms' Bhattacharyya coefficient.

use swing_media::picture::RgbImage;

use super::{Describe, quantise};
use crate::geometry::{CROP_SIDE, grey};

/// Any two faces score about 0.9. This misses many known people, and names few strangers.
pub const THRESHOLD: f32 = 0.95;

/// Patterns are taken at half the crop's size, where noise flips fewer of them.
const SIDE: usize = CROP_SIDE as usize / 2;
const CELLS_A_SIDE: usize = 4;

/// In order round a pixel, from the corner of its 3x3 square.
const NEIGHBOURS: [(usize, usize); 8] = [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (1, 2), (0, 2), (0, 1)];

/// A bin for each pattern with at most two changes round the circle, and one for all others.
const BINS: usize = 59;

pub struct Lbph;

impl Describe for Lbph {
    fn describe(&self, crop: &RgbImage) -> Vec<i8> {
        let mut uniform = 1..;
        let bins: [usize; 256] = std::array::from_fn(|pattern| {
            let changes = (pattern as u8 ^ (pattern as u8).rotate_left(1)).count_ones();
            if changes <= 2 { uniform.next().unwrap_or(0) } else { 0 }
        });
        let mut halved = [[0_u16; SIDE]; SIDE];
        for (at, value) in grey(crop).into_iter().enumerate() {
            halved[at / (4 * SIDE)][at / 2 % SIDE] += u16::from(value);
        }
        let mut counts = [[[0.0_f32; BINS]; CELLS_A_SIDE]; CELLS_A_SIDE];
        for (y, x) in (0..SIDE - 2).flat_map(|y| (0..SIDE - 2).map(move |x| (y, x))) {
            let brighter = NEIGHBOURS.map(|(dx, dy)| halved[y + dy][x + dx] / 4 > halved[y + 1][x + 1] / 4);
            let bin = bins[brighter.iter().fold(0, |bits, &bit| bits << 1 | usize::from(bit))];
            for (row, down) in counts.iter_mut().zip(shares(y)) {
                for (cell, across) in row.iter_mut().zip(shares(x)) {
                    cell[bin] += down * across;
                }
            }
        }
        quantise(&counts.as_flattened().as_flattened().iter().map(|count| count.sqrt()).collect::<Vec<_>>())
    }
}

/// How much a pixel counts in each cell along one side. The cascade's boxes wander by a tenth of a
/// face, which would upset cells with sharp edges.
fn shares(at: usize) -> [f32; CELLS_A_SIDE] {
    let place = (at as f32 + 0.5) / (SIDE - 2) as f32 * CELLS_A_SIDE as f32 - 0.5;
    std::array::from_fn(|cell| (1.0 - (place - cell as f32).abs()).max(0.0))
}
