//! Lists of keys and values: their order, and the paths of their leaves.

use super::OtlpError;
use super::cursor::Value;
use super::wire::Extent;
use crate::growth;

/// The most keys that a record may have open at once, or in its paths.
pub const MAX_ENTRIES: usize = 200_000;

#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub key: Extent,
    /// An AnyValue.
    pub value: Extent,
}

/// The entries of the fields in `list` that have this number, in the order of the wire.
#[inline(always)]
pub fn entries(body: &[u8], mut list: Extent, number: u32) -> impl Iterator<Item = Entry> {
    std::iter::from_fn(move || {
        let mut pair = list.take_next(body, number)?.found.content();
        let mut entry = Entry::default();
        while let Some(field) = pair.take_field(body) {
            match field.number {
                1 => entry.key = field.found.content(),
                2 => entry.value = field.found.content(),
                _ => {}
            }
        }
        Some(entry)
    })
}

/// Appends those entries in the order of their keys. Equal keys keep their order.
#[inline]
pub fn push_sorted(
    body: &[u8],
    list: Extent,
    number: u32,
    out: &mut Vec<Entry>,
) -> Result<(), OtlpError> {
    let start = out.len();
    out.extend(entries(body, list, number).take(MAX_ENTRIES + 1));
    if out.len() > MAX_ENTRIES {
        return Err(OtlpError::TooManyAttributes);
    }
    out[start..].sort_by_key(|entry| &body[entry.key.range()]);
    Ok(())
}

/// The dotted path of each value that is no map, sorted.
pub fn leaf_paths(body: &[u8], list: Extent, number: u32) -> Result<Vec<Vec<u8>>, OtlpError> {
    let mut paths = Vec::new();
    let mut maps = vec![(Vec::new(), list, number)];
    while let Some((prefix, list, number)) = maps.pop() {
        for Entry { key, value } in entries(body, list, number) {
            let path = [&prefix[..], &body[key.range()]].concat();
            if paths.len() + maps.len() > MAX_ENTRIES || !growth::try_take(path.len()) {
                return Err(OtlpError::TooManyAttributes);
            }
            match Value::of_any(body, value) {
                Value::Entries { list, number } => {
                    maps.push(([&path[..], b"."].concat(), list, number))
                }
                _ => paths.push(path),
            }
        }
    }
    paths.sort();
    paths.dedup();
    Ok(paths)
}
