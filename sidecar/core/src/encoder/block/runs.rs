//! Records that lie in columns already, taken a column at a time.
//!
//! It is only a shortcut. If anything about a run of records is unusual, the run is undone and read
//! row by row, so what rejects a row is decided in one place.

use super::Block;
use super::reading::{BlockInput, ReadLimits, Wanted};
use super::row::RowReader;
use crate::encoder::column::{Column, padding};
use crate::encoder::plan::Plan;
use crate::encoder::plan::fields::{Cursor, TOP, Use};
use crate::reader::{Numbers, Records, Scalar, Ticks};

const FEWEST: usize = 16;
const MOST: usize = 1 << 13;
/// A run and its columns stay in the processor's cache.
const MOST_BYTES: usize = 1 << 20;

/// Runs grow while they succeed and pauses while they fail, so that little work is ever undone.
pub struct Runs {
    length: usize,
    next_pause: usize,
    pause: usize,
}

impl Runs {
    pub fn new(plan: &Plan) -> Self {
        let Plan { meta, nests, collector, changes, flag, .. } = plan;
        let apart = meta.is_empty() && nests.is_empty() && collector.is_none();
        let pause = if apart && changes.is_none() && flag.is_none() { 0 } else { usize::MAX };
        Self { length: FEWEST, next_pause: FEWEST, pause }
    }

    /// Takes some records, from the one that has begun, whose number is `first`. Returns how many.
    #[inline(always)]
    pub fn take<R: Records>(
        &mut self,
        block: &mut Block,
        rows: &mut RowReader,
        records: &mut R,
        (first, wanted): (u32, &dyn Wanted),
        (input, limits): (&BlockInput, &ReadLimits),
    ) -> u32 {
        if !R::IN_COLUMNS || self.pause > 0 {
            self.pause = self.pause.saturating_sub(1);
            return 0;
        }
        let most = wanted.run(first, self.length);
        if most < FEWEST {
            return 0;
        }
        let count = records.run(most, limits.record_bytes.min(MOST_BYTES));
        let (row, start) = (block.rows(), records.mark());
        if count < FEWEST || fill(block, rows, records, count, input.received_at).is_none() {
            block.slots.iter_mut().for_each(|slot| slot.undo(row));
            records.rewind(start);
            let next_pause = MOST.min(2 * self.next_pause);
            *self = Self { length: FEWEST, next_pause, pause: self.next_pause };
            return 0;
        }
        *self = Self { length: MOST.min(4 * count), next_pause: FEWEST, pause: 0 };
        records.end_run(count);
        block.records.extend(first..first + count as u32);
        count as u32
    }
}

fn fill(
    block: &mut Block,
    RowReader { plan, fields, .. }: &mut RowReader,
    records: &mut impl Records,
    count: usize,
    received_at: i64,
) -> Option<()> {
    let rows = block.rows()..block.rows() + count;
    let (mut cursor, mut unknown) = (Cursor::new(TOP), Vec::new());
    // The columns that a field has filled, and those of them that every row supplies.
    let (mut filled, mut full) = (vec![false; block.slots.len()], Vec::new());
    records.enter().ok()?;
    while let Some(purpose) = fields.next(&plan.paths, &mut cursor, records).ok()? {
        let column = match purpose {
            Use::Column(column) if !std::mem::replace(&mut filled[column], true) => column,
            Use::Unknown if !plan.rejects_unknown => {
                unknown.push(cursor);
                continue;
            }
            _ => return None,
        };
        let (slot, field, mut supplied) = (&mut block.slots[column], records.mark(), 0);
        slot.pad(rows.start);
        if records.numbers(count).is_some_and(|numbers| copy(&mut slot.column, numbers)) {
            (slot.rows, supplied) = (rows.end, count);
        } else {
            for (offset, row) in rows.clone().enumerate() {
                records.visit(field, offset);
                slot.pad(row);
                let present = usize::from(slot.column.read(records).ok()?);
                (slot.rows, supplied) = (slot.rows + present, supplied + present);
            }
        }
        if slot.column.has_extra_fields() {
            return None;
        }
        full.extend((supplied == count).then_some(column));
    }
    if full.is_empty() || !plan.required.iter().all(|column| full.contains(column)) {
        return None;
    }
    padding::check().ok()?;
    for &column in &plan.received_at {
        let (slot, now) = (&mut block.slots[column], Scalar::Instant(Ticks::of_nanos(received_at)));
        slot.pad(rows.start);
        (0..count).all(|_| matches!(slot.column.push(now), Ok(true))).then_some(())?;
        slot.rows = rows.end;
    }
    for cursor in unknown {
        (0..count).for_each(|_| fields.count_unknown(cursor));
    }
    Some(())
}

/// Copies numbers whose bytes are the column's own.
fn copy(column: &mut Column, Numbers { of, bytes: values, nulls }: Numbers) -> bool {
    let (marks, column) = match column {
        Column::Nullable { nulls, values } => (Some(nulls), &mut **values),
        column => (None, column),
    };
    let Column::Fixed { rule, bytes, of: own } = column else { return false };
    if **own != of || marks.is_none() && !nulls.is_empty() {
        return false;
    }
    let (width, start) = (rule.width(), bytes.len());
    bytes.extend_from_slice(values);
    if let Some(marks) = marks {
        marks.extend_from_slice(&nulls);
        marks.resize(bytes.len() / width, 0);
        match width {
            1 => blank::<1>(&nulls, &mut bytes[start..]),
            2 => blank::<2>(&nulls, &mut bytes[start..]),
            4 => blank::<4>(&nulls, &mut bytes[start..]),
            _ => blank::<8>(&nulls, &mut bytes[start..]),
        }
    }
    true
}

/// Arrow leaves any bytes under a null.
fn blank<const WIDTH: usize>(nulls: &[u8], bytes: &mut [u8]) {
    for (value, null) in bytes.as_chunks_mut().0.iter_mut().zip(nulls) {
        *value = std::hint::select_unpredictable(*null == 0, *value, [0; WIDTH]);
    }
}
