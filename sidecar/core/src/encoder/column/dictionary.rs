//! Writes a LowCardinality column in Native: each distinct value once, then an index for each row.

use std::io::{self, Write};
use std::ops::Range;

use foldhash::HashMap;

use super::Column;

/// What a LowCardinality adds to its column's prefix.
pub const VERSION: u64 = 1;
/// The flags that say that the block has its own dictionary, which replaces any earlier one.
const OWN_DICTIONARY: u64 = 0b11 << 9;

/// Writes `rows` of a column of scalars, which may be Nullable.
pub fn write(column: &Column, rows: Range<usize>, out: &mut dyn Write) -> io::Result<()> {
    let (nulls, values) = match column {
        Column::Nullable { nulls, values } => (Some(nulls.as_slice()), &**values),
        _ => (None, column),
    };
    match values {
        // The server reads nothing for the items of lists that are all empty.
        _ if rows.is_empty() => Ok(()),
        Column::Text { bytes, ends, .. } => {
            write_values(|row| &bytes[ends.span(row..row + 1)], &[0], nulls, rows, out)
        }
        Column::Fixed { rule, bytes, .. } => {
            let width = rule.width();
            write_values(|row| &bytes[row * width..][..width], &vec![0; width], nulls, rows, out)
        }
        _ => Err(io::Error::other("only a scalar can be LowCardinality")),
    }
}

/// If there are `nulls`, the dictionary's first entry stands for NULL, and holds `filler`.
fn write_values<'a>(
    value_at: impl Fn(usize) -> &'a [u8],
    filler: &[u8],
    nulls: Option<&[u8]>,
    rows: Range<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let null_entries = usize::from(nulls.is_some());
    let mut entries = filler.repeat(null_entries);
    let mut known = HashMap::default();
    let number = |row: usize| {
        if nulls.is_some_and(|nulls| nulls[row] != 0) {
            return 0;
        }
        let value = value_at(row);
        let next = (null_entries + known.len()) as u32;
        *known.entry(value).or_insert_with(|| {
            entries.extend_from_slice(value);
            next
        })
    };
    let numbers: Vec<u32> = rows.clone().map(number).collect();
    let entry_count = null_entries + known.len();
    let (width_code, numbers) = match entry_count {
        ..=0x100 => (0, narrowed::<1>(&numbers)),
        0x101..=0x1_0000 => (1, narrowed::<2>(&numbers)),
        _ => (2, narrowed::<4>(&numbers)),
    };
    let head = [OWN_DICTIONARY | width_code, entry_count as u64].map(u64::to_le_bytes);
    let count = (rows.len() as u64).to_le_bytes();
    for part in [head.as_flattened(), &entries, &count, &numbers] {
        out.write_all(part)?;
    }
    Ok(())
}

/// The low `WIDTH` bytes of each number.
fn narrowed<const WIDTH: usize>(numbers: &[u32]) -> Vec<u8> {
    let low = |number: &u32| std::array::from_fn(|byte| number.to_le_bytes()[byte]);
    numbers.iter().map(low).collect::<Vec<[u8; WIDTH]>>().into_flattened()
}
