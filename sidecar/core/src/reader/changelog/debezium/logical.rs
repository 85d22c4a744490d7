//! What an event's schema says about the values of its rows.

use foldhash::HashMap;
use serde::Deserialize;

use crate::cause::Cause;
use crate::reader::inference::{NumberTypes, ValueKind};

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
    /// A time with its offset, as text.
    ZonedInstant,
    /// A date and time without a zone, as text that ends in `Z` all the same.
    LocalText,
    Bool,
    Integer,
    Float,
    Uuid,
    /// The members of a MySQL SET, with commas between them.
    Set,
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
    /// A date and time without a zone, counted as if it were in UTC, in units of 10^-n seconds.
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
    is_array: bool,
    /// How many digits a decimal may have.
    precision: u32,
}

impl SchemaNode {
    /// The schema of the value under the key `name`, in a map or a struct.
    pub fn field(&self, name: &[u8]) -> Option<&Self> {
        self.items.as_deref().or_else(|| self.fields.get(name))
    }

    /// The kind of column that holds any value of this schema.
    pub fn kind(&self) -> ValueKind {
        match (self.logical, &self.items) {
            (_, Some(items)) if self.is_array => ValueKind::List(items.kind().into()),
            (_, Some(_)) => ValueKind::Map,
            (LogicalType::Bool, _) => ValueKind::Bool,
            (LogicalType::Integer, _) => ValueKind::Number(NumberTypes::INT64),
            (LogicalType::Float, _) => ValueKind::Number(NumberTypes::FLOAT),
            (LogicalType::Uuid, _) => ValueKind::Uuid,
            (LogicalType::Set, _) => ValueKind::List(ValueKind::Text.into()),
            (LogicalType::Days, _) => ValueKind::Date,
            (LogicalType::Instant(9), _) => ValueKind::Instant,
            (LogicalType::Instant(_) | LogicalType::ZonedInstant | LogicalType::LocalText, _) => {
                ValueKind::MicroInstant
            }
            (LogicalType::Decimal(scale), _) => {
                let scale = scale.max(0).unsigned_abs();
                ValueKind::Decimal { whole_digits: self.precision.saturating_sub(scale), scale }
            }
            _ => ValueKind::Text,
        }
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
    #[serde(rename = "connect.decimal.precision")]
    precision: Option<String>,
}

impl ConnectSchema {
    fn node(self) -> Result<SchemaNode, Cause> {
        let field = |field: Self| Ok((field.field.as_bytes().into(), field.node()?));
        let precision = self.parameters.as_ref().and_then(|it| it.precision.as_ref());
        Ok(SchemaNode {
            logical: self.logical()?,
            precision: precision.and_then(|digits| digits.parse().ok()).unwrap_or(38),
            is_array: self.r#type == "array",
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
            ("ZonedTimestamp", _) => LogicalType::ZonedInstant,
            ("IsoTimestamp", _) => LogicalType::LocalText,
            ("Uuid", _) => LogicalType::Uuid,
            ("EnumSet", _) => LogicalType::Set,
            (_, "boolean") => LogicalType::Bool,
            (_, "int8" | "int16" | "int32" | "int64") => LogicalType::Integer,
            (_, "float" | "double" | "float32" | "float64") => LogicalType::Float,
            (_, "bytes") => LogicalType::Bytes,
            (_, "string") => LogicalType::Text,
            _ => LogicalType::Unknown,
        })
    }
}
