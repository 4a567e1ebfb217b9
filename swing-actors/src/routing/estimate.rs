//! What ACKs teach about a downstream: its service time and its link time, kept apart so that
//! a queue is never taken for a slow device.

use super::Seconds;

/// Times are floored here, so that ratios of them exist.
const SHORTEST: Seconds = 1e-8;
/// What a request costs on the link besides its tuples, as so many bytes.
const REQUEST_OVERHEAD: f64 = 1000.0;
/// A steady level is the mean of about this many samples.
const MEMORY: f64 = 24.0;
/// Earlier samples lose their weight over this long without a new one.
const FADE: Seconds = 4.0;

/// Moves an exponentially weighted mean towards a sample.
pub(super) fn blend(mean: &mut f64, sample: f64, gain: f64) {
    *mean += gain * (sample - *mean);
}

/// How much samples scatter about their level, as the mean of |ln(sample / level)|.
#[derive(Clone, Copy)]
pub(super) struct Scatter {
    value: f64,
    samples: f64,
}

impl Default for Scatter {
    fn default() -> Self {
        Self { value: 0.25, samples: 2.0 }
    }
}

impl Scatter {
    pub fn get(self) -> f64 {
        self.value
    }

    /// Learns from an error, and says whether it is too large to be chance.
    fn surprised_by(&mut self, error: f64) -> bool {
        let limit = 4.0 * self.value + 0.15;
        self.samples = (self.samples + 1.0).min(64.0);
        blend(&mut self.value, error.min(limit), 1.0 / self.samples);
        error > limit
    }
}

/// A mean that is steady under noise, yet jumps when a device really changes.
#[derive(Clone, Copy, Default)]
pub(super) struct Level {
    pub mean: Seconds,
    /// The lowest that the mean has lately been: what a recovery would bring back.
    pub best: Seconds,
    /// How many samples the mean rests on.
    pub weight: f64,
    updated: Seconds,
}

impl Level {
    /// Returns whether the level jumped.
    fn learn(&mut self, now: Seconds, sample: Seconds, scatter: &mut Scatter) -> bool {
        let sample = sample.max(SHORTEST);
        let first = self.weight == 0.0;
        let jumped = !first && scatter.surprised_by((sample / self.mean).ln().abs());
        // A gap between samples that is no longer than a sample says nothing of staleness.
        let fade = FADE.max(20.0 * self.mean);
        let kept = self.weight * (-(now - self.updated) / fade).exp();
        self.weight = if jumped { 1.0 } else { (kept + 1.0).min(MEMORY) };
        blend(&mut self.mean, sample, 1.0 / self.weight);
        self.updated = now;
        if first || self.mean < self.best {
            self.best = self.mean;
        } else if !jumped {
            blend(&mut self.best, self.mean, 0.02);
        }
        jumped
    }
}

/// One completed request.
pub(super) struct Sample {
    pub sent: Seconds,
    pub acked: Seconds,
    pub queued: Seconds,
    pub busy: Seconds,
    pub tuples: usize,
    pub bytes: usize,
}

impl Sample {
    pub fn round_trip(&self) -> Seconds {
        self.acked - self.sent
    }

    /// When it reached the device, with the ACK's way back counted as part of the way there.
    pub fn arrived(&self) -> Seconds {
        (self.acked - self.busy - self.queued).max(self.sent)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    /// The service time of one tuple.
    pub service: Level,
    /// The link time of a request of the usual size that has the link to itself.
    pub link: Level,
    link_scatter: Scatter,
    /// The part of the link time that the next request can overlap: delay, not bandwidth.
    overlap: f64,
    usual_bytes: f64,
    /// When the latest request to be acknowledged was sent, and when it arrived.
    pub last_sent: Seconds,
    pub last_arrived: Seconds,
    pub queueing: Seconds,
    /// When either level last jumped.
    pub changed: Seconds,
    pub samples: u64,
}

impl Estimate {
    pub fn is_known(&self) -> bool {
        self.samples > 0
    }

    /// The link time of a request of this size, and how long of that it keeps the link busy.
    pub fn transit(&self, bytes: usize) -> (Seconds, Seconds) {
        let size = (bytes as f64 + REQUEST_OVERHEAD) / self.usual_bytes.max(REQUEST_OVERHEAD);
        let wire = self.link.mean * (1.0 - self.overlap) * size;
        (wire + self.link.mean * self.overlap, wire)
    }

    /// The same for a request of the usual size.
    pub fn usual_transit(&self) -> (Seconds, Seconds) {
        (self.link.mean, self.link.mean * (1.0 - self.overlap))
    }

    /// How many bytes the link is thought to carry in this time.
    pub fn bytes_within(&self, time: Seconds) -> usize {
        (self.usual_bytes * time / self.usual_transit().1.max(SHORTEST)) as usize
    }

    /// `scatter` belongs to the edge: tuples of unequal cost scatter every device's times alike.
    pub fn learn(&mut self, sample: &Sample, scatter: &mut Scatter) {
        let each = sample.busy / sample.tuples as f64;
        if self.service.learn(sample.acked, each, scatter) | self.learn_link(sample) {
            self.changed = sample.acked;
        }
        self.samples += 1;
        let gain = (1.0 / self.samples as f64).max(0.1);
        blend(&mut self.queueing, sample.queued, gain);
    }

    fn learn_link(&mut self, sample: &Sample) -> bool {
        let arrived = sample.arrived();
        let taken = arrived - sample.sent;
        let size = sample.bytes as f64 + REQUEST_OVERHEAD;
        if !self.is_known() {
            self.usual_bytes = size;
        }
        // Re-express the level for the new usual size, so that a change of size is no surprise.
        let usual = self.usual_bytes + 0.2 * (size - self.usual_bytes);
        self.link.mean = self.transit((usual - REQUEST_OVERHEAD) as usize).0;
        self.usual_bytes = usual;
        let (expected, _) = self.transit(sample.bytes);

        let in_turn = sample.sent >= self.last_sent;
        let alone = if in_turn && sample.sent >= self.last_arrived {
            Some(taken)
        } else if in_turn {
            // It followed another on the link. The gap between the two shows the bandwidth, and
            // bounds its own link time from below, as `taken` does from above.
            let gap = (arrived - self.last_arrived).max(0.0);
            let overlap = 1.0 - (gap / expected.min(taken).max(SHORTEST)).min(1.0);
            blend(&mut self.overlap, overlap.min(0.95), 0.1);
            Some(expected.max(gap).min(taken))
        } else {
            (taken < expected).then_some(taken)
        };
        self.last_sent = self.last_sent.max(sample.sent);
        self.last_arrived = self.last_arrived.max(arrived);
        alone.is_some_and(|time| {
            let scale = if expected > 0.0 { self.link.mean / expected } else { 1.0 };
            self.link.learn(sample.acked, time * scale, &mut self.link_scatter)
        })
    }
}
