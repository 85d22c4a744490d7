//! Reads an event's `before` or `after`, and decodes each value when a column takes it.

use super::decode::{RowEncoding, base64, decode_string, is_numeric, time};
use super::logical::{LogicalType, SchemaNode};
use super::unavailable::FieldNames;
use super::{decimal, geometry};
use crate::cause::{Cause, excerpt};
use crate::reader::inference::ValueKind;
use crate::reader::json::{JsonMark, JsonReader};
use crate::reader::{
    Encoded, Framing, Malformed, Scalar, Shape, Source, Want, YEAR_LIKE, json_text,
};

const UNAVAILABLE: &str = "Debezium could not read this unchanged large value; set REPLICA IDENTITY \
                           FULL on the source table, and update the row again";
const NOT_A_SHAPE: &str =
    "is not a point, line or polygon in two dimensions, or several of one kind";

/// A cursor over one row. A value that cannot be decoded does not stop the reading, so the caller
/// must ask for [`Self::fault`] afterwards.
pub struct DebeziumRow<'a> {
    json: JsonReader<'a>,
    encoding: RowEncoding<'a>,
    /// The fields that hold Debezium's placeholder in place of a value, if there are any.
    unavailable: Option<&'a FieldNames>,
    /// The schema of the next value, if the event gives one.
    next_schema: Option<&'a SchemaNode>,
    /// The schemas of the open lists and maps, outermost first. Only the first `depth` are current.
    containers: Vec<Option<&'a SchemaNode>>,
    depth: usize,
    /// The name of the top-level field that is being read.
    field: Vec<u8>,
    /// Holds the scalar that was decoded last.
    decoded: Vec<u8>,
    /// Holds what [`Source::text`] returned last.
    text: Vec<u8>,
    /// The first reason not to store the row.
    fault: Option<Cause>,
}

/// A position that a [`DebeziumRow`] can come back to.
#[derive(Clone, Copy)]
pub struct DebeziumMark<'a> {
    json: JsonMark,
    next_schema: Option<&'a SchemaNode>,
    depth: usize,
}

impl<'a> DebeziumRow<'a> {
    pub(super) fn new(
        json: &'a [u8],
        encoding: RowEncoding<'a>,
        unavailable: Option<&'a FieldNames>,
    ) -> Self {
        Self {
            json: JsonReader::new(json, Framing::OneByteLine),
            encoding,
            unavailable: unavailable.filter(|names| !names.is_empty()),
            next_schema: encoding.schema,
            containers: Vec::new(),
            depth: 0,
            field: Vec::new(),
            decoded: Vec::new(),
            text: Vec::new(),
            fault: None,
        }
    }

    /// Why a value that was taken must not be stored, or `None` if all were sound.
    pub fn fault(self) -> Option<Cause> {
        self.fault
    }

    fn logical(&self) -> LogicalType {
        self.next_schema.map_or(LogicalType::Unknown, |node| node.logical)
    }

    /// The schema of the innermost open list or map.
    fn container(&self) -> Option<&'a SchemaNode> {
        *self.containers.get(self.depth.checked_sub(1)?)?
    }

    /// Notes a fault if the current field holds a placeholder. This is called when a column takes
    /// the value, since a placeholder that no column takes does no harm.
    fn refuse_unavailable(&mut self) {
        if self.depth > 0 && self.unavailable.is_some_and(|names| names.contains(&self.field)) {
            self.fault
                .get_or_insert_with(|| Cause::new(UNAVAILABLE).in_column(&excerpt(&self.field)));
        }
    }

    /// Takes a decimal of the form `{"scale", "value"}`, and leaves its text in `decoded`. If the
    /// next value is anything else, takes nothing and returns false.
    fn take_variable_decimal(&mut self, want: Want) -> bool {
        let expected = match self.logical() {
            LogicalType::Unknown => is_numeric(want),
            logical => logical == LogicalType::VariableDecimal,
        };
        let start = self.json.mark();
        let taken =
            expected && self.json.shape() == Shape::Map && self.read_scale_and_value().is_some();
        if !taken {
            self.json.rewind(start);
        }
        taken
    }

    /// Takes a SET, and gives its members as a JSON list.
    fn take_set(&mut self) -> Option<Vec<u8>> {
        let is_set = match self.next_schema {
            Some(schema) => schema.logical == LogicalType::Set,
            None => self.encoding.may_have_sets,
        };
        if !is_set || self.json.shape() != Shape::Scalar {
            return None;
        }
        let Scalar::Text(text) = self.json.scalar().ok()? else { return None };
        let text = str::from_utf8(text).ok()?;
        // Without a schema, this is more likely to be a column of JSON.
        if self.next_schema.is_none() && text.starts_with(['[', '{']) {
            return None;
        }
        serde_json::to_vec(&Vec::from_iter(text.split(',').filter(|_| !text.is_empty()))).ok()
    }

    /// Takes `{"wkb", "srid"}`, and gives it as GeoJSON.
    fn take_geometry(&mut self) -> Option<Vec<u8>> {
        let mut wkb = None;
        (self.json.shape() == Shape::Map).then(|| self.json.enter())?.ok()?;
        while let Some(key) = self.json.next_key().ok()? {
            match key {
                b"wkb" => wkb = Some(self.json.text().ok()?.to_vec()),
                _ => self.json.skip().ok()?,
            }
        }
        let wkb = wkb?;
        let decoded = base64(&wkb, &mut self.decoded).ok();
        decoded.and_then(|()| geometry::to_geojson(&self.decoded)).or_else(|| {
            let cause =
                Cause { value: Some(format!("{:?}", excerpt(&wkb))), ..Cause::new(NOT_A_SHAPE) };
            self.fault.get_or_insert(cause.in_column(&excerpt(&self.field)));
            Some(b"null".into())
        })
    }

    fn read_scale_and_value(&mut self) -> Option<()> {
        let mut scale = None;
        self.decoded.clear();
        self.json.enter().ok()?;
        while let Some(key) = self.json.next_key().ok()? {
            match key {
                b"scale" => scale = Some(self.json.scalar().ok()?.whole_number()?.try_into().ok()?),
                b"value" => base64(self.json.text().ok()?, &mut self.decoded).ok()?,
                _ => return None,
            }
        }
        decimal::to_text(&mut self.decoded, scale?)
    }
}

