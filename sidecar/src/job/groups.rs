//! Reads the input of a reduce as groups of rows.

use std::io::Read;

use super::{Error, Reader, Row};

/// The groups that are left, from [`Reader::groups`] or [`Reader::groups_by`].
pub struct Groups<'r, R> {
    reader: &'r mut Reader<R>,
    /// The columns that make up a group's key.
    columns: Vec<String>,
    /// The current group's key as a YSON map. It is a copy, because the row that it came from
    /// leaves the buffer while the group is read.
    key: Vec<u8>,
    /// Whether the current group may have rows left.
    in_group: bool,
}

/// The rows between two key switches. There is at least one.
pub struct Group<'g, R> {
    reader: &'g mut Reader<R>,
    key: Row<'g>,
}

impl<'r, R: Read> Groups<'r, R> {
    pub(super) fn new(reader: &'r mut Reader<R>, columns: Vec<String>) -> Self {
        Self { reader, columns, key: Vec::new(), in_group: false }
    }

    /// The next group, or `None` at the end of the input. Any unread rows of the previous group are
    /// skipped.
    pub fn next_group(&mut self) -> Result<Option<Group<'_, R>>, Error> {
        while self.in_group {
            self.in_group = self.reader.next_row_of_group()?.is_some();
        }
        self.reader.skip_key_switches()?;
        let Some(first) = self.reader.peek()?.and_then(|event| self.reader.row(event)) else {
            return Ok(None);
        };
        self.in_group = true;
        first.write_columns(&self.columns, &mut self.key);
        let key = Row { raw: &self.key, indexes: first.indexes };
        Ok(Some(Group { reader: self.reader, key }))
    }
}

impl<'g, R: Read> Group<'g, R> {
    /// The group's first row, cut down to the columns that [`Reader::groups_by`] named, in that
    /// order. It stays valid while the group's rows are read.
    pub fn key(&self) -> Row<'g> {
        self.key
    }

    /// The group's next row, from its first, or `None` after its last.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, Error> {
        self.reader.next_row_of_group()
    }
}
