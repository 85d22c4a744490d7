//! One row, borrowed from the reader's buffer.

use chsink_core::reader::Shape;
use chsink_core::reader::yson::{Indexes, YsonCursor};
use serde::Deserialize;

use super::Error;
use super::value::{ValueMismatch, YsonDeserializer};

/// A record that is not a control record. It is valid YSON, and it is a map if it comes from a
/// table.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub(super) raw: &'a [u8],
    pub(super) indexes: Indexes,
}

/// One column of a row, as the input holds it.
struct RawColumn<'a> {
    /// The key, with the `=` after it.
    key: &'a [u8],
    value: &'a [u8],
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
        Ok(T::deserialize(YsonDeserializer::new(&mut YsonCursor::new(self.raw, 0)))?)
    }

    /// Reads one column, as [`Self::parse`] would. An absent column reads as `#`, which an `Option`
    /// takes as `None`. If two columns have this name, the last is read.
    pub fn get<T: Deserialize<'a>>(&self, column: &str) -> Result<T, Error> {
        let value = self.find_column(column).map(|found| found.value);
        let mut cursor = YsonCursor::new(value.unwrap_or(b"#"), 0);
        T::deserialize(YsonDeserializer::new(&mut cursor)).map_err(|mismatch| {
            let mismatch = if value.is_some() {
                mismatch
            } else {
                ValueMismatch::new("the row has no such column")
            };
            mismatch.within(column.as_bytes()).into()
        })
    }

    /// The index of the row's table among the operation's inputs. It is zero until a control record
    /// gives one.
    pub fn table_index(&self) -> u64 {
        self.indexes.table
    }

    /// The row's number in its table, if the operation has `enable_row_index` set.
    pub fn row_index(&self) -> Option<u64> {
        self.indexes.row
    }

    /// The index of the row's range among its table's ranges, if the operation has
    /// `enable_range_index` set.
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

    /// Replaces the content of `out` with a YSON map of those `columns` that the row has.
    pub(super) fn write_columns(&self, columns: &[String], out: &mut Vec<u8>) {
        out.clear();
        out.push(b'{');
        for RawColumn { key, value } in columns.iter().filter_map(|column| self.find_column(column))
        {
            out.extend_from_slice(key);
            out.extend_from_slice(value);
            out.push(b';');
        }
        out.push(b'}');
    }

    /// Finds the last column with this name. `None` if there is none, or the row is not a map.
    fn find_column(&self, column: &str) -> Option<RawColumn<'a>> {
        let mut cursor = YsonCursor::new(self.raw, 0);
        if cursor.shape() != Shape::Map {
            return None;
        }
        cursor.enter().ok()?;
        let mut found = None;
        while cursor.next_member(b'}').ok()? {
            let key_start = cursor.at;
            let key = cursor.key().ok()?.decode();
            let value_start = cursor.at;
            cursor.skip().ok()?;
            if key == column.as_bytes() {
                found = Some(RawColumn {
                    key: &self.raw[key_start..value_start],
                    value: &self.raw[value_start..cursor.at],
                });
            }
        }
        found
    }
}
