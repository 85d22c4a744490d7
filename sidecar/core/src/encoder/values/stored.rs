//! Turns the bytes in a column of fixed width back into a value.

use crate::reader::binary::leaf_scalar;
use crate::reader::{Scalar, Want, json_text};
use crate::schema::Type;

/// The value that `bytes` hold in a column of the type `value_type`. A value that is returned as
/// text, such as a Decimal or a UUID, is written into `text`.
pub fn stored<'a>(value_type: &'a Type, bytes: &'a [u8], text: &'a mut Vec<u8>) -> Scalar<'a> {
    match leaf_scalar(value_type, bytes, Want::Other, text) {
        Ok(Scalar::Number(text) | Scalar::Bytes(text)) => Scalar::Text(text),
        Ok(value) => value,
        // The number is no member of its Enum, so it only holds the place of a missing value.
        Err(_) => Scalar::Text(b""),
    }
}

/// Appends a stored value as JSON. Decimals and wide integers are quoted, since a parser would read
/// a bare one as a float.
pub fn write_json(value_type: &Type, bytes: &[u8], out: &mut Vec<u8>) {
    json_text::write_scalar(stored(value_type, bytes, &mut Vec::new()), out);
}
