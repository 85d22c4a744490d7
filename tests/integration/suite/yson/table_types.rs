//! The types of a YTsaurus table, in each of their modes.

use super::binary_string;
use crate::support::*;

/// A column's type, its `unit`, a value, and what is stored or a part of the reason why not.
type Case = (&'static str, Option<&'static str>, Vec<u8>, Result<&'static str, &'static str>);

fn stores(of: &'static str, value: impl Into<Vec<u8>>, stored: &'static str) -> Case {
    (of, None, value.into(), Ok(stored))
}

fn rejects(of: &'static str, value: impl Into<Vec<u8>>, reason: &'static str) -> Case {
    (of, None, value.into(), Err(reason))
}

fn in_micros(case: Case) -> Case {
    (case.0, Some("Microseconds"), case.2, case.3)
}

fn check(cases: &[Case]) {
    let definitions = cases.iter().enumerate().map(|(n, case)| format!(", c{n} {}", case.0));
    let rig = rig(&format!("id UInt8{}", String::from_iter(definitions)));
    let units = cases.iter().enumerate();
    let units =
        units.filter_map(|(n, case)| Some(json!({"name": format!("c{n}"), "unit": case.1?})));
    rig.configure(json!({"tables": [{"name": "t", "columns": Vec::from_iter(units)}]}));
    let server = serve(&rig);
    for (n, (of, _, value, expected)) in cases.iter().enumerate() {
        let body = [format!("{{id={n};c{n}=").as_bytes(), value, b"}"].concat();
        let reply = server.accept("t?format=yson&wait=stored", body);
        let stored = rig.database.query(&format!("SELECT c{n} FROM t WHERE id = {n}"));
        let right = match expected {
            Ok(text) => stored == *text && reply["rejected"] == 0,
            Err(part) => {
                reply["errors"][0]["reason"].as_str().is_some_and(|why| why.contains(part))
            }
        };
        assert!(right, "{} into {of}: {stored} {reply}, not {expected:?}", value.escape_ascii());
    }
}

#[test]
fn times_are_stored_in_their_unit_or_rejected() {
    let micros = "DateTime64(6, 'UTC')";
    check(&[
        stores("Date", "20151u", "2025-03-04"),
        stores("Date32", "-1", "1969-12-31"),
        stores("DateTime('UTC')", "1741064767u", "2025-03-04 05:06:07"),
        stores("DateTime64(3, 'UTC')", "1741064767089123u", "2025-03-04 05:06:07.089"),
        stores("DateTime64(3, 'UTC')", "1741064767089u", "2025-03-04 05:06:07.089"),
        stores(micros, "1741064767089123u", "2025-03-04 05:06:07.089123"),
        stores(micros, "0u", "1970-01-01 00:00:00.000000"),
        stores(micros, "\"2025-03-04T05:06:07.089123Z\"", "2025-03-04 05:06:07.089123"),
        // These are 1970-02-01, 1970-01-01 01:00 and 9999-12-31, which could be times in other
        // units.
        rejects(micros, "2678400000000u", "`unit`"),
        rejects(micros, "3600000000u", "`unit`"),
        rejects(micros, "253402214400000000", "`unit`"),
        rejects(micros, "-1", "`unit`"),
        in_micros(stores(micros, "2678400000000u", "1970-02-01 00:00:00.000000")),
        in_micros(stores(micros, "-1", "1969-12-31 23:59:59.999999")),
        stores("Int64", "-5000001", "-5000001"),
        stores("Time64(6)", "-5000001", "-00:00:05.000001"),
        rejects("Time64(6)", "3600", "`unit`"),
        in_micros(stores("Time64(6)", "3600", "00:00:00.003600")),
    ]);
}

fn decimal(scaled: i128, width: usize) -> Vec<u8> {
    let extension = [if scaled < 0 { 0xff } else { 0 }; 16];
    let mut bytes = [extension, scaled.to_be_bytes()].concat().split_off(32 - width);
    bytes[0] ^= 0x80;
    binary_string(&bytes)
}

#[test]
fn decimals_are_read_in_either_mode() {
    check(&[
        stores("Decimal(5, 4)", binary_string(b"\x80\x00\x7a\xb7"), "3.1415"),
        stores("Decimal(9, 2)", decimal(-999_999_999, 4), "-9999999.99"),
        stores("Decimal(9, 9)", decimal(-5, 4), "-0.000000005"),
        stores("Decimal(9, 0)", "abcd", "-513645724"),
        stores("Decimal(18, 2)", decimal(12_345, 8), "123.45"),
        stores("Decimal(18, 2)", decimal(12_345, 4), "123.45"),
        stores(
            "Decimal(38, 37)",
            decimal(1 - 10_i128.pow(38), 16),
            "-9.9999999999999999999999999999999999999",
        ),
        stores("Decimal(76, 40)", decimal(-12, 32), "-0.0000000000000000000000000000000000000012"),
        stores("Decimal(9, 2)", "\"12.5\"", "12.5"),
        stores("Decimal(38, 2)", "\"9876543210123.45\"", "9876543210123.45"),
        stores("Decimal(9, 2)", "7", "7"),
        rejects("Decimal(3, 2)", decimal(1000, 4), "does not fit"),
        rejects("Decimal(9, 2)", decimal(i32::MAX.into(), 4), "nan"),
        rejects("Decimal(18, 2)", decimal((1 - i64::MAX).into(), 8), "-inf"),
        rejects("Decimal(18, 2)", "none", "not a valid"),
        rejects("Decimal(38, 2)", "\"not a number yet\"", "not a valid"),
    ]);
}

#[test]
fn uuids_are_read_in_each_mode() {
    let id = "61626364-6566-6768-696a-6b6c6d6e6f70";
    check(&[
        stores("UUID", binary_string(b"abcdefghijklmnop"), id),
        stores("UUID", "\"61626364-65666768-696a6b6c-6d6e6f70\"", id),
        stores("UUID", format!("\"{id}\""), id),
        stores("UUID", "\"1a2b-3c4-5d6-7e8\"", "00001a2b-0000-03c4-0000-05d6000007e8"),
        rejects("UUID", "\"1-2-3\"", "not a valid UUID"),
    ]);
}

#[test]
fn composite_types_fill_their_relatives() {
    let pair = "Tuple(a UInt8, b Nullable(String))";
    check(&[
        stores("Map(String, UInt8)", "[[a;1];[b;2];]", "{'a':1,'b':2}"),
        stores("Map(String, UInt8)", "{a=1}", "{'a':1}"),
        stores("Map(Int8, Array(Decimal(9, 0)))", "[[-1;[\"\\x80\\0\\0\\5\"]]]", "{-1:[5]}"),
        stores(pair, "{b=x;a=1}", "(1,'x')"),
        stores(pair, "[1;x]", "(1,'x')"),
        stores(pair, "[1]", "(1,NULL)"),
        stores("Array(Nullable(Int8))", "[#;[#];[5;];[[6]]]", "[NULL,NULL,5,6]"),
        stores("Nullable(Bool)", "[%true]", "true"),
        stores("Array(Int8)", "[5]", "[5]"),
        stores("String", "[a]", "[\"a\"]"),
        rejects("Int8", "[1;2]", "not a valid Int8"),
        stores("Array(Variant(Int64, String))", "[[n;5];[1;x];[0u;#];7]", "[5,'x',NULL,7]"),
        stores("Tuple(String, Int8)", "[n;5]", "('n',5)"),
        stores("Int8", "<a=[1]>5", "5"),
    ]);
}
