//! A tuple whose type is known only at run time.

use rmpv::Value;
use serde::{Deserialize, Serialize, Serializer};

/// Any MessagePack value. In JSON, its binary data becomes base64 text.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub(crate) struct Datum(pub Value);

impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            AsJson(&self.0).serialize(serializer)
        } else {
            self.0.serialize(serializer)
        }
    }
}

struct AsJson<'a>(&'a Value);

impl Serialize for AsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Binary(bytes) => serializer.serialize_str(&data_encoding::BASE64.encode(bytes)),
            Value::Array(items) => serializer.collect_seq(items.iter().map(AsJson)),
            Value::Map(fields) => {
                serializer.collect_map(fields.iter().map(|(key, value)| (AsJson(key), AsJson(value))))
            }
            plain => plain.serialize(serializer),
        }
    }
}
