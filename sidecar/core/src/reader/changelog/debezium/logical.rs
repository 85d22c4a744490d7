//! What an event's schema says about the values of its rows.

use foldhash::HashMap;
use serde::Deserialize;

use crate::cause::Cause;

/// How a value is encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Logical {
    /// The schema adds nothing to the JSON, or there is none.
    #[default]
    Unknown,
    Text,
    /// A date or a time of day, in UTC, as text that ends in `Z`.
    Zoned,
    /// Base64.
    Bytes,
    /// Base64 of a little-endian integer.
    Bits,
    /// Base64 of a big-endian integer, at this scale.
    Decimal(i32),
    /// `{"scale", "value"}`.
    VariableDecimal,
    Days,
    /// Time since 1970, in units of 10^-n seconds.
    Instant(u8),
    /// A time of day or a duration, likewise.
    Clock(u8),
}

#[derive(Default)]
pub struct Node {
    pub logical: Logical,
    fields: HashMap<Box<[u8]>, Node>,
    /// Of an array or a map.
    pub items: Option<Box<Node>>,
}

impl Node {
    pub fn field(&self, name: &[u8]) -> Option<&Self> {
        self.items.as_deref().or_else(|| self.fields.get(name))
    }
}

/// The last event's schema. Every event repeats it, so it is parsed only when its text changes.
#[derive(Default)]
pub struct Schemas {
    json: Vec<u8>,
    envelope: Node,
}

impl Schemas {
    /// `json` is empty for an event without one.
    pub fn load(&mut self, json: &[u8]) -> Result<(), Cause> {
        if self.json != json {
            let unreadable = |error: serde_json::Error| Cause {
                detail: Some(crate::cause::excerpt(error.to_string().as_bytes())),
                ..Cause::new("the event's `schema` is not one that Debezium writes")
            };
            let described = (!json.is_empty()).then(|| serde_json::from_slice::<Described>(json));
            self.envelope =
                described.transpose().map_err(unreadable)?.unwrap_or_default().node()?;
            json.clone_into(&mut self.json);
        }
        Ok(())
    }

    /// A schema without `after` describes the row itself.
    pub fn row(&self) -> Option<&Node> {
        (!self.json.is_empty()).then(|| self.envelope.field(b"after").unwrap_or(&self.envelope))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Described {
    r#type: String,
    name: Option<String>,
    field: String,
    parameters: Option<Parameters>,
    fields: Vec<Described>,
    #[serde(alias = "values")]
    items: Option<Box<Described>>,
}

#[derive(Deserialize)]
struct Parameters {
    scale: Option<String>,
}

impl Described {
    fn node(self) -> Result<Node, Cause> {
        let field = |field: Self| Ok((field.field.as_bytes().into(), field.node()?));
        Ok(Node {
            logical: self.logical()?,
            fields: self.fields.into_iter().map(field).collect::<Result<_, Cause>>()?,
            items: self.items.map(|items| items.node()).transpose()?.map(Box::new),
        })
    }

    fn logical(&self) -> Result<Logical, Cause> {
        let name = self.name.as_deref().unwrap_or_default();
        let packages = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
        let class = packages.iter().find_map(|package| name.strip_prefix(package));
        Ok(match (class.unwrap_or_default(), self.r#type.as_str()) {
            ("Decimal", _) => {
                let scale = self.parameters.as_ref().and_then(|it| it.scale.as_ref()?.parse().ok());
                let lacking = || Cause::new("the event's `schema` has a decimal without a scale");
                Logical::Decimal(scale.ok_or_else(lacking)?)
            }
            ("VariableScaleDecimal", _) => Logical::VariableDecimal,
            ("Bits", _) => Logical::Bits,
            ("Date", _) => Logical::Days,
            ("Timestamp", _) => Logical::Instant(3),
            ("MicroTimestamp", _) => Logical::Instant(6),
            ("NanoTimestamp", _) => Logical::Instant(9),
            ("Time", _) => Logical::Clock(3),
            ("MicroTime" | "MicroDuration", _) => Logical::Clock(6),
            ("NanoTime" | "NanoDuration", _) => Logical::Clock(9),
            ("ZonedTime" | "IsoTime" | "IsoDate", _) => Logical::Zoned,
            (_, "bytes") => Logical::Bytes,
            (_, "string") => Logical::Text,
            _ => Logical::Unknown,
        })
    }
}
