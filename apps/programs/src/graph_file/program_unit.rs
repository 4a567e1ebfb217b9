//! A program as a node of a graph file: how tuples become its records, and its records tuples.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use rmpv::Value;
use serde::{Deserialize, Serialize};
use swing_actors::{Emit, Unit, graph::Interrupter};

use crate::{
    datum::Datum,
    program::{Framing, Instance},
};

/// How much of a wrong answer an error quotes.
const QUOTED_BYTES: usize = 60;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    #[default]
    #[serde(alias = "jsonl", alias = "JSON")]
    Json,
    #[serde(alias = "messagepack", alias = "MessagePack")]
    Msgpack,
    Text,
    /// The record protocol, which is no format of lines.
    Records,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Protocol {
    pub format: Format,
    /// Each answer is a list, whose items go on one by one.
    pub many: bool,
}

pub(super) struct ProgramUnit {
    instance: Instance,
    protocol: Protocol,
    is_typed: bool,
    announced: VecDeque<Result<Bytes>>,
}

impl ProgramUnit {
    pub fn new(instance: Instance, protocol: Protocol, is_typed: bool) -> Self {
        Self { instance, protocol, is_typed, announced: VecDeque::new() }
    }
}

impl Unit for ProgramUnit {
    type In = Datum;
    type Out = Datum;

    fn expect(&mut self, upcoming: &[&Datum]) -> bool {
        self.announced.clear();
        self.instance.announce(upcoming.iter().filter_map(|tuple| {
            self.announced.push_back(self.protocol.format.encode(tuple));
            self.announced.back()?.as_ref().ok().cloned()
        }))
    }

    fn process(&mut self, tuple: &Datum, out: &mut Emit<Datum>) -> Result<()> {
        let Protocol { format, many } = self.protocol;
        let record = self.announced.pop_front().unwrap_or_else(|| format.encode(tuple))?;
        let answer = format.decode(&self.instance.answer(|| record)?)?.parsed_if(self.is_typed)?;
        match answer {
            Datum(Value::Nil) => {}
            list if many => {
                out.extend(list.into_items().context("with `many = true`, the program must answer with a list")?)
            }
            item => out.push(item),
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.instance.finish()
    }

    fn interrupter(&self) -> Option<Interrupter> {
        Some(self.instance.interrupter())
    }
}

impl Format {
    pub fn framing(self) -> Framing {
        if self == Self::Msgpack { Framing::MessagePack } else { Framing::Lines }
    }

    fn encode(self, tuple: &Datum) -> Result<Bytes> {
        let line = match (self, (self == Self::Text).then(|| tuple.as_text()).flatten()) {
            (Self::Msgpack, _) => return Ok(rmp_serde::to_vec(&tuple.clone().parsed()?)?.into()),
            (Self::Text, Some(text)) => {
                ensure!(!text.contains('\n'), "the text has a line break in it: give the unit `format = \"json\"`");
                text
            }
            _ => tuple.to_json().context("the tuple has no JSON form: use `format = \"msgpack\"`")?,
        };
        Ok([line.as_bytes(), b"\n"].concat().into())
    }

    fn decode(self, record: &[u8]) -> Result<Datum> {
        let line = record.strip_suffix(b"\r\n").or(record.strip_suffix(b"\n")).unwrap_or(record);
        let text = || str::from_utf8(line).context("the program's answer is not UTF-8");
        match self {
            Self::Msgpack => rmp_serde::from_slice(record).context("the program's answer is not MessagePack"),
            Self::Text => Ok(Datum(text()?.into())),
            Self::Json | Self::Records => Datum::from_json(text()?).with_context(|| {
                let start = String::from_utf8_lossy(&line[..line.len().min(QUOTED_BYTES)]);
                format!("the program's answer {start:?} is not JSON (plain text needs `format = \"text\"`)")
            }),
        }
    }
}
