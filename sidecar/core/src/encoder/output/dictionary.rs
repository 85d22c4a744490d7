//! A LowCardinality(String) column as Native holds it: each distinct text once, then a number for
//! each row. The server takes plain strings too, but builds this from them far more slowly.

use std::io::{self, Write};
use std::ops::Range;

use foldhash::HashMap;

use crate::encoder::column::Ends;

pub const TYPE: &str = "LowCardinality(String)";
const VERSION: u64 = 1;
/// The block brings its own texts, in place of any from an earlier block.
const OWN_TEXTS: u64 = 0b11 << 9;

/// Writes what follows the column's name and type.
pub fn write(bytes: &[u8], ends: &Ends, rows: Range<usize>, out: &mut dyn Write) -> io::Result<()> {
    let (mut known, mut texts) = (HashMap::default(), Vec::new());
    let number = |row| {
        let (text, next) = (&bytes[ends.span(row..row + 1)], known.len() as u32);
        *known.entry(text).or_insert_with(|| {
            texts.extend_from_slice(text);
            next
        })
    };
    let numbers: Vec<u32> = rows.clone().map(number).collect();
    let (width, numbers) = match known.len() {
        ..=0x100 => (0, narrowed::<1>(&numbers)),
        0x101..=0x1_0000 => (1, narrowed::<2>(&numbers)),
        _ => (2, narrowed::<4>(&numbers)),
    };
    let head = [VERSION, OWN_TEXTS | width, known.len() as u64].map(u64::to_le_bytes);
    let count = (rows.len() as u64).to_le_bytes();
    [head.as_flattened(), &texts, &count, &numbers].iter().try_for_each(|part| out.write_all(part))
}

fn narrowed<const WIDTH: usize>(numbers: &[u32]) -> Vec<u8> {
    let low = |number: &u32| std::array::from_fn(|byte| number.to_le_bytes()[byte]);
    numbers.iter().map(low).collect::<Vec<[u8; WIDTH]>>().into_flattened()
}
