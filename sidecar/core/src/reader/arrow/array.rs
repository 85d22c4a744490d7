//! One array of a record batch. The decoder has checked it, so its offsets and keys are trusted
//! here.

use std::ops::Range;
use std::rc::Rc;

use super::buffer::{ArrowBuffer, Bits};
use super::types::{ArrayLayout, ArrowType, Meaning};
use crate::reader::integers::{signed, unsigned};

/// A view holds a value of up to this many bytes itself.
const MAX_INLINE_BYTES: usize = 12;

#[derive(Clone)]
pub struct Array<'a> {
    pub value_type: Rc<ArrowType>,
    pub len: usize,
    /// A row's bit is unset if the row is null.
    pub valid: Bits<'a>,
    /// A row's bit is unset if the row is a null that asks for the column's DEFAULT.
    pub not_default: Bits<'a>,
    /// Offsets, views or dictionary keys.
    pub index: ArrowBuffer<'a>,
    /// Values, the sizes of list views, or a union's type ids.
    pub data: ArrowBuffer<'a>,
    /// The buffers that views point into.
    pub heaps: Vec<ArrowBuffer<'a>>,
    /// An array for each member of the type, except that a dictionary has only the array of its
    /// values.
    pub members: Vec<Rc<Array<'a>>>,
}

/// What [`Array::fitting`] found.
pub struct FittingRows {
    pub count: usize,
    pub weight: u64,
}

impl<'a> Array<'a> {
    /// An array that has no buffers or members yet.
    pub fn without_buffers(value_type: &Rc<ArrowType>, len: usize) -> Self {
        Self {
            value_type: Rc::clone(value_type),
            len,
            valid: Bits::default(),
            not_default: Bits::default(),
            index: ArrowBuffer::default(),
            data: ArrowBuffer::default(),
            heaps: Vec::new(),
            members: Vec::new(),
        }
    }

    /// Follows dictionaries, runs and unions to the array and row that hold the value of `row`.
    /// Returns `None` if the value is null.
    #[inline(always)]
    pub fn find(self: &Rc<Self>, mut row: usize) -> Option<(&Rc<Self>, usize)> {
        let mut array = self;
        while array.valid.get(row) {
            match array.value_type.meaning {
                Meaning::Null => break,
                Meaning::Indirect => (array, row) = array.target(row),
                _ => return Some((array, row)),
            }
        }
        None
    }

    /// The member, and the row in that member, that `row` points to. The array must be a
    /// dictionary, runs or a union, and `row` must not be null.
    #[inline]
    pub fn target(&self, row: usize) -> (&Rc<Self>, usize) {
        match self.value_type.layout {
            ArrayLayout::Dictionary { .. } => (&self.members[0], self.key(row)),
            ArrayLayout::Runs => (&self.members[1], self.run(row)),
            _ => {
                let (member, row) = self.union_choice(row).unwrap_or_default();
                (&self.members[member], row)
            }
        }
    }

    /// The dictionary key of `row`.
    #[inline(always)]
    pub fn key(&self, row: usize) -> usize {
        let keys = self.value_type.member(0);
        let key = self.index.value(keys.width(), row);
        if keys.meaning == Meaning::Int { signed(key) as usize } else { unsigned(key) as usize }
    }

    /// The index of the union's member that holds `row`, and the row in that member. `None` if the
    /// row's type id is unknown, or the array is no union.
    pub fn union_choice(&self, row: usize) -> Option<(usize, usize)> {
        let ArrayLayout::Union { dense, members } = &self.value_type.layout else { return None };
        let member = (*members.get(usize::from(self.data[row]))?)?;
        Some((member.into(), if *dense { self.index.offset(4, row) } else { row }))
    }

    /// The first row after `run`.
    pub fn run_end(&self, run: usize) -> usize {
        let ends = &self.members[0];
        ends.data.offset(ends.value_type.width(), run)
    }

