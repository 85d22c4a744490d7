//! Handles the placeholder that Debezium sends for a large Postgres value that an update left
//! alone.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use foldhash::{HashMap, HashSet};

use crate::reader::json::JsonReader;
use crate::reader::{Framing, Malformed, Source};

const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// The placeholder's name-based UUID, which stands for it in an array of UUIDs.
const AS_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

pub type FieldNames = HashSet<Vec<u8>>;

/// The placeholder's compact JSON in each type of column.
static FORMS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let hex: String = PLACEHOLDER.bytes().map(|byte| format!("{byte:02x}")).collect();
    let hstore = format!("{{{PLACEHOLDER:?}:{PLACEHOLDER:?}}}");
    let mut forms = vec![format!("[{AS_UUID:?}]"), format!("{hstore:?}"), hstore];
    for text in [PLACEHOLDER, &BASE64_STANDARD.encode(PLACEHOLDER), &hex] {
        forms.extend([format!("{text:?}"), format!("[{text:?}]")]);
    }
    let items: [fn(u8) -> String; 5] = [
        |byte| format!("{byte}"),
        |byte| format!("{byte}.0"),
        |byte| format!("\"{byte}\""),
        |byte| format!("{:?}", BASE64_STANDARD.encode([byte])),
        |byte| format!("{{\"scale\":0,\"value\":{:?}}}", BASE64_STANDARD.encode([byte])),
    ];
    let array = |item| format!("[{}]", PLACEHOLDER.bytes().map(item).collect::<Vec<_>>().join(","));
    forms.extend(items.map(array));
    forms
});

/// Replaces each placeholder in `before` with null, and each in `after` with the value that
/// `before` has for that field. Returns the fields of `after` that still hold a placeholder.
pub fn fill_placeholders(
    before: &mut Vec<u8>,
    after: &mut Vec<u8>,
) -> Result<FieldNames, Malformed> {
    let is_placeholder = |value: &[u8]| FORMS.iter().any(|form| form.as_bytes() == value);
    let old = fields(before, is_placeholder)?;
    splice(before, old.iter().map(|field| (field.value.clone(), &b"null"[..])));

    let mut missing = fields(after, is_placeholder)?;
    if !missing.is_empty() {
        // If the database logs only the key, the other fields of `before` are null or empty. A
        // large value is neither, so such fields supply nothing.
        let is_large = |value: &[u8]| !matches!(value, b"null" | b"\"\"" | b"[]" | b"{}");
        let large = fields(before, is_large)?;
        let known: HashMap<_, _> =
            large.into_iter().map(|field| (field.name, field.value)).collect();
        let supplied = missing.extract_if(.., |field| known.contains_key(&field.name));
        splice(after, supplied.map(|field| (field.value, &before[known[&field.name].clone()])));
    }
    Ok(missing.into_iter().map(|field| field.name).collect())
}

struct FieldSpan {
    name: Vec<u8>,
    /// Where the field's value lies in the row's JSON.
    value: Range<usize>,
}

/// The fields of a row whose values are `wanted`, in the row's order. If several of them have one
/// name, only the last is returned.
fn fields(row: &[u8], wanted: impl Fn(&[u8]) -> bool) -> Result<Vec<FieldSpan>, Malformed> {
    let mut json = JsonReader::new(row, Framing::OneByteLine);
    let mut name = Vec::new();
    let mut found = HashMap::default();
    if !row.is_empty() {
        json.enter()?;
        while let Some(key) = json.next_key()? {
            key.clone_into(&mut name);
            let start = json.offset();
            json.skip()?;
            if wanted(&row[start..json.offset()]) {
                found.insert(name.clone(), start..json.offset());
            }
        }
    }
    let mut found: Vec<_> =
        found.into_iter().map(|(name, value)| FieldSpan { name, value }).collect();
    found.sort_by_key(|field| field.value.start);
    Ok(found)
}

/// Replaces each range of `json` with the bytes paired with it. The ranges must be in rising order.
fn splice<'a>(json: &mut Vec<u8>, parts: impl Iterator<Item = (Range<usize>, &'a [u8])>) {
    let mut spliced = Vec::new();
    let mut done = 0;
    for (old, new) in parts {
        spliced.extend_from_slice(&json[done..old.start]);
        spliced.extend_from_slice(new);
        done = old.end;
    }
    json.splice(..done, spliced);
}
