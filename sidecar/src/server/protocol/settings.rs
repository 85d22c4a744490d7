//! A client's settings. None is forwarded, since its rows share an INSERT with other clients'.
//!
//! Most steer how ClickHouse works, or how strict it is, and the spec decides both. Those that say
//! what the bytes mean are honoured or refused, since to ignore one would store other values.

use std::collections::BTreeMap;

use chsink_core::cause::excerpt;

use super::error::{Code, Exception};
use super::format::{Family, Header, Wire};

/// What the settings change in how a body is read.
#[derive(Debug, PartialEq, Eq)]
pub struct Reading {
    pub csv_delimiter: u8,
    pub csv_spreads_tuples: bool,
    pub json_as_string: bool,
}

/// Settings that change what a family's bytes mean, with the value that chsink reads by.
fn assumed(family: Family) -> &'static [(&'static str, &'static str)] {
    match family {
        Family::Csv => &[
            ("format_csv_allow_double_quotes", "1"),
            ("format_csv_allow_single_quotes", "0"),
            ("format_csv_null_representation", r"\N"),
            ("input_format_csv_allow_variable_number_of_columns", "0"),
            ("input_format_csv_arrays_as_nested_csv", "0"),
            ("input_format_csv_detect_header", "1"),
            ("input_format_csv_empty_as_default", "1"),
            ("input_format_csv_enum_as_number", "0"),
            ("input_format_csv_missing_nullable_as_empty_string", "0"),
            ("input_format_csv_skip_first_lines", "0"),
            ("input_format_csv_trim_whitespaces", "1"),
        ],
        Family::Tsv => &[
            ("format_tsv_null_representation", r"\N"),
            ("input_format_tsv_allow_variable_number_of_columns", "0"),
            ("input_format_tsv_crlf_end_of_line", "0"),
            ("input_format_tsv_detect_header", "1"),
            ("input_format_tsv_empty_as_default", "0"),
            ("input_format_tsv_enum_as_number", "0"),
            ("input_format_tsv_skip_first_lines", "0"),
        ],
        Family::Json => &[
            ("input_format_json_empty_as_default", "0"),
            ("input_format_json_map_as_array_of_tuples", "0"),
        ],
        Family::Native => &[("input_format_native_decode_types_in_binary_format", "0")],
        Family::RowBinary { .. } => &[("input_format_binary_decode_types_in_binary_format", "0")],
        Family::Values | Family::Arrow => &[],
    }
}

/// A later setting replaces an earlier one. `server_zone` is `None` where it is not known.
pub fn reading<'a>(
    wire: Wire,
    settings: impl Iterator<Item = (&'a str, &'a str)>,
    server_zone: Option<&str>,
) -> Result<Reading, Exception> {
    let settings: BTreeMap<_, _> = settings.map(|(name, value)| (name, plain(value))).collect();
    let mut fixed = assumed(wire.family).to_vec();
    fixed.extend([("input_format_defaults_for_omitted_fields", "1"), ("dialect", "clickhouse")]);
    if wire.header != Header::None {
        fixed.push(("input_format_with_names_use_header", "1"));
    }
    if wire.is_text() {
        fixed.push(("input_format_read_datetime_number_as_raw_value", "0"));
        if settings.get("date_time_input_format") == Some(&"best_effort_us") {
            fixed.push(("date_time_input_format", "best_effort"));
        }
        match (settings.get("session_timezone"), server_zone) {
            (None | Some(&""), _) => {}
            (Some(zone), Some(server_zone)) if is_same_zone(zone, server_zone) => {}
            (Some(_), Some(_)) => fixed.push(("session_timezone", "")),
            (Some(_), None) => {
                let message =
                    "session_timezone cannot be checked until ClickHouse has been reached";
                return Err(Code::NETWORK.because(message));
            }
        }
    }
    for (name, assumed) in fixed {
        if let Some(value) = settings.get(name).filter(|value| **value != assumed) {
            return Err(refusal(name, value, &format!("{assumed:?}")));
        }
    }

    let csv_delimiter =
        match settings.get("format_csv_delimiter").filter(|_| wire.family == Family::Csv) {
            None => b',',
            Some(value) => match value.as_bytes() {
                [byte @ (b'\t' | b' '..=b'~' | 1..=8)] if *byte != b'"' => *byte,
                _ => return Err(refusal("format_csv_delimiter", value, "one character")),
            },
        };
    Ok(Reading {
        csv_delimiter,
        csv_spreads_tuples: settings
            .get("input_format_csv_deserialize_separate_columns_into_tuple")
            != Some(&"0"),
        json_as_string: settings.get("input_format_binary_read_json_as_string") == Some(&"1"),
    })
}

/// One spelling for each Boolean.
pub fn plain(value: &str) -> &str {
    let mut spellings = [("true", "1"), ("false", "0")].into_iter();
    spellings.find(|(word, _)| value.eq_ignore_ascii_case(word)).map_or(value, |(_, digit)| digit)
}

fn is_same_zone(one: &str, other: &str) -> bool {
    one.trim_start_matches("Etc/") == other.trim_start_matches("Etc/")
}

fn refusal(name: &str, value: &str, allowed: &str) -> Exception {
    Code::SETTING.because(format!(
        "{name} = {:?} is not supported, and to ignore it could store other values; \
         leave it out, or make it {allowed}",
        excerpt(value.as_bytes())
    ))
}
