//! Help with misspelt names.

/// Jaro similarity from which a name is worth suggesting; clap uses the same.
const ALIKE: f64 = 0.7;

/// Says that there is no `kind` called `name`, and which one may have been meant.
pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored = known.into_iter().map(|known| (strsim::jaro(&name.to_lowercase(), &known.to_lowercase()), known));
    match scored.filter(|(score, _)| *score > ALIKE).max_by(|one, other| one.0.total_cmp(&other.0)) {
        Some((_, meant)) => format!("unknown {kind} `{name}` (did you mean `{meant}`?)"),
        None => format!("unknown {kind} `{name}`"),
    }
}
