//! One array of a record batch. It was checked when it was decoded, so its indexes are trusted.

use std::ops::Range;
use std::rc::Rc;

use super::buffer::{Bits, Buffer};
use super::types::{Layout, Meaning, Type};
use crate::reader::integers::{signed, unsigned};

/// A view holds a value of up to this many bytes itself.
const INLINE: usize = 12;

#[derive(Clone)]
pub struct Array<'a> {
    pub of: Rc<Type>,
    pub len: usize,
    pub valid: Bits<'a>,
    /// Unset for a null that asks for the column's DEFAULT.
    pub given: Bits<'a>,
    /// Offsets, views or dictionary keys.
    pub index: Buffer<'a>,
    /// Values, the sizes of list views, or a union's type ids.
    pub data: Buffer<'a>,
    /// What views point into.
    pub heaps: Vec<Buffer<'a>>,
    /// One for each of the type's. A dictionary has only its values.
    pub members: Vec<Rc<Array<'a>>>,
}

impl<'a> Array<'a> {
    /// An array that has no buffers or members yet.
    pub fn bare(of: &Rc<Type>, len: usize) -> Self {
        let (valid, given, index, data, heaps, members) = Default::default();
        Self { of: Rc::clone(of), len, valid, given, index, data, heaps, members }
    }

    /// Where the value of `row` lies, past any dictionaries, runs and unions. `None` for a null.
    #[inline(always)]
    pub fn find(self: &Rc<Self>, mut row: usize) -> Option<(&Rc<Self>, usize)> {
        let mut array = self;
        while array.valid.get(row) {
            match array.of.meaning {
                Meaning::Null => break,
                Meaning::Indirect => (array, row) = array.target(row),
                _ => return Some((array, row)),
            }
        }
        None
    }

    /// The member, and its row, that a valid row of a dictionary, runs or a union stands for.
    #[inline]
    pub fn target(&self, row: usize) -> (&Rc<Self>, usize) {
        match self.of.layout {
            Layout::Dictionary { .. } => (&self.members[0], self.key(row)),
            Layout::Runs => (&self.members[1], self.run(row)),
            _ => {
                let (member, row) = self.choice(row).unwrap_or_default();
                (&self.members[member], row)
            }
        }
    }

    #[inline(always)]
    pub fn key(&self, row: usize) -> usize {
        let keys = self.of.member(0);
        let key = self.index.value(keys.width(), row);
        if keys.meaning == Meaning::Int { signed(key) as usize } else { unsigned(key) as usize }
    }

    /// A union's member for `row`, and the row there.
    pub fn choice(&self, row: usize) -> Option<(usize, usize)> {
        let Layout::Union { dense, members } = &self.of.layout else { return None };
        let member = (*members.get(usize::from(self.data[row]))?)?;
        Some((member.into(), if *dense { self.index.offset(4, row) } else { row }))
    }

    pub fn run_end(&self, run: usize) -> usize {
        let ends = &self.members[0];
        ends.data.offset(ends.of.width(), run)
    }

    fn run(&self, row: usize) -> usize {
        let (mut low, mut high) = (0, self.members[0].len);
        while low < high {
            let middle = low.midpoint(high);
            if self.run_end(middle) <= row { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// Each run within `rows`, and how many of them it covers.
    pub fn runs(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let mut next = rows.start;
        (self.run(next)..).map_while(move |run| {
            let end = (next < rows.end).then(|| self.run_end(run).min(rows.end))?;
            Some((run, end - std::mem::replace(&mut next, end)))
        })
    }

    /// The bytes of a value that has no members.
    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &[u8] {
        match self.of.layout {
            Layout::Fixed(width) => self.data.value(width, row),
            Layout::Bytes(_) => &self.data[self.span(row..row + 1)],
            Layout::Views => self.view(row).unwrap_or_default(),
            _ => &[],
        }
    }

    pub fn view(&self, row: usize) -> Option<&[u8]> {
        let view = self.index.value(16, row);
        let word = |at: usize| signed(&view[at..at + 4]) as usize;
        match word(0) {
            len @ ..=INLINE => Some(&view[4..4 + len]),
            len => self.heaps.get(word(8))?.get(word(12)..)?.get(..len),
        }
    }

    /// The bytes or items of some rows, at least one. List views give them for only one.
    #[inline(always)]
    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        match self.of.layout {
            Layout::Bytes(width) | Layout::List(width) => {
                self.index.offset(width, rows.start)..self.index.offset(width, rows.end)
            }
            Layout::ListViews(width) => {
                let start = self.index.offset(width, rows.start);
                start..start.saturating_add(self.data.offset(width, rows.start))
            }
            Layout::FixedList { items } => rows.start * items..rows.end * items,
            _ => rows,
        }
    }

    /// How many rows from `first`, up to `wanted`, weigh no more than `most`, and their weight. It
    /// doubles its steps, so it may stop at half of those that would fit.
    pub fn fitting(&self, first: usize, wanted: usize, most: u64) -> (usize, u64) {
        let (mut count, mut weight) = (0, 0);
        while count < wanted {
            let step = count.clamp(1, wanted - count);
            let more = self.weigh(first + count..first + count + step, most - weight);
            if more > most - weight {
                break;
            }
            (count, weight) = (count + step, weight + more);
        }
        (count, weight)
    }

    /// About the bytes that `rows` take in the plainest layout, and at least one for each value.
    /// It stops counting soon after `most`, so its time is bounded by that too.
    pub fn weigh(&self, rows: Range<usize>, most: u64) -> u64 {
        if rows.is_empty() {
            return 0;
        }
        let own = self.of.weight.saturating_mul(rows.len() as u64);
        let valid = rows.clone().filter(|row| self.valid.get(*row));
        match self.of.layout {
            Layout::Null | Layout::Bits | Layout::Fixed(_) => own,
            Layout::Bytes(_) => own + self.span(rows).len() as u64,
            Layout::Views => total(own, most, valid, |row, _| self.bytes(row).len() as u64),
            Layout::List(_) | Layout::FixedList { .. } => {
                total(own, most, &self.members, |items, left| {
                    items.weigh(self.span(rows.clone()), left)
                })
            }
            Layout::ListViews(_) => total(own, most, valid, |row, left| {
                self.members[0].weigh(self.span(row..row + 1), left)
            }),
            Layout::Struct => {
                total(own, most, &self.members, |member, left| member.weigh(rows.clone(), left))
            }
            Layout::Runs => total(own, most, self.runs(rows), |(run, count), left| {
                self.members[1].weigh(run..run + 1, left).saturating_mul(count as u64)
            }),
            Layout::Union { .. } | Layout::Dictionary { .. } => {
                total(own, most, rows, |row, left| match self.valid.get(row) {
                    true => {
                        let (member, row) = self.target(row);
                        member.weigh(row..row + 1, left)
                    }
                    false => self.of.null_weight,
                })
            }
        }
    }
}

fn total<T>(
    mut sum: u64,
    most: u64,
    parts: impl IntoIterator<Item = T>,
    weigh: impl Fn(T, u64) -> u64,
) -> u64 {
    for part in parts {
        if sum > most {
            break;
        }
        sum = sum.saturating_add(weigh(part, most - sum));
    }
    sum
}
