//! Tests that the fast paths for keys and values store the same bytes as the full rules.

use fastrand::Rng;

use super::*;
use crate::reader::Framing;
use crate::reader::json::JsonReader;

/// Each column's name and type, and a value that the test then damages. `~` marks where white space
/// may go.
const COLUMNS: [(&str, &str, &str); 25] = [
    ("millis", "DateTime64(3, 'UTC')", r#""2028-02-29T23:59:59.1239Z""#),
    ("seconds", "DateTime('Asia/Tokyo')", r#""2106-02-07T06:28:15Z""#),
    ("day", "Date", r#""2026-12-31T10:00:00Z""#),
    ("counted_millis", "DateTime64(3)", "1741064767089"),
    ("counted_seconds", "DateTime", "4294967295"),
    ("counted_tenths", "DateTime64(1)", "1741064767"),
    ("days", "Date32", "65535"),
    ("ip", "Nullable(IPv4)", r#""10.255.0.199""#),
    ("id", "UUID", r#""61f0c404-5cb3-11e7-907b-a6006ad3dba0""#),
    ("a_name_of_twenty_nine_letters", "Int16", "-32768"),
    ("a_name_that_is_too_long_to_be_compared_at_once", "UInt128", "123456789012345"),
    ("ratio", "Float64", "-1234567.1234567"),
    ("pair", "Tuple(n UInt8, nn UInt8)", r#"{"N":~1,~"nn":~255}"#),
    (
        "nested",
        "Tuple(a Array(UInt8), t Tuple(x Nullable(Int8)))",
        r#"{"t":~{"x":~-128},~"a":~[]}"#,
    ),
    (
        "flat",
        "Tuple(n UInt8, gone Nullable(Int8), s String, x Float64)",
        r#"{"s":~"1",~"n":~7,~"x":~2.5}"#,
    ),
    ("yes", "Bool", "true"),
    ("no", "Nullable(Bool)", "false"),
    ("none", "Nullable(FixedString(3))", "null"),
    ("zero", "Int8", "-0"),
    ("words", "Array(String)", r#"[~"1",~"",~"2 that is longer than a short block",~"3"]"#),
    ("mixed", "Array(String)", r#"[~"1",~"\u0032",~3,~null]"#),
    ("bytes", "Array(UInt8)", "[~255,~0,~17]"),
    ("labels", "Map(String, String)", r#"{~"1":~"2",~"":~"3",~"1":~""}"#),
    ("scores", "Map(String, Float64)", r#"{~"1":~0.5,~"2":~12345678901.5}"#),
    ("text", "String", r#""""#),
];

const PUNCTUATION: [&str; 4] = [",", ":", "]", "}"];

/// A random record, with `gap` in place of each `~`. A tab there turns every shortcut off.
fn record(random: &mut Rng, gap: &str) -> String {
    let mut fields = COLUMNS.map(|(name, _, value)| (name, value.to_owned()));
    fields[COLUMNS.len() - 1].1.insert_str(1, &"x".repeat(random.usize(..140)));
    let (_, value) = &mut fields[random.usize(..COLUMNS.len())];
    for _ in 0..random.u8(..3) {
        let index = random.usize(1..value.len());
        if PUNCTUATION.contains(&&value[index..=index]) {
            value.replace_range(index..=index, random.choice(PUNCTUATION).unwrap());
        } else if value.as_bytes()[index].is_ascii_digit() {
            let others = if value.starts_with('"') {
                ["", "00", ".", ":", "F", "g"]
            } else {
                ["0", "0", "0", "0", "e", "."]
            };
            let digit = random.digit(10).to_string();
            value.replace_range(
                index..=index,
                random.choice(others).filter(|_| random.bool()).unwrap_or(&digit),
            );
        }
    }
    if random.u8(..4) == 0 {
        random.shuffle(&mut fields);
    }
    let kept = fields.iter().filter(|_| random.u8(..40) > 0);
    let fields: Vec<_> = kept.map(|(name, value)| format!("\"{name}\":~{value}")).collect();
    format!("{{{}}}\n", fields.join(",~")).replace('~', gap)
}

#[test]
fn records_store_the_same_with_and_without_shortcuts() {
    let columns = COLUMNS.map(|(name, type_name, _)| (name, type_name));
    let [slow, compact, spaced] = ["\t", "", " "].map(|gap| {
        let mut random = Rng::with_seed(8);
        let body: String = (0..10_000).map(|_| record(&mut random, gap)).collect();
        let (block, found) = read(&plan(&columns, ""), &body);
        (bytes(block), found.rejected)
    });
    assert!((1000..5000).contains(&slow.1.len()), "{} rows are rejected", slow.1.len());
    for fast in [compact, spaced] {
        assert_eq!(fast.1, slow.1);
        assert!(fast.0 == slow.0);
    }
}

#[test]
fn the_shortcuts_take_each_common_value_once_its_column_has_room() {
    for gap in ["", " "] {
        let without_shortcut = ["counted_tenths", "nested", "zero", "mixed", COLUMNS[10].0];
        for (name, type_name, value) in
            COLUMNS.iter().filter(|(name, ..)| !without_shortcut.contains(name))
        {
            let value = value.replace("[~", "[").replace("{~", "{").replace('~', gap);
            let body = format!("{{\"{name}\":{value}}}\n").repeat(300) + &" ".repeat(200);
            let (mut block, _) = read(&plan(&[(name, type_name)], ""), &body);
            block.clear();
            let padded = format!("{gap}{value},{:200}", "");
            let mut source = JsonReader::new(padded.as_bytes(), Framing::Stream);
            assert!(block.slots[0].take_fast(0, &mut source), "{name}");
            assert_eq!(source.offset(), gap.len() + value.len(), "{name}");
        }
    }
}

#[test]
fn long_and_escaped_texts_are_stored_and_counted_as_on_the_general_path() {
    let schema = TableSchema::of(&[("s", "String")]);
    let plan = Arc::new(Plan::compile(&Default::default(), &schema).unwrap());
    let read = |body: &str, is_wanted: bool| {
        let mut block = Block::new(plan.clone());
        let input = BlockInput::json(body);
        let found = block.read(input, ReadLimits::NONE, |_| is_wanted).unwrap();
        let mut stored = Vec::new();
        (0..block.rows()).for_each(|row| block.slots[0].column.write_row(row, &mut stored));
        (found.records, stored)
    };
    let texts =
        [0, 1, 63, 64, 65, 126, 127, 128, 16_382, 16_383, 16_384].map(|len| "x".repeat(len) + "\n");
    let body =
        String::from_iter(texts.iter().map(|text| serde_json::json!({"s": text}).to_string()));
    let mut expected = Vec::new();
    texts.iter().for_each(|text| crate::schema::varint::put_text(&mut expected, text));
    assert!(read(&body, true).1 == expected);

    let with_raw_tab = format!("{body}\n{{\"s\":\"a\tb\"}}{{\"s\":\"c\"}}\n{body}");
    assert_eq!(read(&with_raw_tab, true).0, read(&with_raw_tab, false).0);
}

#[test]
fn a_tuple_that_leaves_its_shortcut_halfway_counts_its_padding_once() {
    let plan = plan(&[("list", "Array(Tuple(a Nullable(FixedString(1000)), b UInt8))")], "");
    let items = [r#"{"a":null,"b":1},{"a":null,"b":"1"}"#; 50].join(",");
    let body = format!(r#"{{"list":[{items}]}}"#);
    // Each of the hundred items counts 1,000 bytes of padding and 2 of its own.
    for (row_bytes, rows) in [(100_200, 0), (100_201, 1)] {
        let mut block = Block::new(plan.clone());
        let limits = ReadLimits { row_bytes, ..ReadLimits::NONE };
        block.read(BlockInput::json(&body), limits, |_| true).unwrap();
        assert_eq!(block.rows(), rows, "{row_bytes}");
    }
}
