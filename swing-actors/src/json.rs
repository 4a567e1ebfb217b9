//! JSON as text, for passing it on as it was written. Parsing it would round its numbers, and take many times its size.
//!
//! Every function here takes valid JSON.

use std::borrow::Cow;

/// Each byte that is outside every string, with its place.
fn structure(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut escaped) = (false, false);
    json.bytes().enumerate().filter(move |&(_, byte)| {
        let is_outside = !in_string && byte != b'"';
        in_string ^= byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        is_outside
    })
}

/// `json` without the white space between its tokens.
pub fn compact(json: &str) -> String {
    let (mut kept, mut start) = (String::with_capacity(json.len()), 0);
    for (place, _) in structure(json).filter(|(_, byte)| byte.is_ascii_whitespace()) {
        kept.push_str(&json[start..place]);
        start = place + 1;
    }
    kept + &json[start..]
}

/// The items of an array, or `None` for any other value.
pub fn items(json: &str) -> Option<impl Iterator<Item = &str>> {
    Some(split(json.trim().strip_prefix('[')?.strip_suffix(']')?))
}

/// The names and values of an object, or `None` for any other value.
pub fn fields(json: &str) -> Option<impl Iterator<Item = (Cow<'_, str>, &str)>> {
    Some(split(json.trim().strip_prefix('{')?.strip_suffix('}')?).filter_map(|field| {
        let (colon, _) = structure(field).find(|&(_, byte)| byte == b':')?;
        Some((string(&field[..colon])?, field[colon + 1..].trim()))
    }))
}

/// The text of a string, or `None` for any other value. One with half a surrogate pair keeps its escapes.
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.trim().strip_prefix('"')?.strip_suffix('"')?;
    let unescaped = inner.contains('\\').then(|| serde_json::from_str(json).ok()).flatten();
    Some(unescaped.map_or(Cow::Borrowed(inner), Cow::Owned))
}

/// Every number in `json`, at any depth.
pub fn numbers(json: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = structure(json).filter(|(_, byte)| b"[]{}:,".contains(byte)).map(|(place, _)| place).chain([json.len()]);
    let tokens = ends.map(move |end| json[std::mem::replace(&mut start, end + 1)..end].trim());
    tokens.filter(|token| token.starts_with(|c: char| c == '-' || c.is_ascii_digit()))
}

fn split(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut start) = (0_isize, 0);
    let commas = structure(list).filter_map(move |(place, byte)| {
        depth += isize::from(matches!(byte, b'[' | b'{')) - isize::from(matches!(byte, b']' | b'}'));
        (byte == b',' && depth == 0).then_some(place)
    });
    let parts = commas.chain([list.len()]).map(move |end| list[std::mem::replace(&mut start, end + 1)..end].trim());
    parts.filter(|part| !part.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: &str = r#"{ "a,\"]" : [1e400, {"b": " \\"}], "\u00e9": -0 , "c":"\ud800"}"#;

    #[test]
    fn strings_hide_their_punctuation() {
        assert_eq!(compact(AWKWARD), r#"{"a,\"]":[1e400,{"b":" \\"}],"\u00e9":-0,"c":"\ud800"}"#);
        let found: Vec<_> = fields(AWKWARD).unwrap().collect();
        assert_eq!(found.iter().map(|(name, _)| &**name).collect::<Vec<_>>(), ["a,\"]", "é", "c"]);
        assert_eq!(items(found[0].1).unwrap().collect::<Vec<_>>(), ["1e400", r#"{"b": " \\"}"#]);
        assert_eq!(string(found[2].1).unwrap(), r"\ud800");
        assert_eq!(numbers(AWKWARD).collect::<Vec<_>>(), ["1e400", "-0"]);
    }

    #[test]
    fn empty_lists_and_other_values_have_no_parts() {
        assert_eq!((items("[ ]").unwrap().count(), fields("{}").unwrap().count()), (0, 0));
        assert!(items("{}").is_none() && fields("3").is_none() && string("null").is_none());
    }
}
