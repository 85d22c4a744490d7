//! A Rust value is stored the same, and rightly, by the writer and by both of the encoder's
//! formats.
#![expect(non_camel_case_types, reason = "each field's name also names its type parameter")]

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, SystemTime};

use chsink::{Check, Encoder, Error, WireFormat};
use serde::Serialize;
use uuid::Uuid;

use super::{Bytes, builder};
use crate::support::*;

/// Stores `row` in all three ways, and returns what `select` gives for each.
fn stored(columns: &str, check: Check, row: &impl Serialize, select: &str) -> Vec<String> {
    let rig = rig(columns);
    // ClickHouse would take the second frame for a retry of the first.
    rig.database.query("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 0");
    let schema = builder(&rig).fetch_schema_blocking().unwrap();
    for format in [WireFormat::RowBinary, WireFormat::Native] {
        let mut encoder = Encoder::new(&schema, format, check).unwrap();
        // The second row finds the columns in use.
        for _ in 0..2 {
            encoder.encode(row).unwrap();
        }
        let frame = encoder.finish().unwrap();
        rig.database.send(encoder.statement(), &frame);
    }
    let mut writer = builder(&rig).open_blocking().unwrap();
    writer.write(row).unwrap();
    assert_eq!(writer.close().unwrap().rejections, []);
    let rows = rig.database.sorted(&format!("SELECT {select} FROM t FORMAT TSVRaw"));
    assert_eq!(rows.len(), 5);
    assert!(rows.iter().all(|row| *row == rows[0]), "they differ: {rows:#?}");
    rows[0].split('\t').map(String::from).collect()
}

/// Each line is a column's type, a value, and how ClickHouse must print it.
macro_rules! assert_stores {
    ($check:ident; $($name:ident: $type:literal, $value:expr => $text:literal;)+) => {{
        #[derive(Serialize)]
        struct Row<$($name),+> { $($name: $name),+ }
        let columns = [$(concat!(stringify!($name), " ", $type)),+].join(", ");
        let row = Row { $($name: $value),+ };
        assert_eq!(stored(&columns, Check::$check, &row, "*"), [$($text),+]);
    }};
}

#[derive(Serialize)]
enum Level {
    Low,
    #[serde(rename = "high")]
    High,
    Exactly(u8),
    Between(u8, u8),
    Near {
        to: u8,
    },
}

#[derive(Serialize)]
struct Point {
    x: i32,
    y: Option<&'static str>,
}

#[derive(Serialize)]
struct Meters(f32);

/// A sequence that does not announce its length.
struct Unsized;

impl Serialize for Unsized {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..6).filter(|n| n % 2 == 0))
    }
}

#[test]
fn numbers_keep_every_digit() {
    assert_stores! { Full;
        a: "UInt8", 255_u32 => "255";
        b: "Int64", i64::MIN => "-9223372036854775808";
        c: "UInt64", u64::MAX => "18446744073709551615";
        d: "Int128", u64::MAX => "18446744073709551615";
        e: "UInt128", u128::MAX => "340282366920938463463374607431768211455";
        f: "Int256", i128::MIN => "-170141183460469231731687303715884105728";
        g: "Int16", 7_usize => "7";
        h: "Float64", f64::NAN => "nan";
        i: "Float32", f32::NEG_INFINITY => "-inf";
        j: "Float64", -0.0 => "-0";
        k: "Float64", 5e-324 => "5e-324";
        l: "Float32", Meters(0.1) => "0.1";
        m: "Float64", 0.1_f32 => "0.1";
        n: "Decimal(9, 2)", 1.005 => "1.01";
        o: "Decimal(38, 20)", "-0.12345678901234567891" => "-0.12345678901234567891";
        p: "Decimal(9, 2)", 5 => "5";
        q: "Bool", true => "true";
    }
}

#[test]
fn a_tie_between_two_floats_rounds_one_way() {
    assert_stores! { Names;
        tie: "Float32", 1.0 + 2_f64.powi(-24) => "1.0000001";
        exact: "Float32", 0.5_f64 => "0.5";
    }
}

