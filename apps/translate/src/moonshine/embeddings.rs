//! From a token to a state, and from a state to the likeliest token.
//!
//! Scoring every token reads more than all of the decoder's layers do. So a copy of half the size
//! draws up a shortlist, and only that is scored in full.

use super::matrix::Matrix;

/// Scores are log-odds. Eight bits put one out by a few hundredths, far less than this.
const SHORTLIST_MARGIN: f32 = 1.0;

pub(super) struct Embeddings {
    fine: Matrix<i16>,
    rough: Matrix<i8>,
}

impl Embeddings {
    pub fn new(width: usize, tokens: usize, weight: impl Fn(usize, usize) -> f32) -> Self {
        Self { fine: Matrix::new(width, tokens, &weight), rough: Matrix::new(width, tokens, &weight) }
    }

    pub fn of(&self, token: usize) -> Vec<f32> {
        self.fine.column(token)
    }

    pub fn likeliest(&self, state: &[f32]) -> Option<usize> {
        let rough = self.rough.apply(state);
        let least = rough.iter().copied().reduce(f32::max)? - SHORTLIST_MARGIN;
        let shortlist = rough.iter().enumerate().filter(|&(_, &score)| score >= least);
        let score = |token| self.of(token).iter().zip(state).map(|(a, b)| a * b).sum::<f32>();
        shortlist.map(|(token, _)| (token, score(token))).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(token, _)| token)
    }
}