    /// The run that holds `row`.
    fn run(&self, row: usize) -> usize {
        let mut low = 0;
        let mut high = self.members[0].len;
        while low < high {
            let middle = low.midpoint(high);
            if self.run_end(middle) <= row {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// Each run that overlaps `rows`, with the number of those rows that it covers.
    pub fn runs(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let mut next = rows.start;
        (self.run(next)..).map_while(move |run| {
            if next >= rows.end {
                return None;
            }
            let end = self.run_end(run).min(rows.end);
            let count = end - next;
            next = end;
            Some((run, count))
        })
    }

    /// The bytes of a value that has no members.
    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &[u8] {
        match self.value_type.layout {
            ArrayLayout::Fixed(width) => self.data.value(width, row),
            ArrayLayout::Bytes(_) => &self.data[self.span(row..row + 1)],
            ArrayLayout::Views => self.view(row).unwrap_or_default(),
            _ => &[],
        }
    }

    /// The bytes that the view of `row` stands for, or `None` if it points outside its buffer.
    pub fn view(&self, row: usize) -> Option<&[u8]> {
        // A view is four 32-bit words. The first is the length, and a short value follows it. A
        // long value has its buffer's index in the third word and its offset in the fourth.
        let view = self.index.value(16, row);
        let word = |at: usize| signed(&view[at..at + 4]) as usize;
        match word(0) {
            len @ ..=MAX_INLINE_BYTES => Some(&view[4..4 + len]),
            len => self.heaps.get(word(8))?.get(word(12)..)?.get(..len),
        }
    }

    /// The range of bytes or items that `rows` cover. `rows` must not be empty, and for list views
    /// it must be exactly one row.
    #[inline(always)]
    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        match self.value_type.layout {
            ArrayLayout::Bytes(width) | ArrayLayout::List(width) => {
                self.index.offset(width, rows.start)..self.index.offset(width, rows.end)
            }
            ArrayLayout::ListViews(width) => {
                let start = self.index.offset(width, rows.start);
                start..start.saturating_add(self.data.offset(width, rows.start))
            }
            ArrayLayout::FixedList { items } => rows.start * items..rows.end * items,
            _ => rows,
        }
    }

    /// Counts rows from `first`, up to `wanted`, that together weigh no more than `limit`. The
    /// search doubles its steps, so it may stop at half of the rows that would fit.
    pub fn fitting(&self, first: usize, wanted: usize, limit: u64) -> FittingRows {
        let mut count = 0;
        let mut weight = 0;
        while count < wanted {
            let step = count.clamp(1, wanted - count);
            let step_weight = self.weigh(first + count..first + count + step, limit - weight);
            if step_weight > limit - weight {
                break;
            }
            count += step;
            weight += step_weight;
        }
        FittingRows { count, weight }
    }

    /// The weight of `rows`: about the bytes that they take in the flat layout, and at least one
    /// for each value. Counting stops soon after `limit`, which therefore bounds its time too.
    pub fn weigh(&self, rows: Range<usize>, limit: u64) -> u64 {
        if rows.is_empty() {
            return 0;
        }
        let own_weight = self.value_type.weight.saturating_mul(rows.len() as u64);
        let valid = rows.clone().filter(|row| self.valid.get(*row));
        match self.value_type.layout {
            ArrayLayout::Null | ArrayLayout::Bits | ArrayLayout::Fixed(_) => own_weight,
            ArrayLayout::Bytes(_) => own_weight + self.span(rows).len() as u64,
            ArrayLayout::Views => {
                add_weights(own_weight, limit, valid, |row, _| self.bytes(row).len() as u64)
            }
            ArrayLayout::List(_) | ArrayLayout::FixedList { .. } => {
                add_weights(own_weight, limit, &self.members, |items, remaining| {
                    items.weigh(self.span(rows.clone()), remaining)
                })
            }
            ArrayLayout::ListViews(_) => add_weights(own_weight, limit, valid, |row, remaining| {
                self.members[0].weigh(self.span(row..row + 1), remaining)
            }),
            ArrayLayout::Struct => {
                add_weights(own_weight, limit, &self.members, |member, remaining| {
                    member.weigh(rows.clone(), remaining)
                })
            }
            ArrayLayout::Runs => {
                add_weights(own_weight, limit, self.runs(rows), |(run, count), remaining| {
                    self.members[1].weigh(run..run + 1, remaining).saturating_mul(count as u64)
                })
            }
            ArrayLayout::Union { .. } | ArrayLayout::Dictionary { .. } => {
                add_weights(own_weight, limit, rows, |row, remaining| {
                    if self.valid.get(row) {
                        let (member, row) = self.target(row);
                        member.weigh(row..row + 1, remaining)
                    } else {
                        self.value_type.null_weight
                    }
                })
            }
        }
    }
}

/// Adds the weight of each part to `sum`, until that passes `limit`. `weigh` is given the weight
/// that remains.
fn add_weights<T>(
    mut sum: u64,
    limit: u64,
    parts: impl IntoIterator<Item = T>,
    weigh: impl Fn(T, u64) -> u64,
) -> u64 {
    for part in parts {
        if sum > limit {
            break;
        }
        sum = sum.saturating_add(weigh(part, limit - sum));
    }
    sum
}
