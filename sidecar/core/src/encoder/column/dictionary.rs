//! Writes a LowCardinality column in Native: each distinct value once, then an index for each row.

use std::io::{self, Write};
use std::ops::Range;

use foldhash::HashMap;

use super::Column;
use crate::reader::ShortKey;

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
            write_values(bytes, |row| ends.span(row..row + 1), &[0], nulls, rows, out)
        }
        Column::Fixed { rule, bytes, .. } => {
            let width = rule.width();
            write_values(
                bytes,
                |row| row * width..(row + 1) * width,
                &vec![0; width],
                nulls,
                rows,
                out,
            )
        }
        _ => Err(io::Error::other("only a scalar can be LowCardinality")),
    }
}

/// If there are `nulls`, the dictionary's first entry stands for NULL, and holds `filler`.
fn write_values(
    bytes: &[u8],
    span_of: impl Fn(usize) -> Range<usize>,
    filler: &[u8],
    nulls: Option<&[u8]>,
    rows: Range<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let null_entries = usize::from(nulls.is_some());
    let mut entries = filler.repeat(null_entries);
    let mut known = HashMap::default();
    // Short values are mostly found here, with no call to hash or compare them.
    let mut recent: [Option<(u128, u32)>; 256] = [None; 256];
    let number = |row: usize| {
        if nulls.is_some_and(|nulls| nulls[row] != 0) {
            return 0;
        }
        let span = span_of(row);
        let short = short_value(&bytes[span.start..], span.len());
        let bucket = short.map(|it| &mut recent[bucket_of(it)]);
        if let Some(&mut Some((value, number))) = bucket
            && Some(value) == short
        {
            return number;
        }
        let value = &bytes[span];
        let next = (null_entries + known.len()) as u32;
        let number = *known.entry(value).or_insert_with(|| {
            entries.extend_from_slice(value);
            next
        });
        if let Some(bucket) = bucket {
            *bucket = short.map(|it| (it, number));
        }
        number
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

/// The first `len` of `bytes` as a number, if they fit one. Values of one column differ in those numbers too,
/// since they are equally long or begin with their length.
#[inline(always)]
fn short_value(bytes: &[u8], len: usize) -> Option<u128> {
    Some(u128::from_le_bytes(*bytes.first_chunk()?) & ShortKey::mask(len)?)
}

#[inline(always)]
fn bucket_of(value: u128) -> usize {
    ((value as u64 ^ (value >> 61) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize
}

/// The low `WIDTH` bytes of each number.
fn narrowed<const WIDTH: usize>(numbers: &[u32]) -> Vec<u8> {
    let low = |number: &u32| std::array::from_fn(|byte| number.to_le_bytes()[byte]);
    numbers.iter().map(low).collect::<Vec<[u8; WIDTH]>>().into_flattened()
}
