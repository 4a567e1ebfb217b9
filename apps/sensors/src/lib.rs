//! Sensor aggregation on a swarm.
