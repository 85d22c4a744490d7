//! YSON through `send`, HTTP and the library's job reader.

mod bindings;
mod job;
mod streams;
mod table_types;

/// A binary string token.
pub fn binary_string(bytes: &[u8]) -> Vec<u8> {
    [&varint(1, 2 * bytes.len() as u64)[..], bytes].concat()
}

/// A tag, and a varint after it.
pub fn varint(tag: u8, mut number: u64) -> Vec<u8> {
    let mut bytes = vec![tag];
    while number > 0x7f {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}
