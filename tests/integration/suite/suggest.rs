//! `chsink suggest`, whose table takes all of its input.

use fastrand::Rng;

use crate::new_columns::columns_of;
use crate::support::*;

/// Makes the suggested table `t`, loads `paths` into it, and returns the statement.
#[track_caller]
fn load(rig: &Rig, paths: &str) -> String {
    let statement = rig.run(&format!("suggest --table t {paths}")).exits(0).stdout;
    rig.database.query("DROP TABLE IF EXISTS t SYNC");
    rig.database.query(&statement);
    let checked = rig.run(&format!("check --config sink.json --table t --strict {paths}"));
    assert_eq!(checked.code, Some(0), "{paths}: {statement}\n{}", checked.text());
    assert_mentions(&checked.stdout, &["Deduplicated"]);
    rig.run(&format!("send --config sink.json --table t {paths}")).exits(0);
    statement
}

#[test]
fn json_gets_types_that_hold_every_value() {
    let rig = Rig::new(BINARY);
    let row = |n: u64| {
        let user =
            if n == 3 { json!({"name": "a"}) } else { json!({"name": format!("u{n}"), "age": n}) };
        json!({
            "at": format!("2025-03-04T05:06:{:02}.5+01:00", n % 60), "big": if n == 99 { u64::MAX } else { n },
            "by_id": {format!("k{n}"): n}, "code": format!("{n:03}"), "day": "2025-03-04",
            "id": format!("01234567-89ab-cdef-0123-{n:012}"), "ip": format!("10.0.0.{n}"),
            "ips": ["::1", "10.0.0.1"], "level": (["info", "warn"][n as usize % 2]),
            "maybe": (n > 0).then_some(n as f64 / 2.0), "nearly": if n == 199 { "soon".into() } else { format!("10.0.0.{n}") },
            "user": user,
        })
    };
    rig.write("a.jsonl", String::from_iter((0..200).map(|n| format!("{}\n", row(n)))));
    assert_mentions(&load(&rig, "a.jsonl"), &["ORDER BY (`level`, `at`)"]);
    let mut types = columns_of(&rig.database);
    types.sort();
    assert_eq!(
        types[..11],
        [
            "at DateTime64(9, 'UTC')",
            "big UInt64",
            "by_id Map(String, Nullable(Int64))",
            "code String",
            "day Date32",
            "id UUID",
            "ip IPv4",
            "ips Array(IPv6)",
            "level LowCardinality(String)",
            "maybe Nullable(Float64)",
            "nearly String",
        ]
    );
    assert_mentions(&types[11], &["Tuple(", "age Nullable(Int64)", "name String"]);
}

#[test]
fn csv_cells_become_numbers_only_where_nothing_is_lost() {
    let rig = Rig::new(BINARY);
    rig.write(
        "a.csv",
        "\u{feff}Monthly report\r\n\r\n;Order id;zip;price;paid;note;phone;hex\r\n\
         0;1;007;1.234,5;TRUE;;+15551234;12e34\r\n1;2;123;;false;a;+15551235;1\r\n",
    );
    load(&rig, "a.csv");
    assert_eq!(
        columns_of(&rig.database),
        [
            "  Int64",
            "Order id Int64",
            "zip String",
            "price Nullable(Float64)",
            "paid Bool",
            "note String",
            "phone String",
            "hex String"
        ]
    );
    assert_eq!(rig.database.sorted("SELECT zip, price FROM t"), ["007\t1234.5", "123\t\\N"]);

    rig.write("bare.csv", "1,a\n2,b\n");
    assert_mentions(
        &rig.run("suggest --table t bare.csv").exits(1).stderr,
        &["bare.csv", "no header"],
    );
}

#[test]
fn parquet_keeps_its_declared_types() {
    let rig = Rig::new(BINARY);
    pyarrow(
        &rig,
        r#"
from decimal import Decimal
m = pa.array([[("k", 7)]], pa.map_(pa.string(), pa.int32()))
pq.write_table(pa.table({"d": [Decimal("1.25")], "u": pa.array([bytes(16)], pa.uuid()), "m": m, "on": [dt.date(2025, 3, 4)], "b": [b"2001:db8::1:2:34"]}), "a.parquet")
"#,
    );
    load(&rig, "a.parquet");
    assert_eq!(
        columns_of(&rig.database),
        ["d Decimal(38, 2)", "u UUID", "m Map(String, Nullable(Int64))", "on Date32", "b String"]
    );
}

