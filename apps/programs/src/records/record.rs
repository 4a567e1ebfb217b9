//! A record's form: a JSON object on one line, and then the binary data that it lists.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rmpv::Value;
use serde::de::IgnoredAny;
use swing_actors::{Origin, graph::MAX_TUPLE_BYTES, json};

use crate::datum::Datum;

/// The only field of an object that stands for binary data.
const BYTES: &str = "$bytes";
/// How much of a wrong record an error quotes.
const QUOTED_CHARS: usize = 60;

/// A record for a program.
#[derive(Default)]
pub(super) struct Draft<'v> {
    fields: Vec<u8>,
    data: Vec<&'v [u8]>,
}

impl<'v> Draft<'v> {
    pub fn about(origin: Origin) -> Self {
        Self::default().with("source", origin.source).with("seq", origin.seq)
    }

    pub fn with(mut self, name: &str, value: impl Into<serde_json::Value>) -> Self {
        self.fields.extend(format!(r#","{name}":{}"#, value.into()).bytes());
        self
    }

    pub fn with_datum(mut self, name: &str, datum: &'v Datum) -> Result<Self> {
        self.fields.extend(format!(r#","{name}":"#).bytes());
        datum.write_json(&mut self.fields, &mut |bytes, text| {
            text.extend(format!(r#"{{"{BYTES}":{}}}"#, self.data.len()).bytes());
            self.data.push(bytes);
        })?;
        Ok(self)
    }

    pub fn write(mut self, id: u64, out: &mut Vec<u8>) {
        if !self.data.is_empty() {
            let lengths: Vec<_> = self.data.iter().map(|data| data.len()).collect();
            self = self.with("bytes", lengths);
        }
        let start = format!(r#"{{"id":{id}"#);
        [start.as_bytes(), &self.fields, b"}\n"].into_iter().chain(self.data).for_each(|part| out.extend(part));
    }
}

/// A record from a program.
pub(crate) struct Record {
    line: String,
    /// Each with the place of its value in the line.
    fields: Vec<(String, Range<usize>)>,
    pub(super) lengths: Vec<usize>,
    pub(super) data: Vec<Bytes>,
}

impl Record {
    /// One whose binary data has yet to be read.
    pub(super) fn parse(line: &[u8]) -> Result<Self> {
        let line = String::from_utf8(line.trim_ascii().into()).context("a record that is not UTF-8")?;
        let is_object = line.starts_with('{') && serde_json::from_str::<IgnoredAny>(&line).is_ok();
        ensure!(is_object, "a record that is no JSON object: {line:.QUOTED_CHARS$}");
        let place = |value: &str| {
            let start = value.as_ptr().addr() - line.as_ptr().addr();
            start..start + value.len()
        };
        let fields = json::fields(&line).into_iter().flatten().map(|(name, value)| (name.into(), place(value)));
        let mut record = Self { fields: fields.collect(), line, lengths: Vec::new(), data: Vec::new() };
        let lengths = record.field("bytes").map(serde_json::from_str).transpose();
        record.lengths = lengths.context("a record whose `bytes` is no list of lengths")?.unwrap_or_default();
        let total = record.lengths.iter().fold(0_usize, |total, length| total.saturating_add(*length));
        ensure!(total <= MAX_TUPLE_BYTES, "a record past the limit of {} MB", MAX_TUPLE_BYTES >> 20);
        Ok(record)
    }

    /// A field's JSON.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(own, _)| own == name).map(|(_, place)| &self.line[place.clone()])
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.field(name)
            .filter(|value| *value != "null")
            .map(|value| json::string(value).unwrap_or(value.into()).into())
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.field(name) == Some("true")
    }

    /// Fails with its `error`, if it has one.
    pub(super) fn checked(self) -> Result<Self> {
        self.text("error").map_or(Ok(self), |error| bail!(error))
    }

    pub(super) fn datum(&self, name: &str) -> Result<Datum> {
        self.read(self.field(name).with_context(|| format!("its program's record has no `{name}`"))?, 0).map(Datum)
    }

    pub(super) fn values(&self) -> Result<Vec<Datum>> {
        self.datum("values")?.into_items().context("the `values` of its program's record are no list")
    }

    /// Only the lists and objects that hold binary data are taken apart.
    fn read(&self, text: &str, depth: usize) -> Result<Value> {
        if self.data.is_empty() || !text.contains(BYTES) || text.starts_with('"') {
            return Ok(Datum::from_valid_json(text).0);
        }
        ensure!(depth < swing_actors::graph::MAX_NESTING, "its program's record nests too deep");
        if let Some(items) = json::items(text) {
            return items.map(|item| self.read(item, depth + 1)).collect::<Result<_>>().map(Value::Array);
        }
        let fields: Vec<_> = json::fields(text).into_iter().flatten().collect();
        if let [(name, place)] = &fields[..]
            && name == BYTES
        {
            let data = place.parse().ok().and_then(|place: usize| self.data.get(place));
            return Ok(Value::Binary(data.context("its program's record names binary data that it lacks")?.to_vec()));
        }
        let field = |(name, value): &(std::borrow::Cow<str>, &str)| Ok(((**name).into(), self.read(value, depth + 1)?));
        fields.iter().map(field).collect::<Result<_>>().map(Value::Map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binary_data_follows_its_line_and_comes_back() {
        let big = Datum::from_valid_json("123456789012345678901234567890").0;
        let datum = Datum(Value::Map(vec![("a".into(), Value::Array(vec![Value::Binary(b"\n\xff".into()), big]))]));
        let mut sent = Vec::new();
        Draft::default().with_datum("value", &datum).unwrap().write(7, &mut sent);
        let line = br#"{"id":7,"value":{"a":[{"$bytes":0},123456789012345678901234567890]},"bytes":[2]}"#;
        assert_eq!(sent, [&line[..], b"\n\n\xff"].concat());
        let record = Record { data: vec![sent.split_off(line.len() + 1).into()], ..Record::parse(line).unwrap() };
        assert_eq!(record.datum("value").unwrap(), datum);
    }

    #[test]
    fn a_wrong_record_is_named() {
        for (line, cause) in [("hello", "no JSON"), ("[1]", "no JSON"), (r#"{"bytes":[99999999999]}"#, "limit")] {
            assert!(Record::parse(line.as_bytes()).err().unwrap().to_string().contains(cause), "{line}");
        }
    }
}
