//! The people who can be named. Devices get their descriptors, and never their photos.

use serde::{Deserialize, Serialize};

use crate::engine::{dot, length};

/// A person's name, and the descriptor of one photo of them.
pub type Portrait = (String, Vec<i8>);

/// Who a face is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub name: Option<String>,
    pub score: f32,
}

pub struct Gallery {
    /// Each with the length of its descriptor.
    portraits: Vec<(Portrait, f32)>,
}

impl Gallery {
    pub fn new(portraits: Vec<Portrait>) -> Self {
        let measured = |portrait: Portrait| {
            let length = length(&portrait.1);
            (portrait, length)
        };
        Self { portraits: portraits.into_iter().map(measured).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.portraits.is_empty()
    }

    /// The person of the most similar photo, if that scores at least `threshold`.
    pub fn identify(&self, descriptor: &[i8], threshold: f32) -> Identity {
        let scores = self.portraits.iter().map(|((name, known), length)| (name, dot(known, descriptor) / length));
        let Some((name, best)) = scores.max_by(|a, b| a.1.total_cmp(&b.1)) else {
            return Identity { name: None, score: 0.0 };
        };
        let score = ((best / length(descriptor)).max(0.0) * 100.0).round() / 100.0;
        Identity { name: (score >= threshold).then(|| name.clone()), score }
    }
}
