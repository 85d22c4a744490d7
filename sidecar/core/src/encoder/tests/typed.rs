//! Tests of the values that only binary formats offer, and of how a block shows its values.

use super::*;
use crate::encoder::column::scalar_source::ScalarSource;
use crate::reader::{Malformed, Scalar, Shape, Source, Ticks};

fn empty(type_name: &str) -> Column {
    plan(&[("v", type_name)], "").columns()[0].empty.clone()
}

fn json(column: &Column) -> String {
    let mut json = Vec::new();
    column.write_json(0, &mut json);
    String::from_utf8(json).unwrap().trim_matches('"').into()
}

#[test]
fn typed_values_are_stored_exactly_or_rejected() {
    use Scalar::*;
    let ticks = Ticks { count: 1_741_064_767_089, scale: 3 };
    let instant = Instant(ticks);
    let clock = Clock(Ticks { count: -90_500, scale: 3 });
    let sixteen = Bytes(&[0x20, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2]);
    for (value, type_name, expected) in [
        (UInt(u64::MAX), "UInt64", "18446744073709551615"),
        (UInt(u64::MAX), "Int64", "does not fit"),
        (UInt(u64::MAX), "Decimal(22, 2)", "18446744073709551615.00"),
        (UInt(1), "Bool", "true"),
        (UInt(2), "Enum8('a' = 2)", "a"),
        (UInt(0x0102_0304), "IPv4", "1.2.3.4"),
        (UInt(1_741_064_767), "DateTime", "2025-03-04T05:06:07Z"),
        (Float(1e23), "UInt128", "99999999999999991611392"),
        (Float(-0.0), "UInt8", "0"),
        (Float(1.5), "Int8", "has a fraction"),
        (Float(f64::INFINITY), "Int8", "is not a valid"),
        (Float(1e300), "UInt256", "does not fit"),
        (Float(1.005), "Decimal(4, 2)", "1.01"),
        (Float(1e-7), "Decimal(9, 8)", "0.00000010"),
        (Float(f64::INFINITY), "Decimal(4, 2)", "is not a valid"),
        (Float(1e39), "Float32", "does not fit"),
        (Float(257.000_000_001), "BFloat16", "258.0"),
        (Float(1_741_064_767.089), "DateTime64(6)", "2025-03-04T05:06:07.089Z"),
        (Float32(0.1), "Decimal(18, 12)", "0.100000000000"),
        (Float32(0.1), "Float64", "0.10000000149011612"),
        (Float32(0.1), "String", "0.1"),
        (Int((1 << 40) + (1 << 32) + 1), "BFloat16", "1108101600000.0"),
        (sixteen, "UUID", "20010000-0000-0000-0000-000000000002"),
        (sixteen, "IPv6", "2001::2"),
        (Bytes(b"42"), "UInt8", "42"),
        (Bytes(b"abc"), "UUID", "is not a valid"),
        (Bytes(b""), "Nullable(UInt8)", "null"),
        (Date(20_151), "DateTime('Asia/Tokyo')", "2025-03-03T15:00:00Z"),
        (Date(-1), "Date", "does not fit"),
        (Date(i64::MAX), "Date32", "does not fit"),
        (Date(20_151), "Int32", "20151"),
        (Date(20_151), "FixedString(10)", "2025-03-04"),
        (instant, "Date", "2025-03-04"),
        (instant, "UInt64", "1741064767089"),
        (instant, "String", "2025-03-04T05:06:07.089Z"),
        (instant, "Float64", "is not a valid"),
        (instant, "Time", "is not a valid"),
        (instant, "Variant(DateTime, Int64, String)", "2025-03-04T05:06:07Z"),
        (clock, "Time", "-00:01:30"),
        (clock, "Int32", "-90500"),
        (clock, "IntervalMicrosecond", "-90500000"),
        (clock, "IntervalSecond", "has a fraction"),
        (clock, "DateTime", "is not a valid"),
        (Clock(ticks), "Time64(3)", "does not fit"),
        (Unitless(86_400_000_000_000), "DateTime64(6)", "`unit`"),
        (Unitless(5_000_000), "Time64(6)", "00:00:05"),
    ] {
        let mut column = empty(type_name);
        match column.push(value).map_err(|error| error.into_cause().cause) {
            Ok(_) => assert_eq!(json(&column), expected, "{value:?} into {type_name}"),
            Err(cause) => assert!(cause.contains(expected), "{value:?} into {type_name}: {cause}"),
        }
    }
}

/// A scalar with the type that its format gives it.
struct Declared<'a> {
    type_name: &'a str,
    value: ScalarSource<'a>,
}