#[test]
fn the_server_guesses_nothing_in_a_json_column() {
    assert_stores! { Names;
        j: "JSON", json!({"d": "2025-02-30", "l": [true, 2]}) => r#"{"d":"2025-02-30","l":[true,2]}"#;
    }
}

#[test]
fn a_map_of_low_cardinality_keys_is_stored() {
    assert_stores! { Full;
        m: "Map(LowCardinality(String), String)", BTreeMap::from([("a", "b")]) => "{'a':'b'}";
    }
}

#[test]
fn text_bytes_and_enums_go_by_their_meaning() {
    let id = Uuid::from_u128(0x0011_2233_4455_6677_8899_aabb_ccdd_eeff);
    assert_stores! { Full;
        a: "String", "a\"b\\é" => "a\"b\\é";
        b: "LowCardinality(Nullable(String))", Some('x') => "x";
        c: "FixedString(2)", Bytes(b"ab") => "ab";
        d: "Enum8('high' = 0, 'Low' = 5)", Level::Low => "Low";
        e: "Enum8('high' = 0, 'Low' = 5)", 5_i8 => "Low";
        f: "LowCardinality(String)", Level::High => "high";
        g: "UUID", id => "00112233-4455-6677-8899-aabbccddeeff";
        h: "String", id => "00112233-4455-6677-8899-aabbccddeeff";
        i: "Nullable(IPv4)", Some(Ipv4Addr::new(1, 2, 3, 4)) => "1.2.3.4";
        j: "IPv6", Ipv6Addr::new(1, 0, 0, 0, 0, 0, 0, 2) => "1::2";
        k: "IPv6", Ipv4Addr::new(1, 2, 3, 4) => "::ffff:1.2.3.4";
        l: "IPv4", IpAddr::from([1, 2, 3, 4]) => "1.2.3.4";
        m: "IPv4", 0x0102_0304_u32 => "1.2.3.4";
        n: "Nullable(UInt8)", None::<u8> => "\\N";
        o: "Nullable(UUID)", Some("") => "\\N";
    }
}

#[test]
fn times_are_stored_from_text_numbers_and_system_time() {
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(1_700_000_000_123);
    assert_stores! { Full;
        a: "DateTime64(3, 'UTC')", time => "2023-11-14 22:13:20.123";
        b: "DateTime64(6, 'UTC')", 1_700_000_000_123_i64 => "2023-11-14 22:13:20.123000";
        c: "DateTime('UTC')", 1_700_000_000_u32 => "2023-11-14 22:13:20";
        d: "DateTime64(3, 'Asia/Tokyo')", jiff::Timestamp::try_from(time).unwrap()
            => "2023-11-15 07:13:20.123";
        e: "Date", jiff::civil::date(2024, 2, 29) => "2024-02-29";
        f: "Date32", -1 => "1969-12-31";
        g: "String", SystemTime::UNIX_EPOCH => "1970-01-01T00:00:00Z";
    }
}

#[test]
fn containers_nest() {
    assert_stores! { Full;
        a: "Array(Nullable(UInt8))", [Some(1), None] => "[1,NULL]";
        b: "Array(Array(String))", vec![vec![], vec!["a"]] => "[[],['a']]";
        c: "Array(UInt8)", Unsized => "[0,2,4]";
        d: "Map(Int16, Array(Float64))", BTreeMap::from([(-1, [0.5])]) => "{-1:[0.5]}";
        e: "Map(LowCardinality(String), Decimal(9, 1))", BTreeMap::from([("k", 0.1_f32)])
            => "{'k':0.1}";
        f: "Tuple(UInt8, String)", (1, "a") => "(1,'a')";
        g: "Tuple(x Int32, y Nullable(String))", Point { x: 1, y: None } => "(1,NULL)";
        h: "Tuple(y Nullable(String), x Int32)", Point { x: 1, y: Some("a") } => "('a',1)";
        i: "Ring", [(1.0, 2.5)] => "[(1,2.5)]";
        j: "Map(String, UInt8)", [("a", 1), ("a", 2)] => "{'a':1,'a':2}";
    }
}

