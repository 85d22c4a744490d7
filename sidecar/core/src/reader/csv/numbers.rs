//! Reads numbers as people write them: `1,5`, `1.234,50`, `1 234` and `1,234.50`.

use super::{CsvError, Options};

/// Whether a cell between semicolons shows that its writer's decimal mark is the comma.
pub fn shows_decimal_comma(body: &[u8]) -> bool {
    let is_number = |cell: &[u8]| {
        let in_number = |byte: &u8| byte.is_ascii_digit() || b"-.,".contains(byte);
        let last_mark = cell.iter().rfind(|byte| !byte.is_ascii_digit());
        cell.iter().all(in_number) && last_mark == Some(&b',') && cell.len() > 2
    };
    memchr::memchr(b',', body).is_some()
        && body.split(|byte| b";\"\r\n".contains(byte)).any(|cell| is_number(cell.trim_ascii()))
}

/// Rewrites a number with a point for its decimal mark and no grouping. Returns `None` if `text`
/// needs no change or is not a number, and an error if it could mean two different numbers.
pub fn normalize(
    text: &[u8],
    options: &Options,
    wants_integer: bool,
) -> Result<Option<String>, CsvError> {
    let semicolons = options.separator == ';';
    let point_may_group = options.separator != ','
        && !options.dialect.has_only_escapes()
        && (wants_integer || options.decimal_comma);
    let mut marks = text.iter().filter(|byte| !byte.is_ascii_digit() && **byte != b'-');
    match (marks.next(), marks.next()) {
        (None, _) => return Ok(None),
        (Some(b'.'), None) if !point_may_group => return Ok(None),
        _ => {}
    }
    let Ok(text) = str::from_utf8(text) else { return Ok(None) };
    let (number, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let digits = number.trim_start_matches(['+', '-']);
    let sign = &number[..number.len() - digits.len()];

    // Try both readings: every mark groups thousands, or the last mark is the decimal mark.
    let grouped = ungroup(digits).filter(|_| exponent.is_empty());
    let decimal = digits.rfind([',', '.']).and_then(|at| {
        let integer = &digits[..at];
        let mark = &digits[at..=at];
        let fraction = &digits[at + 1..];
        let integer = if is_digits(integer) { Some(integer.into()) } else { ungroup(integer) };
        let integer = integer.filter(|_| is_digits(fraction) && !digits[..at].contains(mark))?;
        Some((format!("{integer}.{fraction}"), mark))
    });
    let digits = match (decimal, grouped) {
        (Some((decimal, ",")), Some(_)) if semicolons && !wants_integer => decimal,
        (Some((decimal, ".")), Some(_)) if !point_may_group => decimal,
        (Some(_), Some(_)) => return Err(CsvError::MaybeGrouped),
        (Some((digits, _)), None) | (None, Some(digits)) => digits,
        (None, None) => return Ok(None),
    };
    Ok(Some(format!("{sign}{digits}{exponent}")))
}

/// Whether `text` is an integer of 12 digits or more that has lost its last ones: a spreadsheet's
/// `7.40318E+15`, or the same six digits from `printf`.
pub fn is_cut(text: &[u8]) -> bool {
    let Some(at) = text.iter().position(|byte| b"eE".contains(byte)) else { return false };
    let exponent = text[at + 1..].strip_prefix(b"+").and_then(|it| str::from_utf8(it).ok());
    let Some(exponent) = exponent.and_then(|it| it.parse::<usize>().ok()) else { return false };
    let digits = text[..at].iter().filter(|byte| byte.is_ascii_digit()).count();
    exponent >= 11 && (1..=exponent).contains(&digits) && (text[at] == b'E' || digits == 6)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits of `12,345,678`, with any one mark between its groups of three. `None` if `text` is
/// not grouped in that way.
fn ungroup(text: &str) -> Option<String> {
    let mark = text.chars().find(|c| ",. '’\u{a0}\u{202f}".contains(*c))?;
    let mut groups = text.split(mark);
    let first = groups.next().filter(|first| first.len() <= 3 && !first.starts_with('0'))?;
    let regular = is_digits(first) && groups.all(|group| group.len() == 3 && is_digits(group));
    regular.then(|| text.replace(mark, ""))
}
