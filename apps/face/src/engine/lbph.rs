//! Histograms of local binary patterns (Ahonen, Hadid and Pietikäinen, 2006).
//!
//! Each pixel's pattern says which of eight neighbours are brighter. The descriptor holds the
//! square roots of each cell's counts, less their mean, so that a cosine compares the histograms.

use swing_media::picture::RgbImage;

use super::{Describe, quantise};
use crate::geometry::{CROP_SIDE, grey};

/// Below this, strangers are named about as often as known people are missed.
pub const THRESHOLD: f32 = 0.7;

const SIDE: usize = CROP_SIDE as usize;
const CELLS_A_SIDE: usize = 6;
const RADIUS: usize = 3;

/// The neighbours, in order round the circle, from the corner of the square that holds it.
const NEIGHBOURS: [(usize, usize); 8] = [(1, 1), (3, 0), (5, 1), (6, 3), (5, 5), (3, 6), (1, 5), (0, 3)];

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
        let grey = grey(crop);
        let inner = SIDE - 2 * RADIUS;
        let mut counts = vec![0.0_f32; CELLS_A_SIDE * CELLS_A_SIDE * BINS];
        for y in 0..inner {
            for x in 0..inner {
                let at = |(dx, dy): (usize, usize)| grey[(y + dy) * SIDE + x + dx];
                let brighter = NEIGHBOURS.map(|neighbour| at(neighbour) > at((RADIUS, RADIUS)));
                let pattern = brighter.iter().fold(0, |bits, &bit| bits << 1 | usize::from(bit));
                let cell = y * CELLS_A_SIDE / inner * CELLS_A_SIDE + x * CELLS_A_SIDE / inner;
                counts[cell * BINS + bins[pattern]] += 1.0;
            }
        }
        counts.iter_mut().for_each(|count| *count = count.sqrt());
        for bin in 0..BINS {
            let cells = (CELLS_A_SIDE * CELLS_A_SIDE) as f32;
            let mean = counts[bin..].iter().step_by(BINS).sum::<f32>() / cells;
            counts[bin..].iter_mut().step_by(BINS).for_each(|count| *count -= mean);
        }
        quantise(&counts)
    }
}
