//! Writes a LowCardinality(String) column in Native: each distinct text once, then an index for
//! each row. The server accepts plain strings too, but builds the dictionary from them far more
//! slowly.

use std::io::{self, Write};
use std::ops::Range;

use foldhash::HashMap;

use crate::encoder::column::Ends;

pub const TYPE: &str = "LowCardinality(String)";
const VERSION: u64 = 1;
/// The flags that say that the block has its own dictionary, which replaces any earlier one.
const OWN_DICTIONARY: u64 = 0b11 << 9;

/// Writes what follows the column's name and type.
pub fn write(bytes: &[u8], ends: &Ends, rows: Range<usize>, out: &mut dyn Write) -> io::Result<()> {
    let mut known = HashMap::default();
    let mut texts = Vec::new();
    let number = |row| {
        let text = &bytes[ends.span(row..row + 1)];
        let next = known.len() as u32;
        *known.entry(text).or_insert_with(|| {
            texts.extend_from_slice(text);
            next
        })
    };
    let numbers: Vec<u32> = rows.clone().map(number).collect();
    let (width_code, numbers) = match known.len() {
        ..=0x100 => (0, narrowed::<1>(&numbers)),
        0x101..=0x1_0000 => (1, narrowed::<2>(&numbers)),
        _ => (2, narrowed::<4>(&numbers)),
    };
    let head = [VERSION, OWN_DICTIONARY | width_code, known.len() as u64].map(u64::to_le_bytes);
    let count = (rows.len() as u64).to_le_bytes();
    for part in [head.as_flattened(), &texts, &count, &numbers] {
        out.write_all(part)?;
    }
    Ok(())
}

/// The low `WIDTH` bytes of each number.
fn narrowed<const WIDTH: usize>(numbers: &[u32]) -> Vec<u8> {
    let low = |number: &u32| std::array::from_fn(|byte| number.to_le_bytes()[byte]);
    numbers.iter().map(low).collect::<Vec<[u8; WIDTH]>>().into_flattened()
}
