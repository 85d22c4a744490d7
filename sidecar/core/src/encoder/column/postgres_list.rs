//! Reads a list as Postgres writes it, such as `{1,NULL,"a b"}`.

use crate::reader::json_text::write_string;

/// The list as JSON, with each item as a string or null. `None` if `text` is no such list. Brackets
/// that do not pair up are left for the reader of the JSON to find.
pub fn as_json(text: &[u8]) -> Option<Vec<u8>> {
    let mut rest = text.trim_ascii();
    if !rest.starts_with(b"{") {
        return None;
    }
    let mut json = Vec::new();
    while let [first, after @ ..] = rest {
        rest = match first {
            b'{' | b'}' | b',' => {
                json.push(match first {
                    b'{' => b'[',
                    b'}' => b']',
                    _ => b',',
                });
                after
            }
            b'"' => take_quoted(after, &mut json)?,
            _ => take_bare(rest, &mut json)?,
        }
        .trim_ascii_start();
    }
    Some(json)
}

/// Takes an item after its opening quote, and returns what follows its closing one.
fn take_quoted<'a>(mut rest: &'a [u8], json: &mut Vec<u8>) -> Option<&'a [u8]> {
    let mut item = Vec::new();
    loop {
        match rest {
            [] => return None,
            [b'"', after @ ..] => {
                write_string(&item, json);
                // A colon here means that the text is a JSON object.
                let is_item = matches!(after.trim_ascii_start(), [b',' | b'}', ..]);
                return is_item.then_some(after);
            }
            [b'\\', byte, after @ ..] | [byte, after @ ..] => {
                item.push(*byte);
                rest = after;
            }
        }
    }
}

/// Takes an item without quotes. Postgres would have quoted one with a space within it.
fn take_bare<'a>(text: &'a [u8], json: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (item, rest) = text.split_at(text.iter().position(|byte| b",}".contains(byte))?);
    let item = item.trim_ascii_end();
    if item.iter().any(|byte| b"{\"\\".contains(byte) || byte.is_ascii_whitespace()) {
        return None;
    }
    if item.eq_ignore_ascii_case(b"null") {
        json.extend(b"null");
    } else {
        write_string(item, json);
    }
    Some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_in_braces_reads_as_postgres_means_it() {
        for (text, expected) in [
            ("{}", Some("[]")),
            ("{{1,2},{3, NULL}}", Some(r#"[["1","2"],["3",null]]"#)),
            (r#"{"NULL","","a\"b\\","{,}"}"#, Some(r#"["NULL","","a\"b\\","{,}"]"#)),
            (r#"{"a":1}"#, None),
            ("{'a': 1}", None),
            (r#"{"a"#, None),
            ("{1", None),
            ("[0:1]={1,2}", None),
        ] {
            assert_eq!(as_json(text.as_bytes()).as_deref(), expected.map(str::as_bytes), "{text}");
        }
    }
}
