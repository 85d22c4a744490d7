//! The placeholder that Debezium sends for a large Postgres value that an update left alone.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use foldhash::{HashMap, HashSet};

use crate::reader::json::JsonReader;
use crate::reader::{Framing, Malformed, Source};

const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// Its name-based UUID, which stands for it in an array of UUIDs.
const AS_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

pub type Names = HashSet<Vec<u8>>;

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

/// Gives `after` the values that `before` has for its placeholders, and makes those of `before`
/// null. Returns the fields of `after` that are left with one.
pub fn mend(before: &mut Vec<u8>, after: &mut Vec<u8>) -> Result<Names, Malformed> {
    let is_placeholder = |value: &[u8]| FORMS.iter().any(|form| form.as_bytes() == value);
    let old = fields(before, is_placeholder)?;
    splice(before, old.iter().map(|(_, value)| (value.clone(), &b"null"[..])));

    let mut missing = fields(after, is_placeholder)?;
    if !missing.is_empty() {
        // Where only the key is logged, the other fields are null or empty, as no large value is.
        let is_large = |value: &[u8]| !matches!(value, b"null" | b"\"\"" | b"[]" | b"{}");
        let known: HashMap<_, _> = fields(before, is_large)?.into_iter().collect();
        let supplied = missing.extract_if(.., |(name, _)| known.contains_key(name));
        splice(after, supplied.map(|(name, value)| (value, &before[known[&name].clone()])));
    }
    Ok(missing.into_iter().map(|(name, _)| name).collect())
}

/// A field's name, and where its value lies.
type Field = (Vec<u8>, Range<usize>);

/// The fields of a row whose values are `wanted`. Of a name that repeats, only the last counts.
fn fields(row: &[u8], wanted: impl Fn(&[u8]) -> bool) -> Result<Vec<Field>, Malformed> {
    let (mut json, mut name) = (JsonReader::new(row, Framing::OneByteLine), Vec::new());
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
    let mut found = Vec::from_iter(found);
    found.sort_by_key(|(_, value)| value.start);
    Ok(found)
}

/// Replaces parts of `json`, which come in order.
fn splice<'a>(json: &mut Vec<u8>, parts: impl Iterator<Item = (Range<usize>, &'a [u8])>) {
    let (mut spliced, mut done) = (Vec::new(), 0);
    for (old, new) in parts {
        spliced.extend_from_slice(&json[done..old.start]);
        spliced.extend_from_slice(new);
        done = old.end;
    }
    json.splice(..done, spliced);
}
