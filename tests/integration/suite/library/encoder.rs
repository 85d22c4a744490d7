//! The encoder's checks, chunks and frames.

use std::collections::BTreeMap;

use chsink::{Check, Encoder, Error, Schema, TimeUnit, WireFormat};
use serde::Serialize;
use serde::ser::SerializeSeq;

use super::{Id, builder};
use crate::support::*;

const FORMATS: [WireFormat; 2] = [WireFormat::RowBinary, WireFormat::Native];

/// Runs `test` on an empty table for each format, and returns the rows that it left in the chunk.
#[track_caller]
fn encoded(columns: &str, check: Check, test: impl Fn(&mut Encoder)) -> Vec<String> {
    let rig = rig(columns);
    let schema = builder(&rig).fetch_schema_blocking().unwrap();
    let [by_row, by_column] = FORMATS.map(|format| {
        let mut encoder = Encoder::new(&schema, format, check).unwrap();
        test(&mut encoder);
        rig.database.query("TRUNCATE t");
        let frame = encoder.finish().unwrap();
        rig.database.send(encoder.statement(), &frame);
        rig.database.sorted("SELECT * FROM t")
    });
    assert_eq!(by_row, by_column);
    by_row
}

#[track_caller]
fn assert_bad(encoded: Result<(), Error>, part: &str) {
    assert!(matches!(encoded, Err(Error::BadRecord { .. })), "{encoded:?}");
    assert_mentions(&encoded.unwrap_err().to_string(), &[part]);
}

#[track_caller]
fn assert_mismatch(columns: &[(&str, &str)], check: Check, row: &impl Serialize, part: &str) {
    let schema = Schema::new("t", columns.iter().copied());
    let mut encoder = Encoder::new(&schema, WireFormat::RowBinary, check).unwrap();
    let first = encoder.encode(row);
    assert!(matches!(&first, Err(Error::Mismatch(why)) if why.contains(part)), "{first:?}");
    assert_eq!((encoder.encode(&Id { id: 1 }), encoder.finish()), (first, None));
}

#[derive(Serialize)]
struct Pair<A, B> {
    a: A,
    b: B,
}

#[test]
fn wrong_names_or_order_are_fatal_even_behind_a_bad_value() {
    let row = Pair { a: 300, b: 2 };
    let [a, b, c] = ["a", "b", "c"].map(|name| (name, "UInt8"));
    for check in [Check::Names, Check::Full] {
        assert_mismatch(&[b, a], check, &row, "expected the field b, found a");
        assert_mismatch(&[a], check, &row, "the field b matches no column");
        assert_mismatch(&[a, b, c], check, &row, "no field is named c");
        assert_mismatch(&[a, b], check, &(1, 2), "neither a struct");
        assert_mismatch(&[b, a], check, &BTreeMap::from([("a", 1), ("b", 2)]), "out of order");
    }
}

#[test]
fn the_full_check_holds_each_field_to_its_columns_class() {
    fn unlike(of: &str, b: impl Serialize, part: &str) {
        assert_mismatch(&[("a", "UInt8"), ("b", of)], Check::Full, &Pair { a: 300, b }, part);
    }
    unlike("UInt8", "1", "column b: expected a value for UInt8, found text");
    unlike("Int64", 1.0, "found a float");
    unlike("String", 1, "found an integer");
    unlike("String", vec![1_u8], "serde_bytes");
    unlike("String", Id { id: 1 }, "found a struct or map");
    unlike("UInt8", Some(1), "make the column Nullable");
    unlike("UInt8", None::<u8>, "found an Option");
    unlike("Array(UInt8)", [Some(1)], "found an Option");
    unlike("Map(UInt8, UInt8)", BTreeMap::from([("1", 1)]), "found text");
    unlike("Tuple(UInt8, String)", (1, 2), "found an integer");
    unlike("Tuple(n UInt8)", Id { id: 1 }, "no element named id");
}

