//! A program as a node of a graph file: how tuples become its records, and its records tuples.

use std::{collections::VecDeque, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rmpv::Value;
use serde::{Deserialize, Serialize};
use swing_actors::{Emit, Setup, Unit, graph::Interrupter};

use super::datum::Datum;
use crate::program::{Framing, Instance, Memory, Offers};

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
    announced: VecDeque<Result<Bytes>>,
}

impl ProgramUnit {
    pub fn start(offers: &Arc<Offers>, setup: &Setup, unit: &str, protocol: Protocol, memory: Memory) -> Result<Self> {
        let framing = if protocol.format == Format::Msgpack { Framing::MessagePack } else { Framing::Lines };
        let instance = Instance::start(offers, setup, unit, framing, memory)?;
        Ok(Self { instance, protocol, announced: VecDeque::new() })
    }
}

impl Unit for ProgramUnit {
    type In = Datum;
    type Out = Datum;

    fn expect(&mut self, upcoming: &[&Datum]) -> bool {
        self.announced = upcoming.iter().map(|tuple| self.protocol.format.encode(tuple)).collect();
        self.instance.announce(self.announced.iter().flatten().cloned());
        true
    }

    fn process(&mut self, tuple: &Datum, out: &mut Emit<Datum>) -> Result<()> {
        let Protocol { format, many } = self.protocol;
        let record = self.announced.pop_front().unwrap_or_else(|| format.encode(tuple))?;
        match format.decode(&self.instance.answer(|| record)?)? {
            Value::Nil => {}
            Value::Array(items) if many => out.extend(items.into_iter().map(Datum)),
            _ if many => bail!("with `many = true`, the program must answer with a list"),
            item => out.push(Datum(item)),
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
    fn encode(self, tuple: &Datum) -> Result<Bytes> {
        let mut line = match (self, tuple.0.as_str()) {
            (Self::Msgpack, _) => return Ok(rmp_serde::to_vec(tuple)?.into()),
            (Self::Text, Some(text)) => {
                ensure!(!text.contains('\n'), "the text has a line break in it: give the unit `format = \"json\"`");
                text.as_bytes().to_vec()
            }
            _ => serde_json::to_vec(tuple).context("the tuple has no JSON form: use `format = \"msgpack\"`")?,
        };
        line.push(b'\n');
        Ok(line.into())
    }

    fn decode(self, record: &[u8]) -> Result<Value> {
        let line = record.strip_suffix(b"\r\n").or(record.strip_suffix(b"\n")).unwrap_or(record);
        match self {
            Self::Msgpack => rmp_serde::from_slice(record).context("the program's answer is not MessagePack"),
            Self::Text => Ok(str::from_utf8(line).context("the program's answer is not UTF-8")?.into()),
            Self::Json => serde_json::from_slice(line).with_context(|| {
                let start = String::from_utf8_lossy(&line[..line.len().min(QUOTED_BYTES)]);
                format!("the program's answer {start:?} is not JSON (plain text needs `format = \"text\"`)")
            }),
        }
    }
}
