//! What the strings and numbers in a row stand for.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chsink_crds::spec::Decimals;

use super::decimal;
use super::logical::{LogicalType, SchemaNode};
use crate::reader::{Scalar, Ticks, Want};

const AMBIGUOUS: &str = "may be base64 or digits; send the events' schemas";
const DECIMALS_UNSET: &str =
    "may be base64 or digits; send the events' schemas, or set changelog.decimals";
const NOT_BASE64: &str = "is not the base64 that its schema or changelog.decimals promises";
const NOT_A_DECIMAL: &str = "is not a decimal of 1 to 1,024 bytes";

/// What is known of how a row's values are written.
#[derive(Clone, Copy, Default)]
pub(super) struct RowEncoding<'a> {
    pub schema: Option<&'a SchemaNode>,
    pub decimals: Option<Decimals>,
    /// Whether a time without a zone keeps its clock reading.
    pub keeps_clocks: bool,
    /// Whether the source has SET columns.
    pub may_have_sets: bool,
}

pub(super) fn is_numeric(want: Want) -> bool {
    matches!(want, Want::Integer | Want::Float | Want::Decimal { .. })
}

pub(super) fn base64(text: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    out.clear();
    BASE64_STANDARD.decode_vec(text, out).map_err(|_| NOT_BASE64)
}

/// The time that a JSON number stands for, if any.
pub(super) fn time(value: Scalar, logical: LogicalType) -> Option<Scalar<'static>> {
    let count = || i64::try_from(value.whole_number()?).ok();
    match logical {
        LogicalType::Days => count().map(Scalar::Date),
        LogicalType::Instant(scale) => Some(Scalar::Instant(Ticks { count: count()?, scale })),
        LogicalType::Clock(scale) => Some(Scalar::Clock(Ticks { count: count()?, scale })),
        _ => None,
    }
}

/// The value that a JSON string stands for, or why it cannot be decoded. `out` holds decoded bytes.
pub(super) fn decode_string<'a>(
    text: &'a [u8],
    logical: LogicalType,
    want: Want,
    RowEncoding { decimals, keeps_clocks, .. }: RowEncoding,
    out: &'a mut Vec<u8>,
) -> Result<Scalar<'a>, &'static str> {
    let scale = match (logical, want) {
        (LogicalType::Decimal(scale), _) => scale,
        (LogicalType::Bits, Want::Integer | Want::Bool) => {
            base64(text, out)?;
            // Make the unsigned little-endian integer a signed big-endian one, as a decimal is.
            out.push(0);
            out.reverse();
            decimal::to_text(out, 0).ok_or(NOT_A_DECIMAL)?;
            return Ok(Scalar::Number(out));
        }
        (LogicalType::Bytes | LogicalType::Bits, _) if want != Want::Container => {
            return base64(text, out).map(|()| Scalar::Bytes(out));
        }
        (LogicalType::Zoned, Want::Date | Want::DateTime | Want::Clock) => {
            return Ok(Scalar::Text(text.strip_suffix(b"Z").unwrap_or(text)));
        }
        (LogicalType::LocalText, Want::DateTime) if keeps_clocks => {
            return Ok(Scalar::Text(text.strip_suffix(b"Z").unwrap_or(text)));
        }
        (LogicalType::Unknown, Want::Uuid) if base64(text, out).is_ok() && out.len() == 16 => {
            return Ok(Scalar::Bytes(out));
        }
        (LogicalType::Unknown | LogicalType::Integer | LogicalType::Float, _)
            if is_numeric(want) && !text.is_empty() =>
        {
            match scale_without_schema(text, want, decimals, out)? {
                Some(scale) => scale,
                None => return Ok(Scalar::Text(text)),
            }
        }
        _ => return Ok(Scalar::Text(text)),
    };
    base64(text, out)?;
    decimal::to_text(out, scale).ok_or(NOT_A_DECIMAL)?;
    Ok(Scalar::Number(out))
}

/// Decides how to read a string for a numeric column when the event has no schema. Returns a scale
/// if the string is a decimal in base64, and `None` if it is plain text. The scale is the column's,
/// since nothing else gives one.
fn scale_without_schema(
    text: &[u8],
    want: Want,
    decimals: Option<Decimals>,
    scratch: &mut Vec<u8>,
) -> Result<Option<i32>, &'static str> {
    let is_base64 = base64(text, scratch).is_ok();
    let is_digits = fast_float2::parse::<f64, _>(text).is_ok() && !text.starts_with(b"+");
    match (decimals, want) {
        (Some(Decimals::Text), _) => Ok(None),
        (Some(Decimals::Base64), Want::Decimal { scale, .. }) => Ok(Some(scale.into())),
        _ if !is_base64 => Ok(None),
        (None, Want::Decimal { .. }) if is_digits => Err(DECIMALS_UNSET),
        (None, Want::Decimal { scale, .. }) => Ok(Some(scale.into())),
        // The source's column may be a decimal, or text that holds a number.
        (Some(Decimals::Base64), _) if is_digits => Err(AMBIGUOUS),
        (Some(Decimals::Base64), Want::Integer) => Ok(Some(0)),
        _ => Ok(None),
    }
}