#[test]
fn a_schema_that_cannot_be_encoded_is_refused_by_name() {
    let refusal = |columns: &[(&str, &str)]| {
        let schema = Schema::new("t", columns.iter().copied());
        Encoder::new(&schema, WireFormat::Native, Check::Full).unwrap_err().to_string()
    };
    assert_mentions(&refusal(&[("s", "AggregateFunction(uniq, UInt8)")]), &["column s", "uniq"]);
    assert_mentions(&refusal(&[("a", "UInt8"), ("a", "UInt8")]), &["a is listed twice"]);
    assert_mentions(&refusal(&[]), &["no columns"]);
    let unknown = Schema::new("t", [("a", "UInt8")]).select(["b"]).unwrap_err();
    assert_eq!(unknown.to_string(), "expected column b, found only a");
}

#[test]
fn random_bad_records_leave_no_trace_in_the_chunk() {
    #[derive(Serialize)]
    struct Row {
        id: u64,
        s: Option<String>,
        m: BTreeMap<u16, Vec<u16>>,
        t: (String, u16),
    }
    let mut random = fastrand::Rng::with_seed(11);
    let rows: Vec<_> = (0..500)
        .map(|id| {
            let mut small = || random.u16(..280);
            let m = [(small(), (0..small() % 3).map(|_| small()).collect())].into();
            let s = (small() % 2 == 0).then(|| "x".repeat(small().into()));
            Row { id, s, m, t: (id.to_string(), small()) }
        })
        .collect();
    let fits = |row: &Row| {
        let numbers = row.m.iter().flat_map(|(key, items)| items.iter().chain([key]));
        numbers.chain([&row.t.1]).all(|number| *number < 256)
    };
    let columns =
        "id UInt64, s Nullable(String), m Map(UInt8, Array(UInt8)), t Tuple(String, UInt8)";
    let stored = encoded(columns, Check::Full, |encoder| {
        for row in &rows {
            let before = (encoder.buffered_rows(), encoder.buffered_bytes());
            if fits(row) {
                encoder.encode(row).unwrap();
            } else {
                assert_bad(encoder.encode(row), "does not fit UInt8");
                assert_eq!((encoder.buffered_rows(), encoder.buffered_bytes()), before);
            }
        }
    });
    let printed = |Row { id, s, m, t }: &Row| {
        let s = s.as_deref().unwrap_or("\\N");
        let m = format!("{m:?}").replace(' ', "");
        format!("{id}\t{s}\t{m}\t('{}',{})", t.0, t.1)
    };
    let mut expected: Vec<_> = rows.iter().filter(|row| fits(row)).map(printed).collect();
    expected.sort();
    assert!((300..450).contains(&expected.len()));
    assert_eq!(stored, expected);
}

#[test]
fn skipped_and_flattened_fields_shift_no_column() {
    #[derive(Serialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        a: Option<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        b: Option<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        c: Option<u8>,
    }
    #[derive(Serialize)]
    struct Flat<T> {
        #[serde(flatten)]
        inner: T,
    }
    let stored =
        encoded("a Nullable(UInt8), b UInt8, c UInt8 DEFAULT 9", Check::Names, |encoder| {
            encoder.encode(&Sparse { a: None, b: None, c: Some(1) }).unwrap();
            encoder.encode(&Flat { inner: Sparse { a: Some(2), b: None, c: Some(3) } }).unwrap();
            assert_bad(encoder.encode(&Sparse { a: None, b: Some(4), c: None }), "its DEFAULT");
            assert_bad(encoder.encode(&json!({"a": 1, "b": 1, "c": null})), "column c");
            assert_bad(encoder.encode(&Flat { inner: Pair { a: 1, b: 1 } }), "its DEFAULT");
            assert_bad(encoder.encode(&json!({"c": 1, "d": 1})), "the field d matches no column");
            assert_bad(encoder.encode(&Id { id: 1 }), "the field id matches no column");
        });
    assert_eq!(stored, ["2\t0\t3", "\\N\t0\t1"]);
}

