//! The value rules and row handling. Tests against ClickHouse show that it reads the bytes alike.

mod typed;

use std::sync::Arc;

use chsink_crds::spec;

use super::*;
use crate::reader::Format;
use crate::schema::Schema;

const NOW: i64 = 1_741_064_767_089_000_000;

fn plan(columns: &[(&str, &str)], table: &str) -> Arc<Plan> {
    let table: spec::Table = serde_saphyr::from_str(&format!("{{name: t, {table}}}")).unwrap();
    Arc::new(Plan::compile(&table, &Schema::of(columns)).unwrap())
}

fn input(body: &str) -> Input<'_> {
    Input {
        body: body.as_bytes(),
        format: &Format::JSON,
        received_at: NOW,
        first_record: 0,
        first_line: 1,
        first_version: None,
    }
}

fn read(plan: &Arc<Plan>, body: &str) -> (Block, Findings) {
    let mut block = Block::new(Arc::clone(plan));
    let findings = block.read(input(body), Limits::NONE, |_| true).unwrap();
    (block, findings)
}

fn bytes(mut block: Block) -> Vec<u8> {
    let mut out = Vec::new();
    block.finish();
    Insert::new(&block, 0..block.rows(), RowDefaults::Typed).write(&mut out).unwrap();
    out
}

/// The integer that a column stores for a JSON value, or why it rejects it.
fn stored(of: &str, options: &str, value: &str) -> Result<i128, String> {
    let plan = plan(&[("v", of)], &format!("columns: [{{name: v, {options}}}]"));
    let (block, findings) = read(&plan, &format!("{{\"v\":{value}}}"));
    if let Some(rejected) = findings.rejected.first() {
        return Err(rejected.cause.reason());
    }
    let column::Column::Fixed { bytes, .. } = &block.slots[0].column else { panic!("{of}") };
    let negative = bytes[bytes.len() - 1] >= 0x80
        && !matches!(of, "Date" | "DateTime")
        && !of.starts_with('U');
    let mut wide = [if negative { 0xff } else { 0 }; 16];
    wide[..bytes.len()].copy_from_slice(bytes);
    Ok(i128::from_le_bytes(wide))
}

#[track_caller]
fn check(of: &str, options: &str, cases: &[(&str, Result<i128, &str>)]) {
    for (value, expected) in cases {
        match (stored(of, options, value), expected) {
            (Err(reason), Err(part)) => assert!(reason.contains(part), "{of} {value}: {reason}"),
            (found, expected) => assert_eq!(found, expected.map_err(Into::into), "{of} {value}"),
        }
    }
}

