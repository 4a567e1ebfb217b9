//! Speech translation on a swarm.
