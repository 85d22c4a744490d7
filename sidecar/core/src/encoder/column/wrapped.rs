//! Reads the scalars that MongoDB's extended JSON wraps in an object, such as `{"$date": 0}`.

use super::Column;
use super::fill::FillError;
use crate::cause::excerpt;
use crate::encoder::values::{Unfit, whole};
use crate::reader::{Scalar, Shape, Source, Ticks, Want};

impl Column {
    /// Takes a list or an object as a row of a column of fixed width, if it wraps a value of its kind.
    #[cold]
    pub(super) fn read_wrapped(
        &mut self,
        want: Want,
        source: &mut impl Source,
    ) -> Result<bool, FillError> {
        let rows = self.len();
        let start = source.mark();
        if let Some(present) = self.unwrap(want, false, source)? {
            return Ok(present);
        }
        self.truncate(rows);
        source.rewind(start);
        let Self::Fixed { value_type, .. } = self else { return Ok(false) };
        Err(Unfit::Kind.explain(excerpt(source.text()?), value_type).into())
    }

    /// `None` unless the next value is an object of just one wrapper.
    fn unwrap(
        &mut self,
        want: Want,
        is_in_date: bool,
        source: &mut impl Source,
    ) -> Result<Option<bool>, FillError> {
        if source.shape() != Shape::Map {
            return Ok(None);
        }
        source.enter()?;
        let is_date = match (source.next_key()?, want) {
            (Some(b"$date"), Want::Date | Want::DateTime) if !is_in_date => true,
            (Some(b"$uuid"), Want::Uuid) => false,
            (Some(b"$numberInt" | b"$numberLong" | b"$numberDouble" | b"$numberDecimal"), _) => {
                false
            }
            _ => return Ok(None),
        };
        let present = match source.shape() {
            Shape::Map if is_date => self.unwrap(want, true, source)?,
            Shape::Map | Shape::List => None,
            Shape::Null | Shape::Scalar => {
                let value = source.scalar()?;
                let millis = whole(value).ok().filter(|_| is_date || is_in_date);
                let instant = millis.map(|count| Scalar::Instant(Ticks { count, scale: 3 }));
                Some(self.push(instant.unwrap_or(value))?)
            }
        };
        Ok(if present.is_some() && source.next_key()?.is_none() { present } else { None })
    }
}