#[test]
fn columns_of_open_type_take_any_value() {
    assert_stores! { Full;
        a: "Variant(String, UInt64)", 5_u8 => "5";
        b: "Array(Variant(String, UInt64))", json!(["a", 1, null]) => "['a',1,NULL]";
        c: "Dynamic", [1.5, f64::NAN] => "[1.5,nan]";
        d: "JSON", Point { x: 1, y: Some("a") } => r#"{"x":1,"y":"a"}"#;
    }
}

#[test]
fn without_the_full_check_other_classes_are_converted_by_the_value_rules() {
    assert_stores! { Names;
        a: "UInt8", "42" => "42";
        b: "Int64", 2_147_483_648_f32 => "2147483648";
        c: "UInt8", None::<u8> => "0";
        d: "Array(UInt8)", None::<Vec<u8>> => "[]";
        e: "String", 1.5 => "1.5";
        f: "String", Point { x: 1, y: None } => r#"{"x":1,"y":null}"#;
        g: "String", [Level::Exactly(1), Level::Between(1, 2), Level::Near { to: 3 }]
            => r#"[{"Exactly":1},{"Between":[1,2]},{"Near":{"to":3}}]"#;
    }
}

#[test]
fn bytes_that_are_not_text_are_kept_in_values_and_keys() {
    #[derive(Serialize)]
    struct Row<'a> {
        s: Bytes<'a>,
        m: BTreeMap<Bytes<'a>, Bytes<'a>>,
    }
    let all: Vec<u8> = (0..=255).collect();
    let row = Row { s: Bytes(&all), m: [(Bytes(b"\xfe"), Bytes(b"\xff\n"))].into() };
    let select = "hex(s), hex(m.keys[1]), hex(m.values[1])";
    let hex: String = all.iter().map(|byte| format!("{byte:02X}")).collect();
    assert_eq!(
        stored("s String, m Map(String, String)", Check::Full, &row, select),
        [&hex, "FE", "FF0A"]
    );
}

#[test]
fn a_value_that_does_not_fit_is_never_bent_to() {
    fn refused(of: &str, value: impl Serialize) {
        let schema = chsink::Schema::new("t", [("c", of)]);
        for format in [WireFormat::RowBinary, WireFormat::Native] {
            let mut encoder = Encoder::new(&schema, format, Check::Names).unwrap();
            let encoded = encoder.encode(&BTreeMap::from([("c", &value)]));
            let Err(Error::BadRecord { column, .. }) = encoded else { panic!("{of}: {encoded:?}") };
            assert_eq!((column.as_deref(), encoder.finish()), (Some("c"), None));
        }
    }
    refused("UInt8", 256_u32);
    refused("UInt64", -1);
    refused("Int64", u64::MAX);
    refused("Int128", u128::MAX);
    refused("Int32", 1.5);
    refused("Int32", f64::NAN);
    refused("Float32", 1e300);
    refused("Decimal(3, 1)", 100);
    refused("Enum8('high' = 0)", Level::Low);
    refused("Enum8('high' = 0)", Level::Exactly(0));
    refused("FixedString(2)", "abc");
    refused("FixedString(2)", [1, 256]);
    refused("DateTime", 1000);
    refused("DateTime", Duration::from_secs(1_700_000_000));
    refused("UUID", Ipv6Addr::LOCALHOST);
    refused("IPv6", Uuid::max());
    refused("IPv4", Ipv6Addr::new(1, 0, 0, 0, 0, 0, 0, 2));
    refused("Array(UInt8)", [1, 300]);
    refused("Tuple(UInt8, UInt8)", (1, 2, 3));
    refused("Map(UInt8, UInt8)", BTreeMap::from([(300, 1)]));
}
