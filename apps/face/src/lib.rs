//! Face recognition on a swarm.
