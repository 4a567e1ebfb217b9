//! A whole Swing app: splits lines into words on any device, and keeps a count of each word that outlives its device.
//!
//! Try `cargo run --example words -- run --input README.md`, and `-- join` in other terminals.

fn main() -> std::process::ExitCode {
    swing_console::main(swing_console::app("words", |graph| {
        let split = |line: &String| Ok(line.split_whitespace().map(str::to_lowercase).collect::<Vec<_>>());
        let words = graph.lines("text").flat_map("split", split).pure();
        let count = |count: &u64, word: &String| Ok((count + 1, [(word.clone(), count + 1)]));
        words.key_by(String::clone).fold("count", 0, count).print("results");
    }))
}
