//! Tests of the value rules, with JSON values and columns of fixed width.

use super::*;

/// The integer that a column stores for a JSON value, or the reason why it rejects the value.
fn stored(type_name: &str, options: &str, value: &str) -> Result<i128, String> {
    let plan = plan(&[("v", type_name)], &format!("columns: [{{name: v, {options}}}]"));
    let (block, findings) = read(&plan, &format!("{{\"v\":{value}}}"));
    if let Some(rejected) = findings.rejected.first() {
        return Err(rejected.cause.reason());
    }
    let Column::Fixed { bytes, .. } = &block.slots[0].column else { panic!("{type_name}") };
    let negative = bytes[bytes.len() - 1] >= 0x80
        && !matches!(type_name, "Date" | "DateTime")
        && !type_name.starts_with('U');
    let mut wide = [if negative { 0xff } else { 0 }; 16];
    wide[..bytes.len()].copy_from_slice(bytes);
    Ok(i128::from_le_bytes(wide))
}

/// Asserts that each value is stored as its integer, or rejected for a reason that contains its
/// text.
#[track_caller]
fn check(type_name: &str, options: &str, cases: &[(&str, Result<i128, &str>)]) {
    for (value, expected) in cases {
        match (stored(type_name, options, value), expected) {
            (Err(reason), Err(part)) => {
                assert!(reason.contains(part), "{type_name} {value}: {reason}")
            }
            (found, expected) => {
                assert_eq!(found, expected.map_err(Into::into), "{type_name} {value}")
            }
        }
    }
}

#[test]
fn integers_are_exact_or_rejected() {
    let range = Err("does not fit");
    let fraction = Err("has a fraction");
    let kind = Err("not a valid");
    check(
        "UInt8",
        "",
        &[("255", Ok(255)), ("256", Err("256 does not fit UInt8")), ("-1", range), ("-0", Ok(0))],
    );
    check(
        "UInt8",
        "",
        &[("\" +42 \"", Ok(42)), ("42.000", Ok(42)), ("4200e-2", Ok(42)), ("true", Ok(1))],
    );
    check(
        "UInt8",
        "",
        &[("0e999999999999999999999", Ok(0)), ("1e999999999999", range), ("1e-9", fraction)],
    );
    check(
        "UInt8",
        "",
        &[
            ("\"0x10\"", kind),
            ("\"1,000\"", kind),
            ("\".\"", kind),
            ("[1]", kind),
            ("\"NaN\"", kind),
        ],
    );
    check(
        "Int8",
        "",
        &[("-128", Ok(-128)), ("\"-128\"", Ok(-128)), ("-129", range), ("128.0", range)],
    );
    check(
        "UInt64",
        "",
        &[("18446744073709551615", Ok(u64::MAX.into())), ("18446744073709551616", range)],
    );
    check(
        "Int64",
        "",
        &[("-9223372036854775808", Ok(i64::MIN.into())), ("9223372036854775808", range)],
    );
    check(
        "Int128",
        "",
        &[(&i128::MIN.to_string(), Ok(i128::MIN)), ("-5", Ok(-5)), ("2e38", range)],
    );
    check("UInt128", "", &[(&u128::MAX.to_string(), Ok(-1)), ("4e38", range)]);
}

#[test]
fn floats_are_nearest_and_never_overflow() {
    let bits = |number: f32| Ok(i128::from(number.to_bits() as i32));
    check(
        "Float32",
        "",
        &[("0.1", bits(0.1)), ("-0", bits(-0.0)), ("16777217", bits(16_777_216.0))],
    );
    check(
        "Float32",
        "",
        &[("1.00000017881393432617187499", bits(1.000_000_1)), ("1e39", Err("does not fit"))],
    );
    check(
        "Float32",
        "",
        &[("\"-inf\"", bits(f32::NEG_INFINITY)), ("Infinity", bits(f32::INFINITY))],
    );
    check("Float64", "", &[("1e309", Err("does not fit")), ("\"1,5\"", Err("not a valid"))]);
}

#[test]
fn decimals_round_half_away_from_zero() {
    check(
        "Decimal(4, 2)",
        "",
        &[("1.005", Ok(101)), ("-1.005", Ok(-101)), ("1.00499", Ok(100)), ("7", Ok(700))],
    );
    check(
        "Decimal(4, 2)",
        "",
        &[("5e-3", Ok(1)), ("5e-4", Ok(0)), ("99.995", Err("does not fit"))],
    );
}

