//! Turns a MongoDB document from extended JSON into plain JSON.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::reader::json::JsonReader;
use crate::reader::json_text::{write_scalar, write_string};
use crate::reader::{Framing, Malformed, Scalar, Shape, Source, Ticks};

pub fn to_plain_json(document: &[u8]) -> Result<Vec<u8>, Malformed> {
    let mut json = JsonReader::new(document, Framing::OneByteLine);
    let mut plain = Vec::new();
    write(&mut json, &mut plain)?;
    let is_whole = document[json.offset()..].trim_ascii().is_empty();
    if is_whole { Ok(plain) } else { Err(Malformed::ObjectEnd) }
}

fn write(json: &mut JsonReader, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let first = out.len() + 1;
    let separate = |out: &mut Vec<u8>| out.extend((out.len() > first).then_some(b','));
    match json.shape() {
        Shape::Null | Shape::Scalar => write_scalar(json.scalar()?, out),
        Shape::List => {
            json.enter()?;
            out.push(b'[');
            while json.next_item()? {
                separate(out);
                write(json, out)?;
            }
            out.push(b']');
        }
        Shape::Map => {
            let start = json.mark();
            if let Some(plain) = unwrap(json) {
                out.extend(plain);
                return Ok(());
            }
            json.rewind(start);
            json.enter()?;
            out.push(b'{');
            while let Some(key) = json.next_key()? {
                separate(out);
                write_string(key, out);
                out.push(b':');
                write(json, out)?;
            }
            out.push(b'}');
        }
    }
    Ok(())
}

/// Takes an object, and gives the scalar that it wraps as JSON. `None` for any other object.
fn unwrap(json: &mut JsonReader) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    json.enter().ok()?;
    match json.next_key().ok()?? {
        b"$oid" | b"$uuid" => write_string(json.text().ok()?, &mut plain),
        b"$numberInt" | b"$numberLong" | b"$numberDouble" | b"$numberDecimal" => {
            let digits = json.text().ok()?;
            let mut number = JsonReader::new(digits, Framing::OneByteLine);
            let is_number =
                matches!(number.scalar(), Ok(Scalar::Int(_) | Scalar::UInt(_) | Scalar::Number(_)));
            plain.extend((is_number && number.offset() == digits.len()).then_some(digits)?);
        }
        b"$date" => {
            let value = json.text().ok()?;
            let digits =
                value.strip_prefix(br#"{"$numberLong":""#).and_then(|it| it.strip_suffix(br#""}"#));
            let millis = Scalar::Text(digits.unwrap_or(value)).whole_number();
            match millis.and_then(|millis| millis.try_into().ok()) {
                Some(count) => write_scalar(Scalar::Instant(Ticks { count, scale: 3 }), &mut plain),
                None => write_string(value, &mut plain),
            }
        }
        b"$binary" => {
            // The subtype is beside the bytes, or in an object with them.
            let is_nested = json.shape() == Shape::Map;
            if is_nested {
                json.enter().ok()?;
                json.next_key().ok()?.filter(|key| key == b"base64")?;
            }
            write_binary(json, &mut plain)?;
            if is_nested && json.next_key().ok()?.is_some() {
                return None;
            }
        }
        _ => return None,
    }
    json.next_key().ok()?.is_none().then_some(plain)
}

/// Takes base64 and the field of its subtype. A UUID becomes its text, and other bytes stay base64.
fn write_binary(json: &mut JsonReader, out: &mut Vec<u8>) -> Option<()> {
    let base64 = json.text().ok()?.to_vec();
    json.next_key().ok()?.filter(|key| matches!(*key, b"$type" | b"subType"))?;
    if matches!(json.text().ok()?, b"04" | b"4") {
        let uuid = uuid::Uuid::from_slice(&BASE64_STANDARD.decode(base64).ok()?).ok()?;
        write_string(uuid.to_string().as_bytes(), out);
    } else {
        write_string(&base64, out);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrappers_become_their_values_and_other_objects_stay() {
        let uuid = r#""00010203-0405-0607-0809-0a0b0c0d0e0f""#;
        for (extended, plain) in [
            (r#"{"a": [{"$numberLong": "-7"}, {"$oid": "ab"}, {}]}"#, r#"{"a":[-7,"ab",{}]}"#),
            (r#"{"$numberDecimal": "1.50E+3"}"#, "1.50E+3"),
            (r#"{"$numberDouble": "-Infinity"}"#, "-Infinity"),
            (r#"{"$numberLong": "1,\"b\":2"}"#, r#"{"$numberLong":"1,\"b\":2"}"#),
            (r#"{"$date": 1500}"#, r#""1970-01-01T00:00:01.5Z""#),
            (r#"{"$date": {"$numberLong": "-1000"}}"#, r#""1969-12-31T23:59:59Z""#),
            (r#"{"$date": "2024-05-01T00:00:00Z"}"#, r#""2024-05-01T00:00:00Z""#),
            (r#"{"$binary": "AAECAwQFBgcICQoLDA0ODw==", "$type": "04"}"#, uuid),
            (r#"{"$binary": {"base64": "AAE=", "subType": "00"}}"#, r#""AAE=""#),
            (r#"{"$oid": "ab", "more": 1}"#, r#"{"$oid":"ab","more":1}"#),
        ] {
            assert_eq!(to_plain_json(extended.as_bytes()), Ok(plain.into()), "{extended}");
        }
    }
}
