//! What an event's schema says about the values of its rows.

use foldhash::HashMap;
use serde::Deserialize;

use crate::cause::Cause;

/// How a value is encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogicalType {
    /// The schema adds nothing to the JSON, or there is none.
    #[default]
    Unknown,
    /// A string that stands for itself, and so is never taken for base64.
    Text,
    /// A date or a time of day, in UTC, as text that ends in `Z`.
    Zoned,
    /// Base64 of any bytes.
    Bytes,
    /// Base64 of a little-endian integer.
    Bits,
    /// Base64 of a big-endian integer, at this scale.
    Decimal(i32),
    /// A decimal that brings its own scale, as `{"scale", "value"}`.
    VariableDecimal,
    /// Days since 1970.
    Days,
    /// Time since 1970, in units of 10^-n seconds.
    Instant(u8),
    /// A time of day or a duration, in units of 10^-n seconds.
    Clock(u8),
}

/// The schema of one value, and of the values inside it.
#[derive(Default)]
pub struct SchemaNode {
    pub logical: LogicalType,
    /// The schemas of a struct's fields.
    fields: HashMap<Box<[u8]>, SchemaNode>,
    /// The schema of an array's items, or of a map's values.
    pub items: Option<Box<SchemaNode>>,
}

impl SchemaNode {
    /// The schema of the value under the key `name`, in a map or a struct.
    pub fn field(&self, name: &[u8]) -> Option<&Self> {
        self.items.as_deref().or_else(|| self.fields.get(name))
    }
}

/// The last event's schema. Every event repeats it, so it is parsed only when its text changes.
#[derive(Default)]
pub struct SchemaCache {
    json: Vec<u8>,
    envelope: SchemaNode,
}

impl SchemaCache {
    /// Makes `json` the current schema. It is empty for an event without a schema.
    pub fn load(&mut self, json: &[u8]) -> Result<(), Cause> {
        if self.json != json {
            let unreadable = |error: serde_json::Error| Cause {
                detail: Some(crate::cause::excerpt(error.to_string().as_bytes())),
                ..Cause::new("the event's `schema` is not one that Debezium writes")
            };
            let described =
                (!json.is_empty()).then(|| serde_json::from_slice::<ConnectSchema>(json));
            self.envelope =
                described.transpose().map_err(unreadable)?.unwrap_or_default().node()?;
            json.clone_into(&mut self.json);
        }
        Ok(())
    }

    /// The schema of the event's rows, if it has one. A schema without `after` describes the row
    /// itself.
    pub fn row(&self) -> Option<&SchemaNode> {
        (!self.json.is_empty()).then(|| self.envelope.field(b"after").unwrap_or(&self.envelope))
    }
}

/// A schema as Kafka Connect writes it in JSON.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ConnectSchema {
    r#type: String,
    name: Option<String>,
    field: String,
    parameters: Option<ConnectParameters>,
    fields: Vec<ConnectSchema>,
    #[serde(alias = "values")]
    items: Option<Box<ConnectSchema>>,
}

#[derive(Deserialize)]
struct ConnectParameters {
    scale: Option<String>,
}

impl ConnectSchema {
    fn node(self) -> Result<SchemaNode, Cause> {
        let field = |field: Self| Ok((field.field.as_bytes().into(), field.node()?));
        Ok(SchemaNode {
            logical: self.logical()?,
            fields: self.fields.into_iter().map(field).collect::<Result<_, Cause>>()?,
            items: self.items.map(|items| items.node()).transpose()?.map(Box::new),
        })
    }

    fn logical(&self) -> Result<LogicalType, Cause> {
        let name = self.name.as_deref().unwrap_or_default();
        let packages = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
        let class = packages.iter().find_map(|package| name.strip_prefix(package));
        Ok(match (class.unwrap_or_default(), self.r#type.as_str()) {
            ("Decimal", _) => {
                let text =
                    self.parameters.as_ref().and_then(|parameters| parameters.scale.as_ref());
                let scale = text.and_then(|text| text.parse().ok());
                let lacking = || Cause::new("the event's `schema` has a decimal without a scale");
                LogicalType::Decimal(scale.ok_or_else(lacking)?)
            }
            ("VariableScaleDecimal", _) => LogicalType::VariableDecimal,
            ("Bits", _) => LogicalType::Bits,
            ("Date", _) => LogicalType::Days,
            ("Timestamp", _) => LogicalType::Instant(3),
            ("MicroTimestamp", _) => LogicalType::Instant(6),
            ("NanoTimestamp", _) => LogicalType::Instant(9),
            ("Time", _) => LogicalType::Clock(3),
            ("MicroTime" | "MicroDuration", _) => LogicalType::Clock(6),
            ("NanoTime" | "NanoDuration", _) => LogicalType::Clock(9),
            ("ZonedTime" | "IsoTime" | "IsoDate", _) => LogicalType::Zoned,
            (_, "bytes") => LogicalType::Bytes,
            (_, "string") => LogicalType::Text,
            _ => LogicalType::Unknown,
        })
    }
}
