//! Text from users and for them.

use std::time::Duration;

/// Reads `500ms` or `2 min`, or a bare number as seconds.
pub fn parse_time(text: &str) -> Option<Duration> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| humantime::parse_duration(&text.trim().to_lowercase()).ok())
}

/// Replaces control characters and direction overrides, so that text cannot drive a terminal.
///
/// ```
/// assert_eq!(swing_actors::printable("pi\x1b[2J"), "pi\u{fffd}[2J");
/// ```
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| match c {
            '\n' | '\t' => ' ',
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
            c if c.is_control() => char::REPLACEMENT_CHARACTER,
            c => c,
        })
        .collect()
}
