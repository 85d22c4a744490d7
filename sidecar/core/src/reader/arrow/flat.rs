//! Copies rows into an array of the [flat layout](super::types::flat). This is how a dictionary
//! grows, and how rows are cut out of a record batch.
//!
//! Callers weigh the rows first, which keeps the offsets within 32 bits.

use std::ops::Range;
use std::rc::Rc;

use super::array::Array;
use super::types::{ArrayLayout, ArrowType};

impl Array<'_> {
    /// An array without rows. Its type must be flat.
    pub fn empty(flat: &Rc<ArrowType>) -> Self {
        let mut array = Self::without_buffers(flat, 0);
        array.members =
            flat.members.iter().map(|member| Self::empty(&member.value_type).into()).collect();
        if let ArrayLayout::Bytes(_) | ArrayLayout::List(_) = flat.layout {
            array.push_offset(0);
        }
        array
    }

    /// Appends `rows` of `from`. This array's type must be the flat form of the type of `from`.
    pub fn extend(&mut self, from: &Array, rows: Range<usize>) {
        if rows.is_empty() {
            return;
        }
        self.not_default.copy(self.len, &from.not_default, rows.clone());
        match (&from.value_type.layout, &self.value_type.layout) {
            (ArrayLayout::Runs, _) => {
                for (run, count) in from.runs(rows) {
                    for _ in 0..count {
                        self.extend(&from.members[1], run..run + 1);
                    }
                }
            }
            (
                ArrayLayout::Dictionary { .. } | ArrayLayout::Views | ArrayLayout::ListViews(_),
                _,
            )
            | (ArrayLayout::Union { .. }, _)
            | (ArrayLayout::Fixed(_), ArrayLayout::Bytes(_)) => {
                for row in rows {
                    self.push(from, row);
                }
            }
            _ => self.copy_adjacent(from, rows),
        }
    }

    /// Appends `rows` all at once, for layouts whose rows lie side by side.
    fn copy_adjacent(&mut self, from: &Array, rows: Range<usize>) {
        let span = from.span(rows.clone());
        self.valid.copy(self.len, &from.valid, rows.clone());
        match self.value_type.layout {
            ArrayLayout::Fixed(width) => {
                self.data
                    .edit(|data| data.extend(&from.data[span.start * width..span.end * width]));
            }
            ArrayLayout::Bits => self.data.edit(|data| {
                data.resize((self.len + rows.len()).div_ceil(8), 0);
                for (to, row) in (self.len..).zip(rows.clone()) {
                    data[to / 8] |= (from.data[row / 8] >> (row % 8) & 1) << (to % 8);
                }
            }),
            ArrayLayout::Bytes(_) | ArrayLayout::List(_) => {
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

    /// Appends one row, for layouts that must be converted row by row.
    fn push(&mut self, from: &Array, row: usize) {
        match from.value_type.layout {
            _ if !from.valid.get(row) => return self.push_null(),
            ArrayLayout::Dictionary { .. } => {
                let key = from.key(row);
                return self.extend(&from.members[0], key..key + 1);
            }
            ArrayLayout::Union { .. } => {
                let (member, at) = from.union_choice(row).unwrap_or_default();
                let chosen = self.begin_union_row(from.data[row], member);
                chosen.extend(&from.members[member], at..at + 1);
            }
            ArrayLayout::ListViews(_) => {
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
        let value_type = Rc::clone(&self.value_type);
        match &value_type.layout {
            ArrayLayout::Bits => self.data.edit(|data| data.resize(self.len / 8 + 1, 0)),
            ArrayLayout::Fixed(width) => self.data.edit(|data| data.resize(data.len() + width, 0)),
            ArrayLayout::Bytes(_) | ArrayLayout::List(_) => {
                self.push_offset(self.index.offset(4, self.len))
            }
            ArrayLayout::Union { members, .. } => {
                // A union has no nulls of its own, so its first member takes the null.
                let id = members.iter().position(|member| *member == Some(0)).unwrap_or(0);
                self.begin_union_row(id as u8, 0).push_null();
            }
            _ => {
                for member in &mut self.members {
                    Rc::make_mut(member).push_null();
                }
            }
        }
        self.valid.unset(self.len);
        self.len += 1;
    }

    /// Begins a union's next row, and returns the member that takes its value.
    fn begin_union_row(&mut self, id: u8, member: usize) -> &mut Self {
        self.data.edit(|ids| ids.push(id));
        self.push_offset(self.members[member].len);
        Rc::make_mut(&mut self.members[member])
    }

    fn push_offset(&mut self, offset: usize) {
        self.index.edit(|index| index.extend((offset as u32).to_le_bytes()));
    }
}
