//! The routing simulator, the aggregation planner and benchmarks.

pub mod bench;
pub mod chart;
pub mod plan;
pub mod sim;
