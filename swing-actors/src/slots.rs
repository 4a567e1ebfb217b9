//! How many tuples a device works on at once, unless its user says.

/// One slot for each core that this process may use.
pub fn default_slots() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}
