//! Reads a run of records a column at a time, for formats that already keep records in columns.
//!
//! This is only a fast path. If any record of a run needs more than plain filling, the run is
//! undone and read row by row, so only the row reader decides what rejects a row.

use super::Block;
use super::reading::{BlockInput, ReadLimits, RecordFilter};
use super::row::RowReader;
use crate::encoder::column::Column;
use crate::encoder::plan::Plan;
use crate::encoder::plan::fields::{FieldUse, TOP_LEVEL};
use crate::encoder::plan::matcher::FieldCursor;
use crate::encoder::plan::unknown::UnknownPolicy;
use crate::growth;
use crate::reader::{Numbers, Records, Scalar, Ticks};

/// The bounds on the number of records in a run.
const MIN_RUN: usize = 16;
const MAX_RUN: usize = 1 << 13;
/// Keeps a run and its columns within the processor's cache.
const MAX_RUN_BYTES: usize = 1 << 20;

/// Decides when to try a run, and how long. Runs grow while they succeed, and the pauses between
/// them grow while they fail, so little work is ever undone.
pub struct RunReader {
    /// How many records the next run tries to take.
    length: usize,
    /// The most records whose rows fit between two measurings of the block.
    max_length: usize,
    /// What `pause` becomes after the next failure.
    next_pause: usize,
    /// How many records to leave to the row reader before the next try.
    pause: usize,
}

/// Where a run would start, and what bounds it.
pub struct RunRequest<'a> {
    /// The number of the record that has begun.
    pub first: u32,
    pub wanted: &'a dyn RecordFilter,
    pub input: &'a BlockInput<'a>,
    pub limits: &'a ReadLimits,
}

impl RunReader {
    /// The rows of a run take about `max_bytes` at most, beside their lists and texts.
    pub fn new(plan: &Plan, max_bytes: usize) -> Self {
        let Plan { meta, nests, collector, changes, flag, .. } = plan;
        let fields_suffice = meta.is_empty() && nests.is_empty() && collector.is_none();
        // A plan that has to see each row whole never uses runs.
        let pause =
            if fields_suffice && changes.is_none() && flag.is_none() { 0 } else { usize::MAX };
        let max_length = MAX_RUN.min(max_bytes / plan.row_bytes.max(1));
        Self { length: MIN_RUN, max_length, next_pause: MIN_RUN, pause }
    }

    /// Takes a run that starts with the record that has begun. Returns how many records it took,
    /// which is 0 if that record is left to the row reader.
    #[inline(always)]
    pub fn take<R: Records>(
        &mut self,
        block: &mut Block,
        rows: &mut RowReader,
        records: &mut R,
        RunRequest { first, wanted, input, limits }: RunRequest,
    ) -> u32 {
        if !R::IN_COLUMNS || self.pause > 0 {
            self.pause = self.pause.saturating_sub(1);
            return 0;
        }
        let max_records = wanted.run(first, self.length.min(self.max_length));
        if max_records < MIN_RUN {
            return 0;
        }
        let count = records.run(max_records, limits.record_bytes.min(MAX_RUN_BYTES));
        let row = block.rows();
        let start = records.mark();
        if count < MIN_RUN || fill_run(block, rows, records, count, input).is_none() {
            for slot in &mut block.slots {
                slot.undo(row);
            }
            records.rewind(start);
            let next_pause = MAX_RUN.min(2 * self.next_pause);
            *self = Self { length: MIN_RUN, next_pause, pause: self.next_pause, ..*self };
            return 0;
        }
        *self = Self { length: 4 * count, next_pause: MIN_RUN, pause: 0, ..*self };
        records.end_run(count);
        block.records.extend(first..first + count as u32);
        count as u32
    }
}