#[test]
fn a_broken_record_is_named_and_leaves_no_mark_and_no_rows_give_no_table() {
    let rig = Rig::new(BINARY);
    rig.write("a.jsonl", "{\"id\":1}\n{\"id\":\"x\",\"junk\":\n{\"id\":2}\n");
    let outcome = rig.run("suggest --table t a.jsonl").exits(3);
    assert_mentions(&outcome.stderr, &["a.jsonl:2"]);
    assert_mentions(&outcome.stdout, &["(\n    `id` Int64\n)"]);
    assert_eq!(rig.run("suggest --table t").exits(1).stdout, "");
    rig.run("suggest a.jsonl").exits(2);
}

const NAMES: [&str; 14] = [
    "a",
    "A",
    "b",
    "a.b",
    "a.c",
    "é 名",
    "x`); DROP TABLE t; --",
    "1",
    "null",
    "$date",
    " b",
    "\\'\n",
    "size0",
    "c.null",
];

/// Values of one `kind` are alike, so that a field often has a type other than String.
fn generated(rng: &mut Rng, kind: u64, depth: u32) -> Value {
    let mut shape = Rng::with_seed(if rng.u8(..40) == 0 { rng.u64(..) } else { kind });
    let mut pick = |texts: &[&str]| rng.choice(texts).unwrap().parse::<Value>().unwrap();
    match shape.u8(..if depth < 3 { 10 } else { 6 }) {
        0 => pick(&["1", "-9223372036854775808", "18446744073709551615", "null"]),
        1 => pick(&["0.5", "1e300", "7", "true"][..shape.usize(1..5)]),
        2 => pick(
            &[
                r#""2025-03-04T05:06:07Z""#,
                "null",
                r#""1899-01-01T00:00:00Z""#,
                r#""2025-03-30 02:30:00""#,
            ][..shape.usize(1..5)],
        ),
        3 => pick(&[r#""1.2.3.4""#, r#""::1""#, r#""""#][..shape.usize(1..4)]),
        4 => pick(&[r#""007""#, r#""NaN""#, r#""{1,2}""#, "null"]),
        5 => pick(&[r#""2025-03-04""#, r#""2025-02-30""#][..shape.usize(1..3)]),
        6 | 7 => {
            Value::from_iter((0..rng.usize(..3)).map(|_| generated(rng, kind / 3 + 1, depth + 1)))
        }
        _ => generated_object(rng, shape.u64(..), depth + 1),
    }
}

fn generated_object(rng: &mut Rng, kind: u64, depth: u32) -> Value {
    let mut shape = Rng::with_seed(kind);
    let names = if depth == 0 || shape.bool() { &NAMES[..] } else { &NAMES[..3] };
    let fields = Vec::from_iter(
        (0..if depth == 0 { 9 } else { 3 }).map(|_| (*shape.choice(names).unwrap(), shape.u64(..))),
    );
    let present = Vec::from_iter(fields.into_iter().filter(|_| rng.u8(..8) > 0));
    Value::from_iter(present.into_iter().map(|(name, kind)| (name, generated(rng, kind, depth))))
}

#[test]
fn generated_rows_all_fit_their_table() {
    let rig = Rig::new(BINARY);
    for seed in 0..setting("CHSINK_TEST_SEEDS", 30) {
        let mut rng = Rng::with_seed(seed);
        let row = |id| {
            let mut row = generated_object(&mut rng, seed, 0);
            row["id"] = json!(id);
            format!("{row}\n")
        };
        rig.write(&format!("{seed}.jsonl"), String::from_iter((0..12).map(row)));
        load(&rig, &format!("{seed}.jsonl"));
        assert_stored(&rig, "t", 0..12);
    }
}

#[test]
#[cfg_attr(not(has_public_data), ignore = "../shared/data is absent")]
fn the_public_files_all_fit_their_tables() {
    let rig = Rig::new(BINARY);
    // These have no rows, or a type that chsink refuses.
    let is_left_out = |name: &str| {
        ["no_batches", "zerolength", "null_trivial", "interval", ".gz"]
            .iter()
            .any(|it| name.contains(it))
    };
    for (folder, format) in
        [("nginx", "json"), ("cdc", "json"), ("yson", "yson"), ("arrow", "arrow")]
    {
        for file in std::fs::read_dir(chsink_harness::public_data(folder)).unwrap() {
            let path = file.unwrap().path().display().to_string();
            if !is_left_out(&path) {
                load(&rig, &format!("--format {format} {path}"));
            }
        }
    }
}
