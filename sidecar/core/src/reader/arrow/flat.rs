//! Copying rows into an array of the [plainest layout](super::types::flat). That is how a
//! dictionary grows, and how rows are cut from a record batch.
//!
//! Callers weigh the rows first, which keeps the offsets within 32 bits.

use std::ops::Range;
use std::rc::Rc;

use super::array::Array;
use super::types::{Layout, Type};

impl Array<'_> {
    pub fn empty(flat: &Rc<Type>) -> Self {
        let mut array = Self::bare(flat, 0);
        array.members = flat.members.iter().map(|member| Self::empty(&member.of).into()).collect();
        if let Layout::Bytes(_) | Layout::List(_) = flat.layout {
            array.push_offset(0);
        }
        array
    }

    /// Adds `rows` of an array whose flat type is this one's.
    pub fn extend(&mut self, from: &Array, rows: Range<usize>) {
        if rows.is_empty() {
            return;
        }
        self.given.copy(self.len, &from.given, rows.clone());
        match (&from.of.layout, &self.of.layout) {
            (Layout::Runs, _) => {
                for (run, count) in from.runs(rows) {
                    (0..count).for_each(|_| self.extend(&from.members[1], run..run + 1));
                }
            }
            (Layout::Dictionary { .. } | Layout::Views | Layout::ListViews(_), _)
            | (Layout::Union { .. }, _)
            | (Layout::Fixed(_), Layout::Bytes(_)) => rows.for_each(|row| self.push(from, row)),
            _ => self.copy(from, rows),
        }
    }

    /// For layouts whose rows lie side by side.
    fn copy(&mut self, from: &Array, rows: Range<usize>) {
        let span = from.span(rows.clone());
        self.valid.copy(self.len, &from.valid, rows.clone());
        match self.of.layout {
            Layout::Fixed(width) => {
                self.data
                    .edit(|data| data.extend(&from.data[span.start * width..span.end * width]));
            }
            Layout::Bits => self.data.edit(|data| {
                data.resize((self.len + rows.len()).div_ceil(8), 0);
                for (to, row) in (self.len..).zip(rows.clone()) {
                    data[to / 8] |= (from.data[row / 8] >> (row % 8) & 1) << (to % 8);
                }
            }),
            Layout::Bytes(_) | Layout::List(_) => {
                let base = self.index.offset(4, self.len);
                let end = |row| (base + from.span(row..row + 1).end - span.start) as u32;
                let ends = rows.clone().flat_map(|row| end(row).to_le_bytes());
                self.index.edit(|index| index.extend(ends));
                if self.members.is_empty() {
                    self.data.edit(|data| data.extend(&from.data[span.clone()]));
                }
            }
            _ => {}
        }
        for (member, from) in self.members.iter_mut().zip(&from.members) {
            Rc::make_mut(member).extend(from, span.clone());
        }
        self.len += rows.len();
    }

    fn push(&mut self, from: &Array, row: usize) {
        match from.of.layout {
            _ if !from.valid.get(row) => return self.push_null(),
            Layout::Dictionary { .. } => {
                let key = from.key(row);
                return self.extend(&from.members[0], key..key + 1);
            }
            Layout::Union { .. } => {
                let (member, at) = from.choice(row).unwrap_or_default();
                self.choose(from.data[row], member).extend(&from.members[member], at..at + 1);
            }
            Layout::ListViews(_) => {
                Rc::make_mut(&mut self.members[0])
                    .extend(&from.members[0], from.span(row..row + 1));
                self.push_offset(self.members[0].len);
            }
            _ => {
                self.data.edit(|data| data.extend(from.bytes(row)));
                self.push_offset(self.data.len());
            }
        }
        self.len += 1;
    }

    fn push_null(&mut self) {
        let of = Rc::clone(&self.of);
        match &of.layout {
            Layout::Bits => self.data.edit(|data| data.resize(self.len / 8 + 1, 0)),
            Layout::Fixed(width) => self.data.edit(|data| data.resize(data.len() + width, 0)),
            Layout::Bytes(_) | Layout::List(_) => self.push_offset(self.index.offset(4, self.len)),
            Layout::Union { members, .. } => {
                let id = members.iter().position(|member| *member == Some(0)).unwrap_or(0);
                self.choose(id as u8, 0).push_null();
            }
            _ => self.members.iter_mut().for_each(|member| Rc::make_mut(member).push_null()),
        }
        self.valid.unset(self.len);
        self.len += 1;
    }

    /// Begins a union's next row, and returns the member that takes its value.
    fn choose(&mut self, id: u8, member: usize) -> &mut Self {
        self.data.edit(|ids| ids.push(id));
        self.push_offset(self.members[member].len);
        Rc::make_mut(&mut self.members[member])
    }

    fn push_offset(&mut self, offset: usize) {
        self.index.edit(|index| index.extend((offset as u32).to_le_bytes()));
    }
}