#[test]
fn integers_are_exact_or_rejected() {
    let (range, fraction, kind) = (Err("does not fit"), Err("has a fraction"), Err("not a valid"));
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
        &[("\"0x10\"", kind), ("\"1,000\"", kind), ("\".\"", kind), ("[1]", kind), ("NaN", kind)],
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
fn a_time_is_read_in_each_usual_spelling() {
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
    let (range, unit) = (Err("does not fit"), Err("`unit`"));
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
fn symbols_take_their_usual_spellings() {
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

/// Whether two bodies give the same block, and how many records the first had rejected.
#[track_caller]
fn same_rows(plan: &Arc<Plan>, body: &str, clean: &str, rejected: usize) {
    let ((block, findings), (expected, none)) = (read(plan, body), read(plan, clean));
    assert_eq!(
        (findings.rejected.len(), none.rejected),
        (rejected, vec![]),
        "{:?}",
        findings.rejected
    );
    assert_eq!(bytes(block).escape_ascii().to_string(), bytes(expected).escape_ascii().to_string());
}

#[test]
fn a_bad_row_leaves_nothing_in_any_column() {
    let plan = plan(
        &[("s", "String"), ("m", "Map(UInt8, Array(Nullable(UInt8)))"), ("d", "UInt8 DEFAULT")],
        "",
    );
    let good = r#"{"s":"a","m":{"1":[1,null]}}"#;
    for bad in [
        r#"{"s":"x","d":1,"m":{"2":[3,300]}}"#,
        r#"{"s":"x","m":{"2":[3],"k":[]}}"#,
        r#"{"d":1,"m":{"2":[3,"#,
    ] {
        same_rows(&plan, &format!("{good}\n{bad}\n{good}"), &good.repeat(2), 1);
    }
}

#[test]
fn the_last_duplicate_wins_even_over_a_bad_value() {
    let plan = plan(&[("n", "UInt8"), ("k", "UInt8"), ("o.a", "UInt8")], "");
    same_rows(&plan, r#"{"n":"x","k":1," N ":2,"k":null,"o":{"a":1},"o":{}}"#, r#"{"n":2}"#, 0);
    same_rows(&plan, r#"{"n":1}{"n":2,"n":"x"}{"n":3,"n":null}"#, r#"{"n":1}"#, 2);
}

#[test]
fn a_path_crosses_objects_and_dotted_names_and_may_share_its_field() {
    let columns = [("a", "UInt8"), ("whole", "String"), ("at", "DateTime")];
    let mapped = plan(
        &columns,
        "columns: [{name: a, from: x.y.z}, {name: whole, from: x}, {name: at, from: $received_at}]",
    );
    let (block, findings) = read(&mapped, r#"{"x": {"y.z": 7, "w": 1}, "at": 5}"#);
    assert_eq!(findings.unknown, [("x.w".into(), 1), ("at".into(), 1)]);
    let direct =
        read(&plan(&columns, ""), r#"{"a":7,"whole":"{\"y.z\":7,\"w\":1}","at":1741064767}"#);
    assert_eq!(bytes(block), bytes(direct.0));
}

#[test]
fn a_name_that_two_columns_match_by_case_is_unknown() {
    let (_, findings) = read(&plan(&[("id", "UInt8"), ("ID", "UInt8")], ""), r#"{"Id":1}"#);
    assert_eq!((findings.rejected.len(), findings.unknown), (1, vec![("Id".into(), 1)]));
}

#[test]
fn nested_columns_take_objects_or_lists_and_stay_of_one_length() {
    let plan = plan(&[("n.k", "Array(String)"), ("n.v", "Array(UInt8)")], "");
    let clean = r#"{"n.k":["a",""],"n.v":[0,2]}"#;
    same_rows(&plan, r#"{"n":[{"k":"a"},{"v":1,"v":2}]}{"n":[{"v":300}]}{"n":[1]}"#, clean, 2);
    same_rows(&plan, r#"{"n":{"k":["a"]}}{"n.k":["a"],"n.v":[]}"#, r#"{"n.k":["a"],"n.v":[0]}"#, 1);
}

#[test]
fn endless_distinct_field_names_are_counted_without_being_kept() {
    let plan = plan(&[("n", "UInt8")], "");
    let body: String = (0..10_000).map(|key| format!("{{\"k{key}\":1,\"N\":2}}")).collect();
    let (block, findings) = read(&plan, &body);
    assert_eq!(block.rows(), 10_000);
    assert_eq!(findings.unknown.iter().map(|(_, count)| count).sum::<u64>(), 10_000);
    assert!(findings.unknown.len() <= 4096);
}

#[test]
fn joined_blocks_equal_one_block_whichever_columns_each_supplied() {
    let plan = plan(
        &[("a", "UInt8 DEFAULT"), ("b", "Array(String) DEFAULT"), ("c", "Nullable(String)")],
        "",
    );
    let mut random = fastrand::Rng::with_seed(5);
    let rows = [
        r#"{"a":1}"#,
        r#"{"b":["x"]}"#,
        r#"{"c":"y","a":null}"#,
        r#"{"a":2,"b":[]}"#,
        r#"{"b":["z"],"a":-1}"#,
    ];
    for _ in 0..500 {
        let mut body =
            || (0..random.u8(..4)).map(|_| random.choice(rows).unwrap()).collect::<String>();
        let bodies = [body(), body(), body()];
        let mut joined = Block::new(Arc::clone(&plan));
        bodies.iter().for_each(|body| assert!(joined.append(&read(&plan, body).0, 0)));
        assert_eq!(bytes(joined), bytes(read(&plan, &bodies.concat()).0));
    }
}

#[test]
fn a_block_past_its_limit_lets_go_and_still_checks_every_row() {
    let mut block = Block::new(plan(&[("f", "FixedString(1000)")], ""));
    let body = r#"{"f":""}"#.repeat(5000) + "{}";
    let findings = block
        .read(input(&body), Limits { block_bytes: 100_000, ..Limits::NONE }, |_| true)
        .unwrap();
    assert!(findings.overflowed && block.memory() < 300_000);
    assert_eq!((findings.records, findings.rejected[0].record), (5001, 5000));
}

#[test]
fn a_tuple_reads_alike_whatever_order_its_fields_come_in() {
    let names = ["a", "ab", "b", "a_name_of_more_than_16_bytes"];
    let of = format!("Tuple({} UInt8)", names.join(" UInt8, "));
    let (plan, mut random) = (plan(&[("t", &of)], ""), fastrand::Rng::with_seed(9));
    let (mut objects, mut lists) = (String::new(), String::new());
    for _ in 0..500 {
        let mut values = [0; 4];
        let field = |_| {
            let (at, value) = (random.usize(..5), random.u8(..));
            values.get_mut(at).into_iter().for_each(|last| *last = value);
            format!("\"{}\":{value}", names.get(at).unwrap_or(&"stray"))
        };
        objects += &format!("{{\"t\":{{{}}}}}\n", (0..4).map(field).collect::<Vec<_>>().join(","));
        lists += &format!("{{\"t\":{values:?}}}\n");
    }
    same_rows(&plan, &objects, &lists, 0);
}

#[test]
fn a_record_that_would_be_mostly_padding_is_rejected_and_its_neighbours_are_kept() {
    let big = "FixedString(4000000)";
    let wide = format!("Tuple(a UInt8, b Nullable({big}))");
    // The items go where the `@` is.
    let cases = [
        (format!("Array({big})"), "[@]", "null"),
        (format!("Array({big})"), "[@]", r#""a""#),
        (format!("Array(Nullable({big}))"), "[@]", "null"),
        (format!("Array(Array({big}))"), "[@]", "[null]"),
        (format!("Map(String, {big})"), "{@}", r#""k":null"#),
        (format!("Array({wide})"), "[@]", "null"),
        (format!("Array({wide})"), "[@]", "{}"),
        (format!("Array({wide})"), "[@]", "[1]"),
        (format!("Array({wide})"), r#"{"a":[@]}"#, "1"),
        (format!("Variant(Array({big}), String)"), "[@]", "null"),
        ("Array(QBit(Float32, 1000000))".into(), "[@]", "null"),
    ];
    let cases = cases.iter().map(|(of, value, item)| (vec![("v", of.as_str())], *value, *item));
    let list = format!("Array({big})");
    let nested = [("[@]", "{}"), (r#"[@,{"b":""}]"#, "{}"), (r#"{"a":[@]}"#, "1")];
    let columns = vec![("v.a", "Array(UInt8)"), ("v.b", list.as_str())];
    for (columns, value, item) in cases.chain(nested.map(|(v, item)| (columns.clone(), v, item))) {
        let record =
            |items| format!("{{\"v\":{}}}\n", value.replace('@', &vec![item; items].join(",")));
        let (block, found) = read(&plan(&columns, ""), &[1, 10_000, 1].map(record).concat());
        let [Rejected { record: 1, cause, .. }] = &found.rejected[..] else {
            panic!("{columns:?} {value}: {:?}", found.rejected);
        };
        assert!(cause.cause.contains("padded to 128 MiB"), "{columns:?} {value}: {cause}");
        assert!(block.rows() == 2 && block.memory() < 20_000_000, "{columns:?} {value}");
    }
}

#[test]
fn a_block_is_measured_after_each_record_with_much_padding() {
    let mut block = Block::new(plan(&[("v", "Array(FixedString(1000000))")], ""));
    let limits = Limits { block_bytes: 2_500_000, ..Limits::NONE };
    let found = block.read(input(&r#"{"v":[null]}"#.repeat(10)), limits, |_| true).unwrap();
    // It was emptied at every third record, and not just at the end.
    assert!(found.overflowed && found.rejected.is_empty() && block.rows() == 1);
}

#[test]
fn a_record_of_nulls_is_told_apart_from_one_whose_fields_match_nothing() {
    let plan = plan(&[("id", "UInt8"), ("user.name", "String")], "");
    for (record, cause) in [
        (r#"{"id":null,"other":1}"#, "all null"),
        (r#"{"id":""}"#, "all null or empty"),
        (r#"{"user":null}"#, "all null"),
        (r#"{"user":{"name":null}}"#, "all null"),
        (r#"{"id":1} {"other":1}"#, "check its field names"),
        (r#"{"user":{"other":1}}"#, "check its field names"),
    ] {
        let found = read(&plan, record).1.rejected[0].cause.reason();
        assert!(found.contains(cause), "{record}: {found}");
    }
}
