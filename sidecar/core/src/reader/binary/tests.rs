//! Tests the reader against blocks and rows that are built byte by byte.

use super::*;
use crate::reader::{Consumer, Malformed, Shape, Source, json_text};
use crate::schema::varint::{put_text, put_varint};

/// Reads each row as JSON, with each value's declared type before it. Also gives the reason if the
/// body is refused.
struct TypedRowsAsJson;

impl Consumer for TypedRowsAsJson {
    type Output = (Vec<String>, Option<String>);

    fn consume(self, mut records: impl Records) -> Self::Output {
        let mut rows = Vec::new();
        while records.begin() {
            let mut text = Vec::new();
            let read = write_row(&mut records, &mut text);
            let (_, read) = records.end(read);
            let text = String::from_utf8_lossy(&text).trim().into();
            rows.push(match read {
                Ok(()) => text,
                Err(malformed) => records.explain(malformed).to_string(),
            });
        }
        (rows, records.unfinished())
    }
}

/// Appends one row to `text`. Each value is skipped first, and then read from its mark.
fn write_row(source: &mut impl Source, text: &mut Vec<u8>) -> Result<(), Malformed> {
    assert_eq!(source.shape(), Shape::Map);
    source.enter()?;
    while source.next_key()?.is_some() {
        let start = source.mark();
        source.declared_type();
        source.skip()?;
        source.rewind(start);
        text.extend(format!(" {} ", source.declared_type().unwrap_or("-")).bytes());
        json_text::write(source, text)?;
    }
    Ok(())
}

/// A Native block. Each column is given as its type and its bytes, and is named `c`.
fn block(rows: usize, columns: &[(&str, &[u8])]) -> Vec<u8> {
    let mut block = Vec::new();
    put_varint(&mut block, columns.len());
    put_varint(&mut block, rows);
    for (type_name, bytes) in columns {
        put_text(&mut block, "c");
        put_text(&mut block, type_name);
        block.extend(*bytes);
    }
    block
}

fn words(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

fn read(chunk: &Chunk) -> (Vec<String>, Option<String>) {
    chunk.format.read(&chunk.body, TypedRowsAsJson)
}

fn two_blocks() -> Vec<u8> {
    let low_cardinality = [&words(&[1, 0x600, 2])[..], b"\0\x01a", &words(&[2]), &[1, 0]].concat();
    let map = [&words(&[1, 1])[..], &[7, 0xfb, 0xff, 0xff, 0xff]].concat();
    let dynamic =
        [&words(&[2])[..], b"\x01\x05UInt8", &words(&[0]), b"\x01\x00\x03\x15\x01x\x09"].concat();
    let json = [&words(&[1])[..], b"\x02{}"].concat();
    let first = [
        ("LowCardinality(Nullable(String))", &low_cardinality[..]),
        ("Map(UInt8, Decimal(9, 2))", &map),
        ("Dynamic", &dynamic),
    ];
    [
        block(2, &first),
        block(0, &[("UInt8", &[])]),
        block(1, &[("JSON", &json), ("String", b"\x06[1, 2]"), ("Enum8('a' = 1)", &[1])]),
    ]
    .concat()
}

#[test]
fn blocks_may_differ_and_a_row_reads_the_same_alone() {
    let chunk = native(two_blocks());
    let expected = [
        r#"String "a" Map(UInt8, Decimal(9, 2)) {"7":-0.05} UInt8 9"#,
        r#"- null Map(UInt8, Decimal(9, 2)) {} String "x""#,
        r#"JSON "{}" String "[1, 2]" Enum8('a' = 1) "a""#,
    ];
    assert_eq!(read(&chunk), (expected.map(String::from).into(), None));
    let mut alone = Vec::new();
    let each = &mut |cut: crate::reader::CutRecord| {
        alone.extend(cut.format.read(&cut.body, TypedRowsAsJson).0);
        Ok(())
    };
    chunk.format.cut(&chunk.body, &|_| true, each).unwrap();
    assert_eq!(alone, expected);
}

#[test]
fn a_number_outside_its_enum_costs_only_its_row() {
    let (rows, refusal) = read(&native(block(2, &[("Enum8('a' = 1)", &[2, 1])])));
    assert_eq!(rows, ["column c: the number is not a member of the Enum", r#"Enum8('a' = 1) "a""#]);
    assert_eq!(refusal, None);
}

#[test]
fn false_lengths_and_endless_types_are_refused() {
    let huge = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    let deep = format!("{}UInt8{}", "Array(".repeat(5000), ")".repeat(5000));
    let bodies = [
        block(usize::MAX >> 1, &[("String", &[0])]),
        block(usize::MAX >> 1, &[]),
        block(1, &[("Array(Nothing)", &huge)]),
        block(2, &[("Array(UInt8)", &[&words(&[5, 1])[..], &[0]].concat())]),
        block(1, &[("LowCardinality(UInt8)", &[&words(&[1, 0x600, 0, 1])[..], &[0]].concat())]),
        block(1, &[(&deep, &words(&[0]))]),
    ];
    for (index, body) in bodies.into_iter().enumerate() {
        assert!(read(&native(body)).1.is_some(), "{index}");
    }
    let nested = b"\x1e\x2b\x20\x01".repeat(50_000);
    for (type_name, body) in
        [("Array(Tuple())", &huge[..]), ("Array(Nothing)", &huge), ("Dynamic", &nested)]
    {
        let header = RowBinaryHeader::None(vec![("c".into(), type_name.into())]);
        assert!(
            read(&row_binary(body.into(), header, false, false).unwrap()).1.is_some(),
            "{type_name}"
        );
    }
}

#[test]
fn a_dictionary_cannot_make_a_small_body_endless() {
    const ROWS: usize = 100_000;
    let mut low_cardinality = words(&[1, 0x600, 1]);
    put_text(&mut low_cardinality, vec![b'x'; 1 << 20]);
    low_cardinality.extend([words(&[ROWS as u64]), vec![0; ROWS]].concat());
    let chunk = native(block(ROWS, &[("LowCardinality(String)", &low_cardinality)]));
    let Format::Binary(options) = &chunk.format else { panic!() };
    let mut rows = options.open(&chunk.body);
    assert!(std::iter::from_fn(|| rows.begin().then_some(())).count() < 300);
    assert!(rows.unfinished().unwrap().contains("send fewer at once"));
}

#[test]
fn damaged_blocks_are_read_or_refused() {
    let intact = two_blocks();
    let mut random = fastrand::Rng::with_seed(7);
    let mut refused = 0;
    for _ in 0..3000 {
        let mut body = intact.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..body.len());
            body[at] = if random.bool() { random.u8(..) } else { random.u8(..4) };
        }
        refused += usize::from(read(&native(body)).1.is_some());
    }
    assert!((1000..3000).contains(&refused), "{refused}");
}
