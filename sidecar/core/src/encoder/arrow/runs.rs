//! Records that lie in columns already, taken a column at a time.
//!
//! It is only a shortcut. If anything about a run of records is unusual, the run is undone and read
//! row by row, so what rejects a row is decided in one place.

use crate::encoder::column::Column;
use crate::encoder::fields::{Cursor, TOP, Use};
use crate::encoder::reading::Wanted;
use crate::encoder::row::RowReader;
use crate::encoder::{Block, BlockInput, Plan, ReadLimits};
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
        if slot.column.has_strays() {
            return None;
        }
        full.extend((supplied == count).then_some(column));
    }
    if full.is_empty() || !plan.required.iter().all(|column| full.contains(column)) {
        return None;
    }
    crate::encoder::padding::check().ok()?;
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::types::{Int8Type, Int32Type};
    use arrow_array::*;
    use arrow_ipc::writer::StreamWriter;

    use super::*;
    use crate::encoder::fields::Fields;
    use crate::encoder::{InsertWriter, RowDefaults};
    use crate::reader::{Format, Layout, arrow};
    use crate::schema::TableSchema;

    const ARROW: Format = Format::Arrow(arrow::Options::Ipc);

    fn plan(table: &str) -> Arc<Plan> {
        let columns = [
            ("id", "UInt32"),
            ("ratio", "Nullable(Float64)"),
            ("gaps", "Int64"),
            ("narrow", "UInt8"),
            ("name", "String"),
            ("list", "Array(Int16)"),
            ("at", "DateTime"),
        ];
        let table = serde_saphyr::from_str(&format!("{{name: t, {table}}}")).unwrap();
        Arc::new(Plan::compile(&table, &TableSchema::of(&columns)).unwrap())
    }

    /// Three batches, in which about one `narrow` in `rarely` does not fit.
    fn body(rarely: u32) -> Vec<u8> {
        let random = std::cell::RefCell::new(fastrand::Rng::with_seed(5));
        let some = |_| Some(random.borrow_mut().i8(..)).filter(|number| number % 7 != 0);
        let unfit = |row| if random.borrow_mut().u32(..rarely) == 0 { -1 } else { row % 256 };
        let rows = || 0..400;
        let nulls = rows().map(|row| some(row).is_some()).collect();
        let ratios = Float64Array::new(rows().map(f64::from).collect(), Some(nulls));
        let names = rows().map(|row| some(row).map(|n| ["a", "", "c"][n as usize % 3]));
        let lists = rows().map(|row| some(row).map(|n| vec![Some(n.into()); n as usize % 3]));
        let columns: [(_, ArrayRef); 7] = [
            ("id", Arc::new(UInt32Array::from_iter_values(0..400))),
            ("ratio", Arc::new(ratios)),
            ("gaps", Arc::new(Int64Array::from_iter(rows().map(|row| some(row).map(i64::from))))),
            ("extra", Arc::new(NullArray::new(400))),
            ("NAME", Arc::new(DictionaryArray::<Int8Type>::from_iter(names))),
            ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
            ("narrow", Arc::new(Int32Array::from_iter_values(rows().map(unfit)))),
        ];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
        (0..3).for_each(|_| stream.write(&batch).unwrap());
        stream.into_inner().unwrap()
    }

    fn input<'a>(body: &'a [u8], format: &'a Format, first_record: u32) -> BlockInput<'a> {
        let first_line = u64::from(first_record) + 1;
        BlockInput {
            body,
            format,
            received_at: 1 << 60,
            first_record,
            first_line,
            first_version: None,
        }
    }

    fn stored(mut block: Block) -> (Vec<u8>, Vec<Vec<bool>>, Vec<u32>) {
        let (mut bytes, rows) = (Vec::new(), 0..block.rows());
        block.finish();
        InsertWriter::new(&block, rows.clone(), RowDefaults::Typed).write(&mut bytes).unwrap();
        let absent = block.slots.iter().map(|slot| rows.clone().map(|row| slot.is_absent(row)));
        (bytes, absent.map(Vec::from_iter).collect(), block.records)
    }

    #[test]
    fn runs_give_what_single_rows_do() {
        for (table, rarely) in [
            ("columns: [{name: at, from: $received_at}]", u32::MAX),
            ("columns: [{name: id, required: true}]", 100),
            ("columns: [{name: gaps, required: true}]", u32::MAX),
            ("columns: [{name: gaps, from: id}]", 100),
            ("unknownFields: Reject", u32::MAX),
        ] {
            let (plan, body, wanted) = (plan(table), body(rarely), |record| record % 500 > 3);
            let (mut at_once, mut singly) = (Block::new(plan.clone()), Block::new(plan));
            let found = at_once.read(input(&body, &ARROW, 0), ReadLimits::NONE, wanted).unwrap();
            let (mut rejected, mut extra) = (Vec::new(), 0);
            let cut = ARROW.cut(&body, &wanted, &mut |cut| {
                let input = input(&cut.body, &cut.format, cut.index);
                let found = singly.read(input, ReadLimits::NONE, |_| true).unwrap();
                rejected.extend(found.rejected);
                extra += found.unknown.iter().filter(|(name, _)| name == "extra").count() as u64;
                Ok(())
            });
            cut.unwrap();
            assert_eq!((found.records, found.rejected), (1200, rejected), "{table}");
            assert!(found.unknown.contains(&("extra".into(), extra)), "{table}");
            assert!(stored(at_once) == stored(singly), "{table}");
        }
    }

    #[test]
    fn usual_records_are_taken_in_growing_runs() {
        let (plan, body) = (plan(""), body(u32::MAX));
        let (mut block, mut fields) = (Block::new(plan.clone()), Fields::new(&plan.paths));
        let (mut rows, mut runs) = (RowReader::new(&plan, &mut fields), Runs::new(&plan));
        let (mut records, mut taken) = (arrow::Options::Ipc.open(&body), Vec::new());
        while records.begin() {
            let within = (&input(&body, &ARROW, 0), &ReadLimits::NONE);
            taken.push(runs.take(&mut block, &mut rows, &mut records, (0, &|_| true), within));
        }
        assert_eq!(taken, [16, 64, 256, 64, 256, 144, 400]);
    }
}
