//! Names input that is plainly of another format than it was given as.

use super::InputFormat::{self, Arrow, Csv, Json, Parquet, TabSeparated, Tsv};

/// Only this much of an input is looked at.
const HEAD_BYTES: usize = 4096;
/// A binary file has a control character within this much.
const SIGNATURE_BYTES: usize = 32;
const CONVERT: &str = "convert it to a format that chsink reads";

/// How binary files begin, what they are, their format if chsink reads them, and what to do.
const SIGNATURES: &[(&[u8], &str, Option<InputFormat>, &str)] = &[
    (b"PAR1", "Parquet", Some(Parquet), "give its format as parquet"),
    (b"PARE", "Parquet", Some(Parquet), "give its format as parquet"),
    (b"ARROW1", "Arrow", Some(Arrow), "give its format as arrow"),
    (b"\xff\xff\xff\xff", "Arrow", Some(Arrow), "give its format as arrow"),
    (
        b"\x1f\x8b\x08",
        "gzip",
        None,
        "end a file's name in .gz, or set a request's Content-Encoding",
    ),
    (
        b"\x28\xb5\x2f\xfd",
        "zstd",
        None,
        "end a file's name in .zst, or set a request's Content-Encoding",
    ),
    (b"BZh", "bzip2", None, "decompress it"),
    (b"\xfd7zXZ", "xz", None, "decompress it"),
    (
        b"PK\x03\x04",
        "a ZIP archive or an Excel workbook",
        None,
        "unpack it, or save the sheet as CSV",
    ),
    (b"Obj\x01", "Avro", None, CONVERT),
    (b"ORC", "ORC", None, CONVERT),
    (b"SQLite format 3\0", "an SQLite database", None, CONVERT),
];

#[derive(Debug, thiserror::Error)]
#[error("the input is {found}, not {given}; {advice}")]
pub struct Mislabelled {
    found: &'static str,
    given: &'static str,
    advice: &'static str,
}

fn name_of(format: InputFormat) -> &'static str {
    match format {
        Json => "JSON",
        Csv => "CSV",
        Tsv | TabSeparated => "TSV",
        InputFormat::Yson => "YSON",
        Arrow => "Arrow",
        Parquet => "Parquet",
    }
}

/// Refuses input that begins as a binary file of another format does.
pub fn check_signature(given: InputFormat, start: &[u8]) -> Result<(), Mislabelled> {
    let Some(&(_, found, format, advice)) = SIGNATURES.iter().find(|it| start.starts_with(it.0))
    else {
        return Ok(());
    };
    // A header such as `ORCID,name` begins in the same way.
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    if format == Some(given) || !start.iter().take(SIGNATURE_BYTES).any(is_control) {
        return Ok(());
    }
    Err(Mislabelled { found, given: name_of(given), advice })
}

/// Refuses a file that begins as text of another format does.
pub fn check_text(given: InputFormat, start: &[u8]) -> Result<(), Mislabelled> {
    let head = String::from_utf8_lossy(&start[..start.len().min(HEAD_BYTES)]);
    let head = head.trim_start_matches('\u{feff}').trim_start();
    let in_list = head.strip_prefix('[').unwrap_or(head).trim_start();
    let is_json = in_list.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
    let is_table_by = |separator| {
        let mut counts = head.lines().map(|line| line.matches(separator).count());
        let first = counts.next().filter(|count| *count > 0);
        first.is_some() && counts.next() == first && !head.contains(['{', '[', '\0'])
    };
    let (found, advice) = match given {
        Csv | Tsv | Arrow | Parquet if is_json => ("JSON", "give its format as json"),
        Json | Arrow | Parquet if is_table_by('\t') => ("TSV", "give its format as tsv"),
        Json | Arrow | Parquet if is_table_by(',') || is_table_by(';') => {
            ("CSV", "give its format as csv")
        }
        _ => return Ok(()),
    };
    Err(Mislabelled { found, given: name_of(given), advice })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_plainly_another_format_is_refused() {
        for (given, start, found) in [
            (Json, &b"PAR1\x15\x04"[..], Some("Parquet")),
            (Parquet, b"PAR1\x15\x04", None),
            (Parquet, b"\xff\xff\xff\xff\x78\0\0\0", Some("Arrow")),
            (Csv, b"PAR1,PAR2\n1,2\n", None),
            (Csv, b"PARENT_ID,name,description\n1,a,first\x0bsecond", None),
            (Csv, b"ORCID\tname\r\n", None),
            (Csv, b"\x1f\x8b\x08\0", Some("gzip")),
            (Csv, b"\xef\xbb\xbf[\n  {\n \"a\": 1", Some("JSON")),
            (Csv, b"[id],{x}\n1,2\n", None),
            (Json, b"id,name\n1,a\n", Some("CSV")),
            (Parquet, b"id\tname\n1\ta\n", Some("TSV")),
            (Json, b"cut, short\nagain, short\n{\"a\":1}\n", None),
            (Json, b"no record, just text\n", None),
            (Json, b"", None),
        ] {
            let refusal = check_signature(given, start).and(check_text(given, start)).err();
            assert_eq!(refusal.map(|it| it.found), found, "{}", start.escape_ascii());
        }
    }
}
