//! Lists of keys and values: their order, and the paths of their leaves.

use super::OtlpError;
use super::value::Value;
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

impl Entry {
    /// A KeyValue in its commonest form: a key and then a value, each of under 128 bytes.
    #[inline(always)]
    pub fn of_short(body: &[u8], pair: Extent) -> Option<Self> {
        let [0x0a, key_len @ ..0x80, ref rest @ ..] = *body.get(pair.range())? else { return None };
        let [0x12, len @ ..0x80, ref value @ ..] = *rest.get(usize::from(key_len)..)? else {
            return None;
        };
        let key = Extent { start: pair.start + 2, end: pair.start + 2 + u32::from(key_len) };
        (value.len() == usize::from(len))
            .then_some(Self { key, value: Extent { start: key.end + 2, end: pair.end } })
    }

    /// Whether the value is just a short text or an integer, and so needs no further check.
    #[inline(always)]
    pub fn has_plain_value(mut self, body: &[u8]) -> bool {
        const INT_TAG: u64 = 0x18;
        self.short_text(body).is_some()
            || (self.value.take_varint(body) == Some(INT_TAG)
                && self.value.take_varint(body).is_some()
                && self.value.is_empty())
    }

    /// The value, if it is just a short text.
    #[inline(always)]
    pub fn short_text(self, body: &[u8]) -> Option<Extent> {
        let [0x0a, len @ ..0x80, ref text @ ..] = *body.get(self.value.range())? else {
            return None;
        };
        (text.len() == usize::from(len))
            .then_some(Extent { start: self.value.start + 2, ..self.value })
    }
}

/// The entries of the fields in `list` that have this number, in the order of the wire.
#[inline(always)]
pub fn entries(body: &[u8], mut list: Extent, number: u32) -> impl Iterator<Item = Entry> {
    std::iter::from_fn(move || {
        let mut pair = list.take_next(body, number)?.found.content();
        if let Some(entry) = Entry::of_short(body, pair) {
            return Some(entry);
        }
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
    out[start..].sort_by(|a, b| compare(&body[a.key.range()], &body[b.key.range()]));
    Ok(())
}

/// Most keys differ within their first eight bytes, which are compared without a call.
#[inline(always)]
fn compare(a: &[u8], b: &[u8]) -> std::cmp::Ordering {
    let head = |key: &[u8]| key.first_chunk().copied().map(u64::from_be_bytes);
    match (head(a), head(b)) {
        (Some(a), Some(b)) if a != b => a.cmp(&b),
        _ if a.first() != b.first() => a.first().cmp(&b.first()),
        _ => a.cmp(b),
    }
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