/// Adds `count` records to the block's columns. After `None`, the caller must undo them.
fn fill_run(
    block: &mut Block,
    RowReader { plan, fields, .. }: &mut RowReader,
    records: &mut impl Records,
    count: usize,
    input: &BlockInput,
) -> Option<()> {
    let rows = block.rows()..block.rows() + count;
    let mut cursor = FieldCursor::new(TOP_LEVEL);
    let mut unknown = Vec::new();
    let mut filled = vec![false; block.slots.len()];
    let mut in_every_row = Vec::new();
    records.enter().ok()?;
    while let Some(purpose) = fields.next(&plan.paths, &mut cursor, records).ok()? {
        let column = match purpose {
            FieldUse::Column(column) if !std::mem::replace(&mut filled[column], true) => column,
            FieldUse::Ignored => continue,
            FieldUse::Unknown if matches!(plan.unknown, UnknownPolicy::Count) => {
                unknown.push(cursor);
                continue;
            }
            _ => return None,
        };
        let slot = &mut block.slots[column];
        let field = records.mark();
        let mut supplied = 0;
        slot.pad(rows.start);
        if records.numbers(count).is_some_and(|numbers| copy_numbers(&mut slot.column, numbers)) {
            slot.rows = rows.end;
            supplied = count;
        } else {
            for (offset, row) in rows.clone().enumerate() {
                records.visit(field, offset);
                slot.pad(row);
                let present = usize::from(slot.column.read(records).ok()?);
                slot.rows += present;
                supplied += present;
            }
        }
        if slot.column.has_extra_fields() {
            return None;
        }
        if supplied == count {
            in_every_row.push(column);
        }
    }
    // Every row must fill some column, and all the required ones.
    if in_every_row.is_empty() || !plan.required.iter().all(|column| in_every_row.contains(column))
    {
        return None;
    }
    growth::check().ok()?;
    // Which rows of a column are left to a supplied value is decided row by row.
    if plan.supplied.iter().any(|(column, _)| filled[*column]) {
        return None;
    }
    let now = Scalar::Instant(Ticks::of_nanos(input.received_at));
    let times = plan.received_at.iter().map(|&column| (column, now));
    let supplied = plan.supplied.iter().map(|(column, source)| (*column, source.value(input.pod)));
    for (column, value) in times.chain(supplied).filter(|(_, value)| *value != Scalar::Null) {
        let slot = &mut block.slots[column];
        slot.pad(rows.start);
        for _ in 0..count {
            if !matches!(slot.column.push(value), Ok(true)) {
                return None;
            }
        }
        slot.rows = rows.end;
    }
    for cursor in unknown {
        for _ in 0..count {
            fields.count_unknown(cursor);
        }
    }
    Some(())
}

/// Copies numbers whose bytes are already in the column's own layout. Returns false, and copies
/// nothing, if the types differ or the column cannot hold their nulls.
fn copy_numbers(
    column: &mut Column,
    Numbers { of: source_type, bytes: values, nulls }: Numbers,
) -> bool {
    let (null_map, column) = match column {
        Column::Nullable { nulls, values } => (Some(nulls), &mut **values),
        column => (None, column),
    };
    let Column::Fixed { rule, bytes, value_type: column_type, null_values } = column else {
        return false;
    };
    if **column_type != source_type
        || null_values.hides_values
        || null_map.is_none() && !nulls.is_empty()
    {
        return false;
    }
    let width = rule.width();
    let start = bytes.len();
    bytes.extend_from_slice(values);
    if let Some(null_map) = null_map {
        null_map.extend_from_slice(&nulls);
        null_map.resize(bytes.len() / width, 0);
        match width {
            1 => zero_nulls::<1>(&nulls, &mut bytes[start..]),
            2 => zero_nulls::<2>(&nulls, &mut bytes[start..]),
            4 => zero_nulls::<4>(&nulls, &mut bytes[start..]),
            _ => zero_nulls::<8>(&nulls, &mut bytes[start..]),
        }
    }
    true
}

/// Zeroes the value of each null, where Arrow may leave any bytes.
fn zero_nulls<const WIDTH: usize>(nulls: &[u8], bytes: &mut [u8]) {
    for (value, null) in bytes.as_chunks_mut().0.iter_mut().zip(nulls) {
        *value = std::hint::select_unpredictable(*null == 0, *value, [0; WIDTH]);
    }
}
