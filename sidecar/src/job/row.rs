//! One row, borrowed from the reader's buffer.

use chsink_core::reader::Shape;
use chsink_core::reader::yson::{Indexes, RawString, YsonCursor};
use serde::Deserialize;

use super::Error;
use super::value::{Mismatch, Value};

/// A record that is not a control record. It is valid YSON and, from a table, a map.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub(super) raw: &'a [u8],
    pub(super) indexes: Indexes,
}

impl<'a> Row<'a> {
    /// The row exactly as it came, without the `;` after it.
    pub fn raw(&self) -> &'a [u8] {
        self.raw
    }

    /// Reads the whole row.
    ///
    /// `&str` and `&[u8]` borrow from the buffer. A text string with escapes cannot be borrowed, so
    /// use `String` or `Cow` for input that may be text. Attributes on values are passed over.
    /// Table types read as their Rust relatives: a dict as a map, a variant as an enum, an optional
    /// of an optional as `Option<Option<T>>`, and a positional struct as a struct.
    pub fn parse<T: Deserialize<'a>>(&self) -> Result<T, Error> {
        Ok(T::deserialize(Value::new(&mut YsonCursor::new(self.raw, 0)))?)
    }

    /// Reads one column, as [`Self::parse`] would. One that is absent reads as `#`, which an
    /// `Option` takes. Of two with one name, the last is read.
    pub fn get<T: Deserialize<'a>>(&self, column: &str) -> Result<T, Error> {
        let value = self.field(column).map(|(_, value)| value);
        T::deserialize(Value::new(&mut YsonCursor::new(value.unwrap_or(b"#"), 0))).map_err(
            |mismatch| {
                let absent = || Mismatch::of("the row has no such column");
                value.map_or_else(absent, |_| mismatch).within(column.as_bytes()).into()
            },
        )
    }

    /// The place of the row's table among the operation's inputs. It is zero until one is given.
    pub fn table_index(&self) -> u64 {
        self.indexes.table
    }

    /// The row's number in its table, if the operation has `enable_row_index` set.
    pub fn row_index(&self) -> Option<u64> {
        self.indexes.row
    }

    /// The place of the row's range among its table's, if the operation has `enable_range_index` set.
    pub fn range_index(&self) -> Option<u64> {
        self.indexes.range
    }

    /// The row's tablet, if the operation has `enable_tablet_index` set.
    pub fn tablet_index(&self) -> Option<u64> {
        self.indexes.tablet
    }

    /// How many key switches came before the row.
    pub fn group_index(&self) -> u64 {
        self.indexes.group
    }

    /// Makes `out` a map of those of `columns` that the row has.
    pub(super) fn write_columns(&self, columns: &[String], out: &mut Vec<u8>) {
        out.clear();
        out.push(b'{');
        for (key, value) in columns.iter().filter_map(|column| self.field(column)) {
            [key, value, b";"].into_iter().for_each(|part| out.extend_from_slice(part));
        }
        out.push(b'}');
    }

    /// The bytes of a column's key with its `=`, and of its value.
    fn field(&self, column: &str) -> Option<(&'a [u8], &'a [u8])> {
        let (mut cursor, mut found) = (YsonCursor::new(self.raw, 0), None);
        (cursor.shape() == Shape::Map).then(|| cursor.enter().ok())??;
        while cursor.next_member(b'}').ok()? {
            let start = cursor.at;
            let (key, middle) = (cursor.key().map(RawString::decode).ok()?, cursor.at);
            cursor.skip().ok()?;
            if key == column.as_bytes() {
                found = Some((&self.raw[start..middle], &self.raw[middle..cursor.at]));
            }
        }
        found
    }
}