#[test]
fn a_time_is_read_in_each_common_spelling() {
    for text in [
        "2025-03-04T05:06:07Z",
        "2025-03-04t05:06:07.999z",
        " 2025-03-04 06:06:07,5+0100 ",
        "2025/03/04 05:06:07 UTC",
        "2025-03-03T23:36:07-05:30",
        "2025-03-04 07:06:07+02",
        "2025-03-04 06:06:07 +0100 CET",
        "2025-03-04T06:06:07+01:00[Europe/Paris]",
        "2025-03-04 14:06:07",
        "Tue, 04 Mar 2025 05:06:07 GMT",
        "4 Mar 2025 00:06:07 EST",
        "[04/Mar/2025:06:06:07 +0100]",
        "1741064767000",
    ] {
        assert_eq!(
            stored("DateTime('Asia/Tokyo')", "", &format!("{text:?}")),
            Ok(1_741_064_767),
            "{text}"
        );
    }
    for text in [
        "03/04/2025",
        "2025-02-30",
        "2025-03-04 25:00:00",
        "2025-03-04 05:06:07 CET",
        "4 Mar 2025 05:06:07 CET",
        "2025-03-04 05:06:07 PM",
    ] {
        assert!(
            stored("DateTime", "", &format!("{text:?}")).unwrap_err().contains("timeFormat"),
            "{text}"
        );
    }
}

#[test]
fn times_keep_to_their_range_unit_and_zone() {
    let range = Err("does not fit");
    let unit = Err("`unit`");
    check("DateTime64(3)", "", &[("0", Ok(0)), ("20250304", unit), ("-1", unit), ("1e30", range)]);
    check(
        "DateTime64(3)",
        "",
        &[("\"1969-12-31T23:59:59.9999Z\"", Ok(-1)), ("\"1899-12-31\"", range)],
    );
    check("DateTime64(3)", "unit: Seconds", &[("5", Ok(5000)), ("-0.0001", Ok(-1))]);
    check("DateTime64(9)", "", &[("\"2263-01-01\"", range), ("1741064767.089", Ok(NOW.into()))]);
    check("DateTime", "unit: Days", &[("1.5", Ok(129_600)), ("-1", range)]);
    check(
        "Date",
        "",
        &[
            ("\"2025-03-04T23:00:00-05:00\"", Ok(20_151)),
            ("1741064767", unit),
            ("65535", Ok(65_535)),
        ],
    );
    check("Date", "unit: Milliseconds", &[("1741064767089", Ok(20_151))]);
    check(
        "Date32",
        "",
        &[
            ("\"1900-01-01\"", Ok(-25_567)),
            ("\"2299-12-31\"", Ok(120_529)),
            ("\"2300-01-01\"", range),
        ],
    );
    check(
        "Date",
        "timeFormat: '%d/%m/%Y'",
        &[("\"04/03/2025\"", Ok(20_151)), ("\"2025-03-04\"", Err("timeFormat"))],
    );
    check(
        "Date",
        "timeFormat: '%Y%m%d'",
        &[("20250304", Ok(20_151)), ("20251304", Err("timeFormat"))],
    );
    let berlin =
        [("\"2025-10-26 02:30:00\"", Ok(1_761_438_600)), ("\"2025-03-30 02:30:00\"", Err("skips"))];
    check("DateTime('Europe/Berlin')", "", &berlin);
}

#[test]
fn symbols_take_their_common_spellings() {
    check("Bool", "", &[("\"YES\"", Ok(1)), ("\"0\"", Ok(0)), ("2", Err("not a valid Bool"))]);
    check(
        "Enum8('2' = 1, 'b' = 2)",
        "",
        &[("\"2\"", Ok(1)), ("2", Ok(2)), ("258", Err("not a member"))],
    );
    check(
        "IPv4",
        "",
        &[
            ("\"::FFFF:1.2.3.4\"", Ok(0x0102_0304)),
            ("\"::1\"", Err("does not fit")),
            ("\"1.2.3\"", Err("not a valid")),
        ],
    );
    check(
        "FixedString(2)",
        "",
        &[("7", Ok(0x37)), ("\"\"", Ok(0)), ("\"abc\"", Err("does not fit"))],
    );
}
