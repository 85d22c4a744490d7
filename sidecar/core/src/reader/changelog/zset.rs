//! Reads ZSet records: `{operation, weight, emit_timestamp, event}`, or a flat row with `__weight`.

use std::ops::Range;

use super::{Change, ChangeOperation, field, timestamp};
use crate::cause::{Cause, excerpt};
use crate::reader::{Malformed, Records, Scalar, Shape, Source, Ticks, Want, json_text};

/// A record with this field is flat: it is the row itself, with no envelope around it.
pub const FLAT_WEIGHT: &str = "__weight";

/// A field of the envelope: `None` if it is absent, null or empty. An error is kept and not raised,
/// since it matters only if the record turns out to need the field.
type ParsedField<T> = Option<Result<T, Cause>>;

/// What a ZSet record says about its row.
#[derive(Default)]
pub struct Envelope {
    operation: ParsedField<ChangeOperation>,
    weight: ParsedField<i128>,
    emitted: ParsedField<Ticks>,
    /// Whether the record has a row: under `event`, or as its own fields if it is flat.
    has_event: bool,
}

impl Envelope {
    /// Takes and ends the record that has begun, and returns its span too. `read_row` must take the
    /// map that holds the row. It may be called again for the same record, and must then forget what
    /// it read before.
    pub fn read_record<R: Records>(
        records: &mut R,
        read_row: impl FnMut(&mut R) -> Result<(), Malformed>,
    ) -> (Range<usize>, Result<Self, Malformed>) {
        let envelope = Self::read(records, read_row);
        let read = envelope.as_ref().map(drop).map_err(|malformed| *malformed);
        let (span, sound) = records.end(read);
        (span, sound.and(envelope))
    }

    fn read<S: Source>(
        source: &mut S,
        mut read_row: impl FnMut(&mut S) -> Result<(), Malformed>,
    ) -> Result<Self, Malformed> {
        if source.shape() != Shape::Map {
            return Err(Malformed::NotAnObject);
        }
        let start = source.mark();
        let mut envelope = Self::default();
        let mut flat_weight = None;
        source.enter()?;
        while let Some(key) = source.next_key()? {
            match key {
                b"operation" => envelope.operation = operation(field(source, Want::Other)?),
                b"weight" => envelope.weight = weight(field(source, Want::Integer)?),
                b"emit_timestamp" => envelope.emitted = emitted(field(source, Want::DateTime)?),
                b"event" => {
                    envelope.has_event = source.shape() == Shape::Map;
                    if envelope.has_event { read_row(source)? } else { source.skip()? }
                }
                _ if key == FLAT_WEIGHT.as_bytes() => {
                    flat_weight = weight(field(source, Want::Integer)?)
                }
                _ => source.skip()?,
            }
        }
        if flat_weight.is_none() {
            return Ok(envelope);
        }
        source.rewind(start);
        read_row(source)?;
        Ok(Self { weight: flat_weight, has_event: true, ..Self::default() })
    }

    /// The change that the record makes, or `None` if its weight is zero.
    pub fn change(self) -> Result<Option<Change>, Cause> {
        if !self.has_event {
            return Err(Cause::new(
                "the record is no ZSet change; put the row under `event`, or give it a `__weight`",
            ));
        }
        let (operation, weight) = match (self.operation.transpose()?, self.weight.transpose()?) {
            (None, None) => {
                return Err(Cause::new("the change needs an `operation` or a `weight`"));
            }
            (None, Some(0)) => return Ok(None),
            (None, Some(weight @ 1..)) => (ChangeOperation::Insert, weight),
            (None, Some(weight)) => (ChangeOperation::Delete, weight),
            (Some(operation), None) => (operation, operation.sign()),
            (Some(operation), Some(weight)) if weight.signum() == operation.sign() => {
                (operation, weight)
            }
            (Some(operation), Some(weight)) => {
                let name = operation.name();
                let cause = format!("is a weight whose sign disagrees with the operation {name}");
                return Err(Cause { value: Some(weight.to_string()), ..Cause::new(cause) });
            }
        };
        Ok(Some(Change { operation, weight, emitted: self.emitted.transpose()?, position: None }))
    }
}

fn operation(value: Scalar) -> ParsedField<ChangeOperation> {
    let named = |operation: &ChangeOperation| match value {
        Scalar::Text(name) => name.eq_ignore_ascii_case(operation.name().as_bytes()),
        _ => false,
    };
    let complaint = "is no operation; use insert, delete, update_before or update_after";
    parsed_field(value, ChangeOperation::ALL.into_iter().find(named), complaint)
}

fn weight(value: Scalar) -> ParsedField<i128> {
    parsed_field(
        value,
        value.whole_number(),
        "is no weight; give a whole number of at most 128 bits",
    )
}

fn emitted(value: Scalar) -> ParsedField<Ticks> {
    let complaint = "is no emit_timestamp; give milliseconds since 1970, up to the year 2200";
    parsed_field(value, timestamp(value), complaint)
}

/// `parsed` is what was made of `value`. If that is nothing, the error is `value` and `complaint`.
fn parsed_field<T>(value: Scalar, parsed: Option<T>, complaint: &str) -> ParsedField<T> {
    let unfit = || {
        let mut text = Vec::new();
        json_text::write_scalar(value, &mut text);
        Cause { value: Some(excerpt(&text)), ..Cause::new(complaint) }
    };
    let is_blank = matches!(value, Scalar::Null | Scalar::Text([]));
    (!is_blank).then(|| parsed.ok_or_else(unfit))
}