impl Source for Declared<'_> {
    type Mark = ();

    fn declared_type(&mut self) -> Option<&str> {
        Some(self.type_name)
    }
    fn shape(&mut self) -> Shape {
        self.value.shape()
    }
    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        self.value.scalar()
    }
    fn text(&mut self) -> Result<&[u8], Malformed> {
        self.value.text()
    }
    fn skip(&mut self) -> Result<(), Malformed> {
        self.value.skip()
    }
    fn enter(&mut self) -> Result<(), Malformed> {
        self.value.enter()
    }
    fn next_item(&mut self) -> Result<bool, Malformed> {
        self.value.next_item()
    }
    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        self.value.next_key()
    }
    fn mark(&self) {}
    fn rewind(&mut self, (): ()) {}
}

#[test]
fn a_declared_type_is_kept_where_the_column_and_the_server_can_hold_it() {
    for (type_name, declared, expected) in [
        ("Variant(Int64, String, UInt8)", "Nullable(UInt8)", "UInt8"),
        ("Variant(Int64, String)", "UInt8", "String"),
        ("Variant(String, UUID)", "UUID", "String"),
        ("Dynamic", "LowCardinality(Nullable(UInt16))", "UInt16"),
        ("Dynamic", "Decimal32(2)", "Decimal(9, 2)"),
        ("Dynamic", "DateTime('Mars/Olympus')", "String"),
        ("Dynamic", "Enum8('a' = 1, 'a' = 42)", "String"),
        ("Dynamic", "FixedString(9999999)", "String"),
        ("Dynamic", "Nonsense(", "String"),
    ] {
        let mut column = empty(type_name);
        let value = ScalarSource::new(Scalar::Text(b"42"));
        column.read(&mut Declared { type_name: declared, value }).unwrap();
        let Column::Variant(variant) = column else { panic!("{type_name}") };
        let chosen = variant.types[variant.locate(0).unwrap().member].to_string();
        assert_eq!(chosen, expected, "{declared} into {type_name}");
    }
}

#[test]
fn json_refuses_bytes_that_are_not_utf8() {
    let error = empty("JSON").push(Scalar::Bytes(b"{\"a\":\"\xff\"}")).unwrap_err();
    assert!(error.into_cause().cause.contains("UTF-8"));
}

#[test]
fn a_preview_shows_what_the_bytes_hold() {
    let columns = [
        ("at", "DateTime64(3, 'Asia/Tokyo')"),
        ("m", "Nullable(Decimal(9, 2))"),
        ("never", "UInt8"),
        ("s", "String DEFAULT"),
        ("t", "Map(UInt8, Tuple(a Date))"),
    ];
    let body = r#"{"at":1741064767089,"m":-0.055,"s":"a\nb","t":{"1":[1]}} {"m":null} {"m":1}"#;
    let Preview { columns, rows } = read(&plan(&columns, ""), body).0.preview(2);
    assert_eq!(columns, ["at", "m", "s", "t"]);
    let line = |row: &Vec<Option<String>>| {
        row.iter().map(|cell| cell.as_deref().unwrap_or("?")).collect::<Vec<_>>().join("|")
    };
    assert_eq!(
        rows.iter().map(line).collect::<Vec<_>>(),
        [
            r#"2025-03-04 14:06:07.089|-0.06|a\nb|{"1":{"a":"1970-01-02"}}"#,
            "1970-01-01 09:00:00.000|NULL|?|{}"
        ]
    );
}

#[test]
fn damaged_records_leave_every_composite_column_as_it_was() {
    let plan = plan(
        &[
            ("t", "Array(Tuple(a UInt8, v Variant(Array(UInt8), Tuple(b Date), UInt8)))"),
            ("d", "Dynamic"),
            ("j", "JSON(p Tuple(q UInt8))"),
            ("g", "Geometry"),
            ("n", "Nested(k String, v UInt8)"),
            ("q", "QBit(Float32, 2)"),
            ("rest", "Map(String, String)"),
        ],
        "unknownFieldsColumn: rest",
    );
    let good = r#"{"t":[{"a":1,"x":2,"v":{"b":1,"y":[]}},{"v":[1]}],"d":[1,{"a":[2]}],"j":{"p":{"q":1},"r":[{}]},"g":{"type":"Ring","coordinates":[[1,2]]},"n.k":["a"],"n.v":[1],"q":[1,2],"u":1}"#;
    let mut random = fastrand::Rng::with_seed(8);
    let mut rejected = 0;
    for _ in 0..1500 {
        let mut line = good.to_owned();
        let index = random.usize(1..good.len() - 1);
        line.replace_range(
            index..=index,
            random.choice(["", "999", "null", "[]", "\"\"", "{}", "a", "1,1"]).unwrap(),
        );
        let (block, findings) = read(&plan, &format!("{good}\n{line}\n{good}"));
        if block.rows() == 2 {
            rejected += findings.rejected.len();
            assert_eq!(bytes(block), bytes(read(&plan, &good.repeat(2)).0), "{line}");
        } else {
            bytes(block);
        }
    }
    assert!(rejected > 500);
}
