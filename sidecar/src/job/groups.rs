//! The groups of a reduce.

use std::io::Read;

use super::{Error, Reader, Row};

/// The groups that are left, from [`Reader::groups`] or [`Reader::groups_by`].
pub struct Groups<'r, R> {
    reader: &'r mut Reader<R>,
    columns: Vec<String>,
    /// The current group's key as a YSON map. The row that it came from leaves the buffer.
    key: Vec<u8>,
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

    /// The next group, or `None` at the end of the input. Rows of the last one that were not read
    /// are passed over.
    pub fn next_group(&mut self) -> Result<Option<Group<'_, R>>, Error> {
        while self.in_group {
            self.in_group = self.reader.next_row_of_group()?.is_some();
        }
        self.reader.pass_key_switches()?;
        let Some(first) = self.reader.peek()?.and_then(|found| self.reader.row(found)) else {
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
