//! Checks a client's settings. No setting is forwarded, since the client's rows share an INSERT
//! with other clients' rows.
//!
//! Most settings steer how ClickHouse works or how strict it is. The spec decides both, so those
//! are ignored. A setting that says what the bytes mean is honoured or refused, since ignoring it
//! would store other values than the client meant.

use std::collections::BTreeMap;

use chsink_core::cause::excerpt;

use super::error::{Exception, ExceptionCode};
use super::format::{ClickHouseFormat, FormatFamily, FormatHeader};

/// What the settings change in how a body is read.
#[derive(Debug, PartialEq, Eq)]
pub struct ClientSettings {
    pub csv_delimiter: u8,
    /// Whether CSV gives each element of a Tuple its own cell.
    pub csv_spreads_tuples: bool,
    /// Whether RowBinary gives a JSON column's values as text.
    pub json_as_string: bool,
}

/// A setting's name, and the only value of it that chsink supports.
type FixedSetting = (&'static str, &'static str);

/// The settings that change what the bytes of a family's formats mean.
fn fixed_for_family(family: FormatFamily) -> &'static [FixedSetting] {
    match family {
        FormatFamily::Csv => &[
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
        FormatFamily::Tsv => &[
            ("format_tsv_null_representation", r"\N"),
            ("input_format_tsv_allow_variable_number_of_columns", "0"),
            ("input_format_tsv_crlf_end_of_line", "0"),
            ("input_format_tsv_detect_header", "1"),
            ("input_format_tsv_empty_as_default", "0"),
            ("input_format_tsv_enum_as_number", "0"),
            ("input_format_tsv_skip_first_lines", "0"),
        ],
        FormatFamily::JsonCompact => &[
            ("input_format_json_compact_allow_variable_number_of_columns", "0"),
            ("input_format_json_empty_as_default", "0"),
        ],
        FormatFamily::Json => &[
            ("input_format_json_empty_as_default", "0"),
            ("input_format_json_map_as_array_of_tuples", "0"),
        ],
        FormatFamily::Native => &[("input_format_native_decode_types_in_binary_format", "0")],
        FormatFamily::RowBinary { .. } => {
            &[("input_format_binary_decode_types_in_binary_format", "0")]
        }
        _ => &[],
    }
}

/// Refuses the settings that chsink cannot honour, and returns those that it follows.
///
/// A later value in `given` replaces an earlier one. `server_zone` is `None` if the server's time
/// zone is not known yet.
pub fn check<'a>(
    format: ClickHouseFormat,
    given: impl Iterator<Item = (&'a str, &'a str)>,
    server_zone: Option<&str>,
) -> Result<ClientSettings, Exception> {
    let given: BTreeMap<_, _> = given.map(|(name, value)| (name, normalize_bool(value))).collect();
    for (name, supported) in fixed_settings(format, &given, server_zone)? {
        if let Some(value) = given.get(name).filter(|value| **value != supported) {
            return Err(refusal(name, value, &format!("{supported:?}")));
        }
    }
    let csv_delimiter = match given.get("format_csv_delimiter") {
        Some(value) if format.family == FormatFamily::Csv => parse_delimiter(value)?,
        _ => b',',
    };
    let spreads_tuples = given.get("input_format_csv_deserialize_separate_columns_into_tuple");
    Ok(ClientSettings {
        csv_delimiter,
        csv_spreads_tuples: spreads_tuples != Some(&"0"),
        json_as_string: given.get("input_format_binary_read_json_as_string") == Some(&"1"),
    })
}

/// The settings that this insert must leave out, or else give the supported value.
fn fixed_settings(
    format: ClickHouseFormat,
    given: &BTreeMap<&str, &str>,
    server_zone: Option<&str>,
) -> Result<Vec<FixedSetting>, Exception> {
    let mut fixed = fixed_for_family(format.family).to_vec();
    fixed.extend([("input_format_defaults_for_omitted_fields", "1"), ("dialect", "clickhouse")]);
    if format.header != FormatHeader::None {
        fixed.push(("input_format_with_names_use_header", "1"));
    }
    if format.is_text() {
        fixed.push(("input_format_read_datetime_number_as_raw_value", "0"));
        if given.get("date_time_input_format") == Some(&"best_effort_us") {
            fixed.push(("date_time_input_format", "best_effort"));
        }
        match (given.get("session_timezone"), server_zone) {
            (None | Some(&""), _) => {}
            (Some(zone), Some(server_zone)) if is_same_zone(zone, server_zone) => {}
            (Some(_), Some(_)) => fixed.push(("session_timezone", "")),
            (Some(_), None) => {
                let message =
                    "session_timezone cannot be checked until ClickHouse has been reached";
                return Err(ExceptionCode::NETWORK.because(message));
            }
        }
    }
    Ok(fixed)
}

fn parse_delimiter(value: &str) -> Result<u8, Exception> {
    match value.as_bytes() {
        [byte @ (b'\t' | b' '..=b'~' | 1..=8)] if *byte != b'"' => Ok(*byte),
        _ => Err(refusal("format_csv_delimiter", value, "one character")),
    }
}

/// Spells `true` as `1` and `false` as `0`, and leaves any other value as it is.
pub fn normalize_bool(value: &str) -> &str {
    if value.eq_ignore_ascii_case("true") {
        "1"
    } else if value.eq_ignore_ascii_case("false") {
        "0"
    } else {
        value
    }
}

fn is_same_zone(one: &str, other: &str) -> bool {
    one.trim_start_matches("Etc/") == other.trim_start_matches("Etc/")
}

fn refusal(name: &str, value: &str, allowed: &str) -> Exception {
    ExceptionCode::SETTING.because(format!(
        "{name} = {:?} is not supported, and to ignore it could store other values; \
         leave it out, or make it {allowed}",
        excerpt(value.as_bytes())
    ))
}
