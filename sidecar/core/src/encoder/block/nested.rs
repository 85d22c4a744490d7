//! Fills flattened Nested columns, which ClickHouse shows as parallel arrays.

use super::Slot;
use crate::cause::Cause;
use crate::encoder::column::fill::FillError;
use crate::encoder::column::{Column, UNEVEN};
use crate::encoder::plan::Plan;
use crate::growth;
use crate::reader::{Malformed, Source};
use crate::schema::ColumnKind;

/// Reads item `index` of the row that is being added to `array`. If the value does not fit, it is
/// skipped and the cause is returned.
pub fn read_item(
    array: &mut Column,
    index: usize,
    source: &mut impl Source,
) -> Result<Option<Cause>, Malformed> {
    let Column::Array { ends, items } = array else { return source.skip().map(|()| None) };
    let start = source.mark();
    let len = ends.total() + index;
    let padded = growth::take(items.item_bytes()).and_then(|()| items.pad_to(len));
    match padded.map_err(FillError::from).and_then(|()| items.read_or_default(source)) {
        Ok(_) => Ok(None),
        Err(FillError::Malformed(malformed)) => Err(malformed),
        Err(FillError::Unfit(cause)) => {
            items.truncate(len.min(items.len()));
            source.rewind(start);
            source.skip().map(|()| Some(*cause))
        }
    }
}

/// Ends the row that is being added to an array, padded to `count` items. If the padding is
/// refused, the row still ends, with fewer items.
pub fn end_row(slot: &mut Slot, count: usize) -> Result<(), Cause> {
    let Column::Array { ends, items } = &mut slot.column else { return Ok(()) };
    let end = ends.total() + count;
    let padded = items.pad_to(end);
    ends.push(if padded.is_ok() { end } else { items.len() });
    slot.rows += 1;
    padded
}

/// Checks that the arrays of `nest` which `row` supplied are of one length. Each other array is
/// padded to that length, unless it has a DEFAULT.
pub fn align(plan: &Plan, nest: &[usize], slots: &mut [Slot], row: usize) -> Result<(), Cause> {
    let len = |column: usize| match &slots[column].column {
        Column::Array { ends, .. } if slots[column].rows > row => {
            Some(ends.span(row..row + 1).len())
        }
        _ => None,
    };
    let Some(count) = nest.iter().find_map(|&column| len(column)) else { return Ok(()) };
    if let Some(&uneven) = nest.iter().find(|&&column| len(column).is_some_and(|len| len != count))
    {
        let cause = Cause::new(UNEVEN);
        return Err(cause.in_column(&plan.columns[uneven].table_column.name));
    }
    for &column in nest {
        let slot = &mut slots[column];
        if slot.rows <= row && plan.columns[column].table_column.kind == ColumnKind::Plain {
            slot.pad(row);
            end_row(slot, count)
                .map_err(|cause| cause.in_column(&plan.columns[column].table_column.name))?;
        }
    }
    Ok(())
}
