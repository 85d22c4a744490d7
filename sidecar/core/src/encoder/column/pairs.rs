//! Fills a Map from a list of its entries.

use super::Column;
use super::fill::FillError;
use crate::cause::Cause;
use crate::growth;
use crate::reader::{Shape, Source};

const NOT_A_PAIR: &str = "a Map needs an object, or a list of [key, value] pairs or of objects with just a key and a value";

/// Takes each entry as a row of `keys` and of `values`, and counts them.
pub fn read(
    keys: &mut Column,
    values: &mut Column,
    source: &mut impl Source,
) -> Result<usize, FillError> {
    let mut count = 0;
    source.enter()?;
    while source.next_item()? {
        growth::take(keys.item_bytes() + values.item_bytes())?;
        match source.shape() {
            Shape::List => read_list(keys, values, source)?,
            Shape::Map => read_object(keys, values, source)?,
            _ => require(false)?,
        }
        count += 1;
    }
    Ok(count)
}

fn require(is_pair: bool) -> Result<(), FillError> {
    if is_pair { Ok(()) } else { Err(Cause::new(NOT_A_PAIR).into()) }
}

fn read_list(
    keys: &mut Column,
    values: &mut Column,
    source: &mut impl Source,
) -> Result<(), FillError> {
    source.enter()?;
    require(source.next_item()? && keys.read(source)? && source.next_item()?)?;
    values.read_or_default(source)?;
    require(!source.next_item()?)
}

/// The value may be absent, as Protocol Buffers leave out an empty one.
fn read_object(
    keys: &mut Column,
    values: &mut Column,
    source: &mut impl Source,
) -> Result<(), FillError> {
    let mut has_key = false;
    let mut has_value = false;
    source.enter()?;
    while let Some(name) = source.next_key()? {
        if name.eq_ignore_ascii_case(b"key") {
            require(!has_key && keys.read(source)?)?;
            has_key = true;
        } else {
            require(!has_value && name.eq_ignore_ascii_case(b"value"))?;
            values.read_or_default(source)?;
            has_value = true;
        }
    }
    values.pad((!has_value).into())?;
    require(has_key)
}
