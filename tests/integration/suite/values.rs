//! The value rules: a value is stored exactly, or its row is rejected.

use chsink_harness::is_release_before;

use crate::support::*;

pub const REJECTED: &str = "rejected";
pub const FORMATS: [&str; 3] = ["Native", "RowBinary", "ArrowStream"];

/// Whether the ClickHouse under test has all the types in `text`, and can be sent them.
pub fn release_has(text: &str) -> bool {
    let first_releases = [
        ("JSON", [25, 5]),
        ("BFloat16", [25, 5]),
        ("Time", [25, 8]),
        ("Time64", [25, 8]),
        ("Geometry", [26, 3]),
        ("QBit", [26, 3]),
        ("MultiPoint", [26, 11]),
    ];
    let has_word = |word| text.split(|c: char| !c.is_alphanumeric()).any(|found| found == word);
    let lacks_nullable_tuple = text.contains("Nullable(Tuple") && is_release_before([26, 3]);
    !lacks_nullable_tuple
        && !first_releases
            .into_iter()
            .any(|(name, first)| has_word(name) && is_release_before(first))
}

/// Whether it can be sent those types as ArrowStream.
pub fn release_takes_as_arrow(text: &str) -> bool {
    let is_union = ["Variant", "Dynamic", "Geometry"].iter().any(|of| text.contains(of));
    let is_misread = (text.contains("Tuple()") && is_release_before([25, 5]))
        || (text.contains("Nullable(Tuple") && is_release_before([26, 7]));
    !is_union && !is_misread
}

/// Sends each JSON value to a column of its type in each insert format, and compares what
/// ClickHouse then prints. For a Variant or Dynamic that is the value's type, a space and the
/// value.
#[track_caller]
pub fn check(types: &[(&str, &[(&str, &str)])]) {
    check_with(json!({}), types);
}

