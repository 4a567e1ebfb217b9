//! Figures of an app's own, which `/metrics` serves beside Swing's.

/// One metric, with all its series.
#[derive(Clone, Debug)]
pub struct Gauge {
    /// It follows `swing_`.
    pub name: String,
    /// One sentence.
    pub help: String,
    /// Each has its labels, as names and values, and its value.
    pub series: Vec<(Vec<(String, String)>, f64)>,
}

/// Something that has gauges. It is asked only when they are scraped.
pub trait Gauges: Send + Sync {
    /// Their present values.
    fn gauges(&self) -> Vec<Gauge>;
}
