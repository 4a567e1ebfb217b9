//! Why a live input is down, in plain words instead of those of ffmpeg's log.

/// What a cause may hold, in lower case, and what that means. The first match counts, so the
/// network's faults come before the damage that follows from them.
const MEANINGS: [(&[&str], &str); 16] = [
    (&["connection refused"], "the connection is refused, so nothing listens at that address and port"),
    (&["failed to resolve hostname"], "its host name cannot be found"),
    (&["no route to host", "network is unreachable", "host is down"], "it cannot be reached on the network"),
    (&["timed out", "error number -138"], "it does not answer"),
    (&["404 not found", "failed: 404", "http error 404"], "it has nothing at that path (404)"),
    (&["server returned 5", "failed: 5", "http error 5"], "it is busy, or has a fault of its own (a 5XX answer)"),
    (&["failed: 453"], "it has too many viewers (453)"),
    (&["server returned 4", "failed: 4", "http error 4"], "it refuses the request (a 4XX answer); check the address"),
    (&["ends prematurely", "connection reset", "broken pipe", "end of file"], "it closed the connection"),
    (&["pull function", "non-properly terminated"], "it closed the connection"),
    (&["tls packet", "ssl routines", "tls fatal alert"], "no secure connection can be made; check the scheme and port"),
    (&["protocol not found"], "ffmpeg does not know that kind of address; check what comes before ://"),
    (&["device or resource busy"], "another program is using it"),
    (&["does not contain any stream", "matches no streams"], "it has no stream of the kind that is needed"),
    (
        &["while decoding", "decode_slice", "non-existing pps", "no frame!", "overread", "no jpeg data", "nal unit"],
        "it sent damaged data, and stopped",
    ),
    (
        &["invalid data found", "could not find codec parameters"],
        "what it sends is not a stream that can be read; check that the address is not that of a web page",
    ),
];

/// The meaning of `cause`, or the cause itself if it is a rare one.
pub(super) fn plain(cause: String) -> String {
    let lower = cause.to_lowercase();
    let meaning = MEANINGS.iter().find(|(signs, _)| signs.iter().any(|sign| lower.contains(sign)));
    meaning.map_or(cause, |(_, meaning)| (*meaning).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_causes_are_given_in_plain_words() {
        for (logged, meaning) in [
            ("Stream ends prematurely at 81234, should be 18446744073709551615", "it closed the connection"),
            ("overread 8; Stream ends prematurely at 5, should be 18446744073709551615", "it closed the connection"),
            ("Connection to tcp://cam:554?timeout=0 failed: Connection refused", "the connection is refused"),
            ("method DESCRIBE failed: 404 Stream Not Found", "it has nothing at that path"),
            ("http://cam/a: Server returned 5XX Server Error reply", "it is busy"),
            ("error while decoding MB 3 7, bytestream -5", "it sent damaged data"),
            ("http://cam/: Invalid data found when processing input", "what it sends is not a stream"),
            ("/dev/video3: No such file or directory", "/dev/video3: No such file or directory"),
        ] {
            assert!(plain(logged.into()).starts_with(meaning), "{logged}");
        }
    }
}