/// [`check`], with this entry for the table in the spec. Its columns are `c0`, `c1` and so on.
#[track_caller]
pub fn check_with(table: Value, types: &[(&str, &[(&str, &str)])]) {
    let types = Vec::from_iter(types.iter().copied().filter(|(name, _)| release_has(name)));
    if types.is_empty() {
        return;
    }
    let columns = types.iter().enumerate().map(|(n, (name, _))| format!(", c{n} {name}"));
    let rig = rig_with(&format!("id UInt64{}", columns.collect::<String>()), table);
    let of_column = |n: usize| types[n].1.iter().map(move |case| (n, case));
    let cases: Vec<_> = (0..types.len()).flat_map(of_column).enumerate().collect();
    let line =
        |(id, (n, (input, _))): &(_, (_, &(_, _)))| format!("{{\"c{n}\":{input},\"id\":{id}}}\n");
    let shown = |(n, (name, _)): (usize, &(&str, _))| {
        match name.split('(').next().unwrap() {
            "Variant" | "Geometry" => format!("SELECT id, toString(variantType(c{n})) FROM t"),
            "Dynamic" => format!("SELECT id, dynamicType(c{n}) FROM t"),
            _ => "SELECT id FROM t".into(),
        }
        .replace(" FROM", &format!(", c{n} FROM"))
    };
    let can_be_arrow = types.iter().all(|(name, _)| release_takes_as_arrow(name));
    let formats = if can_be_arrow { &FORMATS } else { &FORMATS[..2] };

    let mut wrong = Vec::new();
    for format in formats {
        rig.configure(json!({"clickhouse": {"insertFormat": format}}));
        let reply = serve(&rig).accept("t?wait=stored", cases.iter().map(line).collect::<String>());
        assert_ne!(reply["stored"], false, "{format}: {reply}");
        let stored: Vec<_> =
            types.iter().enumerate().map(|of| rig.database.sorted(&shown(of))).collect();
        for (id, (n, (input, expected))) in &cases {
            let value = stored[*n].iter().find_map(|row| row.strip_prefix(&format!("{id}\t")));
            let value = value.map(|value| value.replace('\t', " "));
            let mut errors = reply["errors"].as_array().into_iter().flatten();
            let error = errors.find(|error| error["line"] == id + 1);
            let named = error.is_some_and(|error| error["column"] == format!("c{n}"));
            if value.as_deref().or(named.then_some(REJECTED)) != Some(expected) {
                let name = types[*n].0;
                wrong.push(format!(
                    "{format}: {input} into {name}: expected {expected}, got {value:?} {error:?}"
                ));
            }
        }
        rig.database.query("TRUNCATE t");
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_recorded_case_gives_its_result() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../../cases/values.json")).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let texts = |list: &Value| list.as_array().unwrap().iter().map(text).collect::<Vec<_>>();
    for case in cases.iter().filter(|case| release_has(&text(&case["columns"]))) {
        let rig = rig(&text(&case["columns"]));
        let reply = serve(&rig).accept("t?wait=stored", texts(&case["input"]).join("\n"));
        let stored = rig.database.sorted(&format!("SELECT {} FROM t", text(&case["select"])));
        let expected = (texts(&case["stored"]), &case["rejected"]);
        assert_eq!((stored, &reply["rejected"]), expected, "{}: {reply}", case["name"]);
    }
}

#[test]
fn every_integer_type_takes_its_limits_and_nothing_beyond() {
    let mut limits = Vec::new();
    for bits in [8, 16, 32, 64, 128] {
        let signed = i128::MAX >> (128 - bits);
        let unsigned = u128::MAX >> (128 - bits);
        // No power of two ends in 0, so adding one to the last digit never carries.
        let beyond = |n: String| {
            let (rest, last) = n.split_at(n.len() - 1);
            format!("{rest}{}", last.parse::<u8>().unwrap() + 1)
        };
        let min = (-signed - 1).to_string();
        let max = signed.to_string();
        limits.push((format!("Int{bits}"), [min.clone(), max.clone(), beyond(min), beyond(max)]));
        let max = unsigned.to_string();
        limits.push((format!("UInt{bits}"), ["0".into(), max.clone(), "-1".into(), beyond(max)]));
    }
    let cases: Vec<[(&str, &str); 4]> = limits
        .iter()
        .map(|(_, [min, max, below, above])| {
            [(&**min, &**min), (max, max), (below, REJECTED), (above, REJECTED)]
        })
        .collect();
    check(&Vec::from_iter(
        limits.iter().zip(&cases).map(|((name, _), cases)| (&**name, &cases[..])),
    ));
}

#[test]
fn integers_are_exact_in_any_spelling() {
    check(&[(
        "Int64",
        &[
            (r#""42""#, "42"),
            (r#""-42""#, "-42"),
            ("42.0", "42"),
            ("1e3", "1000"),
            ("1.5E+1", "15"),
            ("1200e-2", "12"),
            ("-0", "0"),
            ("9007199254740993.0", "9007199254740993"),
            ("true", "1"),
            ("false", "0"),
            ("null", "0"),
            (r#""""#, "0"),
            ("0e999999999999", "0"),
            ("1.5", REJECTED),
            ("1.0000000000000000000000000000000000000000001", REJECTED),
            ("1e-1", REJECTED),
            ("1e19", REJECTED),
            ("1e999999999999", REJECTED),
            (r#""4 2""#, REJECTED),
            (r#""0x10""#, REJECTED),
            (r#""-""#, REJECTED),
            ("[1]", REJECTED),
            ("{}", REJECTED),
        ],
    )]);
}

#[test]
fn floats_take_the_nearest_value() {
    check(&[
        (
            "Float64",
            &[
                ("0.1", "0.1"),
                ("0.30000000000000004", "0.30000000000000004"),
                ("9007199254740993", "9007199254740992"),
                ("1.7976931348623157e308", "1.7976931348623157e308"),
                ("5e-324", "5e-324"),
                ("1e-999", "0"),
                ("-0.0", "-0"),
                (r#""2.5""#, "2.5"),
                (r#""NaN""#, "nan"),
                (r#""inf""#, "inf"),
                (r#""-inf""#, "-inf"),
                ("1e309", REJECTED),
                (r#""1e309""#, REJECTED),
                (r#""1.5x""#, REJECTED),
            ],
        ),
        (
            "Float32",
            &[
                ("0.1", "0.1"),
                // Rounding through a Float64 would give 1.
                ("1.00000005960464477539062500001", "1.0000001"),
                ("3.4028235e38", "3.4028235e38"),
                ("1e39", REJECTED),
            ],
        ),
    ]);
}

#[test]
fn decimals_round_half_away_from_zero_and_never_overflow() {
    let widest = "9999999999999999999999999999.9999999999";
    check(&[
        (
            "Decimal(4, 2)",
            &[
                ("1.005", "1.01"),
                ("-1.005", "-1.01"),
                ("1.00499999999999999999999999999999999999999999", "1"),
                (r#""12.3""#, "12.3"),
                ("1234e-2", "12.34"),
                ("1e-50", "0"),
                ("99.994", "99.99"),
                ("99.995", REJECTED),
                ("-100", REJECTED),
                (r#""NaN""#, REJECTED),
            ],
        ),
        ("Decimal(18, 0)", &[("999999999999999999", "999999999999999999"), ("1e18", REJECTED)]),
        (
            "Decimal(38, 10)",
            &[(widest, widest), ("1e28", REJECTED), ("-0.00000000005", "-0.0000000001")],
        ),
    ]);
}

#[test]
fn booleans_take_their_usual_words() {
    check(&[(
        "Bool",
        &[
            ("true", "true"),
            ("false", "false"),
            ("1", "true"),
            (r#""0""#, "false"),
            (r#""TRUE""#, "true"),
            (r#""Yes""#, "true"),
            (r#""no""#, "false"),
            ("2", REJECTED),
            (r#""maybe""#, REJECTED),
        ],
    )]);
}

#[test]
fn strings_keep_text_and_take_other_values_as_json() {
    check(&[
        (
            "String",
            &[
                (r#""""#, ""),
                (r#"" é 日本 😀 ""#, " é 日本 😀 "),
                (r#""\u00e9\ud83d\ude00\/\"""#, "é😀/\""),
                (r#""\b\f\n\r\t\\\u0000""#, r"\b\f\n\r\t\\\0"),
                (r#""\ude00 \ud83d\u0041""#, "\u{fffd} \u{fffd}A"),
                ("1.50", "1.50"),
                ("true", "true"),
                (r#"[1,{"a":null}]"#, r#"[1,{"a":null}]"#),
                ("null", ""),
            ],
        ),
        ("Nullable(String)", &[(r#""""#, ""), ("null", r"\N"), (r#""null""#, "null")]),
        ("LowCardinality(Nullable(String))", &[(r#""a""#, "a"), ("null", r"\N")]),
        ("FixedString(3)", &[(r#""abc""#, "abc"), (r#""é""#, r"é\0"), (r#""éé""#, REJECTED)]),
    ]);
}

#[test]
fn an_escape_is_found_at_every_offset_in_a_string() {
    let texts = (0..130).map(|n| format!("{}\"é{}", "a".repeat(n), "b".repeat(130 - n)));
    let pairs: Vec<_> = texts.map(|text| (json!(text).to_string(), text)).collect();
    check(&[("String", &Vec::from_iter(pairs.iter().map(|(json, text)| (&**json, &**text))))]);
}

#[test]
fn times_are_read_from_rfc_3339_and_its_relatives() {
    let second = "2025-03-04 05:06:07.000";
    let milli = "2025-03-04 05:06:07.089";
    check(&[
        (
            "DateTime64(3, 'UTC')",
            &[
                (r#""2025-03-04T05:06:07Z""#, second),
                (r#""2025-03-04t05:06:07z""#, second),
                (r#""2025-03-04 05:06:07""#, second),
                (r#""2025-03-04T06:06:07+0100""#, second),
                (r#""2025-03-03T23:36:07-05:30""#, second),
                (r#""2025-03-04 05:06:07,089""#, milli),
                (r#""2025-03-04T05:06:07.089999999Z""#, milli),
                (r#""2025-03-04T05:06:07.089999999999Z""#, milli),
                (r#""2025-03-04""#, "2025-03-04 00:00:00.000"),
                (r#""Tue, 04 Mar 2025 06:06:07 +0100""#, second),
                (r#""Tue, 04 Mar 2025 05:06:07 GMT""#, second),
                (r#""04/Mar/2025:06:06:07 +0100""#, second),
                (r#""1969-12-31T23:59:59.5Z""#, "1969-12-31 23:59:59.500"),
                (r#""2024-02-29T00:00:00Z""#, "2024-02-29 00:00:00.000"),
                (r#""2025-02-29T00:00:00Z""#, REJECTED),
                (r#""2025-03-04T25:00:00Z""#, REJECTED),
                (r#""2025-03-04T05:06:07Z and more""#, REJECTED),
                (r#""03/04/2025""#, REJECTED),
                ("true", REJECTED),
            ],
        ),
        (
            "DateTime('Europe/Berlin')",
            &[
                (r#""2025-01-01 12:00:00""#, "2025-01-01 12:00:00"),
                (r#""2025-07-01 12:00:00""#, "2025-07-01 12:00:00"),
                (r#""2025-07-01T12:00:00.999Z""#, "2025-07-01 14:00:00"),
            ],
        ),
        (
            "DateTime",
            &[
                (r#""2106-02-07 06:28:15""#, "2106-02-07 06:28:15"),
                (r#""2106-02-07 06:28:16""#, REJECTED),
                (r#""1969-12-31 23:59:59""#, REJECTED),
            ],
        ),
        (
            "DateTime64(9)",
            &[
                (r#""2025-03-04T05:06:07.123456789Z""#, "2025-03-04 05:06:07.123456789"),
                (r#""2263-01-01T00:00:00Z""#, REJECTED),
            ],
        ),
        ("Nullable(DateTime)", &[(r#""""#, r"\N"), ("null", r"\N")]),
    ]);
}

#[test]
fn a_number_is_a_time_only_where_its_unit_is_plain() {
    check(&[(
        "DateTime64(6, 'UTC')",
        &[
            ("0", "1970-01-01 00:00:00.000000"),
            ("1741064767", "2025-03-04 05:06:07.000000"),
            ("1741064767.123456", "2025-03-04 05:06:07.123456"),
            ("1.741064767e9", "2025-03-04 05:06:07.000000"),
            (r#""1741064767089""#, "2025-03-04 05:06:07.089000"),
            ("1741064767089.5", "2025-03-04 05:06:07.089500"),
            ("1741064767089123999", "2025-03-04 05:06:07.089123"),
            ("1500", REJECTED),
            ("20250304", REJECTED),
            ("17410647670", REJECTED),
            ("-1741064767", REJECTED),
        ],
    )]);
    let rig = rig("ts DateTime");
    assert_mentions(&serve(&rig).accept("t", r#"{"ts":1500}"#)["errors"].to_string(), &["unit"]);
}

#[test]
fn a_date_is_the_date_as_written_or_a_count_of_days() {
    check(&[
        (
            "Date",
            &[
                (r#""2025-03-04T23:30:00-08:00""#, "2025-03-04"),
                (r#""2149-06-06""#, "2149-06-06"),
                (r#""2149-06-07""#, REJECTED),
                (r#""1969-12-31""#, REJECTED),
                (r#""20151""#, "2025-03-04"),
                ("65536", REJECTED),
            ],
        ),
        (
            "Date32",
            &[
                (r#""1900-01-01""#, "1900-01-01"),
                (r#""2299-12-31""#, "2299-12-31"),
                ("-1", "1969-12-31"),
                ("1741064767", REJECTED),
            ],
        ),
    ]);
}

#[test]
fn enums_uuids_and_addresses_take_their_usual_spellings() {
    let uuid = "01234567-89ab-cdef-0123-456789abcdef";
    check(&[
        (
            r"Enum16('a\'b' = -300, 'c,d)=' = 1, '' = 4, '4' = 7)",
            &[
                (r#""a'b""#, r"a\'b"),
                ("-300", r"a\'b"),
                (r#""c,d)=""#, "c,d)="),
                (r#""4""#, "4"),
                ("4", ""),
                ("2", REJECTED),
                (r#""C,D)=""#, REJECTED),
            ],
        ),
        (
            "UUID",
            &[
                (r#""01234567-89AB-CDEF-0123-456789abcdef""#, uuid),
                (r#""0123456789abcdef0123456789abcdef""#, uuid),
                (r#""{01234567-89ab-cdef-0123-456789abcdef}""#, uuid),
                (r#""01234567-89ab-cdef-0123-456789abcdeg""#, REJECTED),
                (r#""01234567-89ab-cdef-0123-456789abcde""#, REJECTED),
            ],
        ),
        (
            "IPv4",
            &[
                (r#""192.0.2.255""#, "192.0.2.255"),
                (r#""192.0.2.256""#, REJECTED),
                (r#""192.0.2""#, REJECTED),
                (r#""192.0.2.1.""#, REJECTED),
                (r#""2001:db8::1""#, REJECTED),
            ],
        ),
        (
            "IPv6",
            &[
                (r#""2001:0DB8:0:0:0:0:0:1""#, "2001:db8::1"),
                (r#""192.0.2.1""#, "::ffff:192.0.2.1"),
                (r#""2001:db8:::1""#, REJECTED),
            ],
        ),
    ]);
}

#[test]
fn containers_apply_the_rules_to_each_element() {
    check(&[
        (
            "Array(Nullable(UInt8))",
            &[
                (r#"[1, "2", null]"#, "[1,2,NULL]"),
                ("[ ]", "[]"),
                ("[1,300]", REJECTED),
                (r#"{"a":1}"#, REJECTED),
            ],
        ),
        ("Array(UInt8)", &[("[1,null]", "[1,0]")]),
        (
            "Array(Array(LowCardinality(String)))",
            &[(r#"[["a"],[],["b",1]]"#, "[['a'],[],['b','1']]")],
        ),
        (
            "Map(UInt8, Date)",
            &[(r#"{"1":"2025-03-04"}"#, "{1:'2025-03-04'}"), (r#"{"x":0}"#, REJECTED)],
        ),
        (
            "Map(LowCardinality(String), Map(String, Nullable(Bool)))",
            &[(r#"{"\u0061":{"b":null},"c":{}}"#, "{'a':{'b':NULL},'c':{}}"), ("7", REJECTED)],
        ),
        ("SimpleAggregateFunction(sum, UInt64)", &[("7", "7"), ("-7", REJECTED)]),
    ]);
}
