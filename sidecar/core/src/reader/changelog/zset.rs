//! ZSet records: `{operation, weight, emit_timestamp, event}`, or a flat row with `__weight`.

use super::{Change, ChangeOperation, field, timestamp, whole_number};
use crate::cause::{Cause, excerpt};
use crate::reader::{Malformed, Scalar, Shape, Source, Ticks, Want, json_text};

/// The field that makes a row flat.
pub const FLAT_WEIGHT: &str = "__weight";

/// A field's value, which is an error only if the record turns out to need it.
type Found<T> = Option<Result<T, Cause>>;

#[derive(Default)]
pub struct Envelope {
    operation: Found<ChangeOperation>,
    weight: Found<i128>,
    emitted: Found<Ticks>,
    has_event: bool,
}

impl Envelope {
    /// Takes the record that `source` is at. `event` takes the map that holds the row; where it is
    /// called again, it must forget what it read before.
    pub fn read<S: Source>(
        source: &mut S,
        mut event: impl FnMut(&mut S) -> Result<(), Malformed>,
    ) -> Result<Self, Malformed> {
        if source.shape() != Shape::Map {
            return Err(Malformed::NotAnObject);
        }
        let (start, mut envelope, mut flat) = (source.mark(), Self::default(), None);
        source.enter()?;
        while let Some(key) = source.next_key()? {
            match key {
                b"operation" => envelope.operation = operation(field(source, Want::Other)?),
                b"weight" => envelope.weight = weight(field(source, Want::Integer)?),
                b"emit_timestamp" => envelope.emitted = emitted(field(source, Want::DateTime)?),
                b"event" => {
                    envelope.has_event = source.shape() == Shape::Map;
                    if envelope.has_event { event(source)? } else { source.skip()? }
                }
                _ if key == FLAT_WEIGHT.as_bytes() => flat = weight(field(source, Want::Integer)?),
                _ => source.skip()?,
            }
        }
        if flat.is_none() {
            return Ok(envelope);
        }
        source.rewind(start);
        event(source)?;
        Ok(Self { weight: flat, has_event: true, ..Self::default() })
    }

    /// `None` for a weight of zero.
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

fn operation(value: Scalar) -> Found<ChangeOperation> {
    let named = |operation: &ChangeOperation| matches!(value, Scalar::Text(name) if name.eq_ignore_ascii_case(operation.name().as_bytes()));
    let otherwise = "is no operation; use insert, delete, update_before or update_after";
    found(value, ChangeOperation::ALL.into_iter().find(named), otherwise)
}

fn weight(value: Scalar) -> Found<i128> {
    found(value, whole_number(value), "is no weight; give a whole number of at most 128 bits")
}

fn emitted(value: Scalar) -> Found<Ticks> {
    let otherwise = "is no emit_timestamp; give milliseconds since 1970, up to the year 2200";
    found(value, timestamp(value), otherwise)
}

fn found<T>(value: Scalar, read: Option<T>, otherwise: &str) -> Found<T> {
    let unfit = || {
        let mut text = Vec::new();
        json_text::write_scalar(value, &mut text);
        Cause { value: Some(excerpt(&text)), ..Cause::new(otherwise) }
    };
    (!matches!(value, Scalar::Null | Scalar::Text([]))).then(|| read.ok_or_else(unfit))
}
