//! Finding where an earlier run stopped, from its JSON Lines.

use std::{
    collections::HashMap,
    fs::OpenOptions,
    io::{BufRead, BufReader, ErrorKind},
    path::Path,
};

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Deserialize, PartialEq)]
struct Origin {
    source: String,
    seq: u64,
}

#[derive(Debug, Default, PartialEq)]
struct Position {
    /// By source, the first tuple whose results are still wanted.
    next: HashMap<String, u64>,
    /// How much of the file holds whole results.
    keep: u64,
}

/// Cuts `path` back to its last whole result, and gives the tuple at which each source goes on.
pub(crate) fn rewind(path: &Path, one_line_a_tuple: bool) -> Result<HashMap<String, u64>> {
    let rewind = || -> Result<_> {
        let file = match OpenOptions::new().read(true).write(true).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(HashMap::new()),
            opened => opened?,
        };
        let position = find(BufReader::new(&file), one_line_a_tuple)?;
        file.set_len(position.keep)?;
        Ok(position.next)
    };
    rewind().with_context(|| format!("cannot resume {}", path.display()))
}

fn find(mut results: impl BufRead, one_line_a_tuple: bool) -> Result<Position> {
    let foreign = |number| format!("line {number} is not one of Swing's results; mend it, or name another --output");
    let mut position = Position::default();
    let mut last: Option<(Origin, u64)> = None;
    let (mut line, mut number) = (Vec::new(), 1);
    while results.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        if !line.trim_ascii().is_empty() {
            let origin: Origin = serde_json::from_slice(&line).ok().with_context(|| foreign(number))?;
            if last.as_ref().is_none_or(|(last, _)| *last != origin) {
                position.next.insert(origin.source.clone(), origin.seq.saturating_add(1));
                last = Some((origin, position.keep));
            }
        }
        position.keep += line.len() as u64;
        number += 1;
        line.clear();
    }
    // A power cut can leave zeros where the last block was to be.
    let torn = line.split(|&byte| byte == 0).next().unwrap_or_default();
    let may_begin = |start: &str| torn.iter().zip(start.as_bytes()).all(|(one, other)| one == other);
    anyhow::ensure!(may_begin(r#"{"source":"#), foreign(number));
    // The last tuple may have had more lines to come, unless another's has begun.
    if let Some((Origin { source, seq }, began)) = last
        && !one_line_a_tuple
        && may_begin(&format!(r#"{{"source":{},"seq":{seq},"#, serde_json::to_string(&source)?))
    {
        position.next.insert(source, seq);
        position.keep = began;
    }
    Ok(position)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(source: &str, seq: u64) -> String {
        format!("{{\"source\":\"{source}\",\"seq\":{seq},\"result\":1}}\n")
    }

    #[test]
    fn any_cut_resumes_to_the_same_results() {
        let results = [("a", 0), ("a", 1), ("a", 1), ("b", 0), ("a", 12), ("b", 1), ("b", 1), ("b", 1), ("b", 10)];
        let whole: String = results.iter().map(|&(source, seq)| line(source, seq)).collect();
        for cut in 0..=whole.len() {
            let Position { next, keep } = find(&whole.as_bytes()[..cut], false).unwrap();
            let wanted = results.iter().filter(|(source, seq)| next.get(*source).is_none_or(|next| seq >= next));
            let rest: String = wanted.map(|&(source, seq)| line(source, seq)).collect();
            assert_eq!(format!("{}{rest}", &whole[..keep as usize]), whole, "cut at {cut}");
            assert!(cut - keep as usize <= 4 * line("b", 10).len());
        }
    }

    #[test]
    fn a_tuple_known_to_give_one_line_is_not_done_again() {
        let position = find((line("a", 4) + "{\"sou").as_bytes(), true).unwrap();
        assert_eq!(position, Position { next: [("a".into(), 5)].into(), keep: line("a", 4).len() as u64 });
    }

    #[test]
    fn another_kind_of_file_is_refused_by_line() {
        for stray in ["{\"id\":1}\n", "notes"] {
            let error = find((line("a", 0) + stray).as_bytes(), false).unwrap_err();
            assert!(error.to_string().starts_with("line 2 "), "{error}");
        }
    }
}