impl<'a> Source for DebeziumRow<'a> {
    type Mark = DebeziumMark<'a>;

    fn shape(&mut self) -> Shape {
        self.shape_for(Want::Container)
    }

    fn shape_for(&mut self, want: Want) -> Shape {
        let shape = self.json.shape();
        let start = self.json.mark();
        if shape == Shape::Map && self.take_variable_decimal(want) {
            self.json.rewind(start);
            return Shape::Scalar;
        }
        shape
    }

    /// This is called to write JSON text, in which bytes must stay base64. `Want::Container` leaves
    /// them so.
    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        self.scalar_for(Want::Container)
    }

    fn scalar_for(&mut self, want: Want) -> Result<Scalar<'_>, Malformed> {
        self.refuse_unavailable();
        if self.json.shape() == Shape::Map && self.take_variable_decimal(want) {
            return Ok(Scalar::Number(&self.decoded));
        }
        let logical = self.logical();
        Ok(match (self.json.scalar()?, logical) {
            (Scalar::Text(text), _) => {
                decode_string(text, logical, want, self.encoding, &mut self.decoded).unwrap_or_else(
                    |why| {
                        let value = Some(format!("{:?}", excerpt(text)));
                        let cause = Cause { value, ..Cause::new(why) };
                        self.fault.get_or_insert(cause.in_column(&excerpt(&self.field)));
                        Scalar::Null
                    },
                )
            }
            (value, _) if is_numeric(want) => value,
            // Debezium writes a date as days, so this is no year.
            (Scalar::Int(days), LogicalType::Unknown | LogicalType::Integer)
                if want == Want::Date && YEAR_LIKE.contains(&days) =>
            {
                Scalar::Date(days)
            }
            (value, _) => time(value, logical).unwrap_or(value),
        })
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        if self.next_schema.is_none() {
            self.refuse_unavailable();
            return self.json.text();
        }
        let mut text = std::mem::take(&mut self.text);
        text.clear();
        match self.shape() {
            Shape::Null | Shape::Scalar => {
                json_text::write_bare(self.scalar_for(Want::Other)?, &mut text)
            }
            Shape::List | Shape::Map => json_text::write(self, &mut text)?,
        }
        self.text = text;
        Ok(&self.text)
    }

    fn declared_kind(&mut self) -> Option<ValueKind> {
        self.next_schema.map(SchemaNode::kind)
    }

    fn take_encoded(&mut self, kind: Encoded) -> Option<Vec<u8>> {
        let start = self.json.mark();
        let json = match kind {
            Encoded::List => self.take_set(),
            Encoded::Geometry => self.take_geometry(),
        };
        if json.is_none() {
            self.json.rewind(start);
        }
        json
    }

    /// Without a schema any number may be one, since a time with a zone is sent as text.
    fn is_clock_reading(&self) -> bool {
        let is_local = |schema: &SchemaNode| matches!(schema.logical, LogicalType::Instant(_));
        self.encoding.keeps_clocks && self.next_schema.is_none_or(is_local)
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        self.json.skip()
    }

    fn enter(&mut self) -> Result<(), Malformed> {
        self.refuse_unavailable();
        self.containers.resize(self.depth, None);
        self.containers.push(self.next_schema);
        self.depth += 1;
        self.json.enter()
    }

    fn next_item(&mut self) -> Result<bool, Malformed> {
        self.next_schema = self.container().and_then(|list| list.items.as_deref());
        let more = self.json.next_item()?;
        self.depth -= usize::from(!more);
        Ok(more)
    }

    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        let map = self.container();
        let Some(key) = self.json.next_key()? else {
            self.depth -= 1;
            return Ok(None);
        };
        self.next_schema = map.and_then(|map| map.field(key));
        if self.depth == 1 {
            key.clone_into(&mut self.field);
        }
        Ok(Some(key))
    }

    fn mark(&self) -> Self::Mark {
        DebeziumMark { json: self.json.mark(), next_schema: self.next_schema, depth: self.depth }
    }

    fn rewind(&mut self, mark: Self::Mark) {
        self.json.rewind(mark.json);
        self.next_schema = mark.next_schema;
        self.depth = mark.depth;
    }
}
