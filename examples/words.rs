//! A whole Swing app: counts each line's words on any device, and keeps a running total.
//!
//! Try `cargo run --example words -- run --input README.md`, and `-- join` in other terminals.

use swing_console::{Emit, Result, Unit};

struct Total(usize);

impl Unit for Total {
    type In = usize;
    type Out = usize;

    fn process(&mut self, words: &usize, out: &mut Emit<usize>) -> Result<()> {
        self.0 += words;
        out.push(self.0);
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    swing_console::main(swing_console::app("words", |graph| {
        let counts = graph.lines("text").map("count", |line| Ok(line.split_whitespace().count())).pure();
        counts.per_source("total", |_| Ok(Total(0))).print("results");
    }))
}