#[test]
fn a_list_that_lies_about_its_length_or_fails_halfway_corrupts_nothing() {
    struct Faulty(bool);
    impl Serialize for Faulty {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut list = serializer.serialize_seq(Some(3))?;
            list.serialize_element(&7)?;
            if self.0 { Err(serde::ser::Error::custom("it broke")) } else { list.end() }
        }
    }
    let stored = encoded("a Array(UInt8), b UInt8", Check::Full, |encoder| {
        assert_bad(encoder.encode(&Pair { a: Faulty(true), b: 1 }), "column a: it broke");
        encoder.encode(&Pair { a: Faulty(false), b: 2 }).unwrap();
    });
    assert_eq!(stored, ["[7]\t2"]);
}

#[test]
fn the_lists_of_a_nested_column_must_be_of_one_length() {
    let stored = encoded("n Nested(a UInt8, b String)", Check::Full, |encoder| {
        assert_bad(encoder.encode(&json!({"n.a": [1], "n.b": []})), "differ in length");
        encoder.encode(&json!({"n.a": [1, 2], "n.b": ["x", "y"]})).unwrap();
        assert_bad(encoder.encode(&json!({})), "fills no column");
    });
    assert_eq!(stored, ["[1,2]\t['x','y']"]);
}

#[test]
fn the_encoder_takes_a_byte_array_for_a_fixed_string_of_its_length() {
    let stored = encoded("a FixedString(2), b UInt8", Check::Full, |encoder| {
        encoder.encode(&Pair { a: *b"hi", b: 1 }).unwrap();
    });
    assert_eq!(stored, ["hi\t1"]);
}

#[test]
fn each_chunk_is_a_whole_frame_for_a_schema_given_by_hand() {
    let rig = rig("b DateTime64(3, 'UTC'), `odd name` UInt8 DEFAULT 7, a DateTime('UTC')");
    let schema = Schema::new("t", [("a", "DateTime('UTC')"), ("b", "DateTime64(3, 'UTC')")]);
    let schema = schema.unit("b", TimeUnit::Milliseconds).unwrap();
    for (format, b) in FORMATS.into_iter().zip([1, 3]) {
        let mut encoder = Encoder::new(&schema, format, Check::Names).unwrap();
        for b in [b, b + 1] {
            assert_eq!((encoder.buffered_bytes(), encoder.finish()), (0, None));
            assert_bad(encoder.encode(&Pair { a: None::<u32>, b }), "DEFAULT");
            encoder.encode(&Pair { a: 0, b }).unwrap();
            let bytes = encoder.buffered_bytes();
            let frame = encoder.finish().unwrap();
            assert_eq!(bytes, if format == WireFormat::Native { 12 } else { frame.len() });
            rig.database.send(encoder.statement(), &frame);
        }
    }
    let select = "SELECT toUnixTimestamp64Milli(b) FROM t WHERE `odd name` = 7";
    assert_eq!(rig.database.numbers(select), [1, 2, 3, 4]);
}

#[test]
fn the_server_refuses_a_frame_for_a_table_that_has_changed() {
    for change in ["MODIFY COLUMN b UInt8", "RENAME COLUMN b TO c"] {
        let rig = rig("a UInt8, b UInt16, twice UInt8 MATERIALIZED 2 * a");
        let schema = builder(&rig).fetch_schema_blocking().unwrap();
        assert!(schema.columns().eq([("a", "UInt8"), ("b", "UInt16")]));
        rig.database.query(&format!("ALTER TABLE t {change}"));
        for format in FORMATS {
            let mut encoder = Encoder::new(&schema, format, Check::Full).unwrap();
            encoder.encode(&Pair { a: 1, b: 300 }).unwrap();
            let frame = encoder.finish().unwrap();
            let request = chsink_harness::agent().post(rig.proxy.url());
            let reply = request.query("query", encoder.statement()).send(&frame).unwrap();
            assert_ne!(reply.status(), 200, "{change} in {format:?}");
        }
        assert_eq!(rig.database.count("t"), 0);
    }
}
