//! Measures what the fault tests only assert, on the same testbed. It needs Linux and root.
//!
//! ```text
//! cargo bench --bench reliability -- recovery [ROUNDS]
//! cargo bench --bench reliability -- soak [MINUTES]
//! ```
#![allow(clippy::unwrap_used)]

#[cfg(target_os = "linux")]
mod recovery;
#[cfg(target_os = "linux")]
#[path = "../../swarm/faults/rig.rs"]
pub mod rig;
#[cfg(target_os = "linux")]
mod soak;
#[cfg(target_os = "linux")]
#[path = "../../swarm/support/mod.rs"]
pub mod support;
#[cfg(target_os = "linux")]
#[path = "../../swarm/testbed/mod.rs"]
pub mod testbed;

fn main() {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match args.first().map(|command| (command.as_str(), args.get(1).map(|count| count.parse::<u32>()).transpose())) {
        #[cfg(target_os = "linux")]
        Some(("recovery", Ok(rounds))) => recovery::run(rounds.unwrap_or(5)),
        #[cfg(target_os = "linux")]
        Some(("soak", Ok(minutes))) => soak::run(minutes.unwrap_or(20)),
        _ => eprintln!("on Linux, as root: cargo bench --bench reliability -- recovery [ROUNDS] | soak [MINUTES]"),
    }
}
