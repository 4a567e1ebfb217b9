//! The `swing` command.

fn main() {}
