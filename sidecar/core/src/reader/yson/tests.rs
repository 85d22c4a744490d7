//! Tests the grammar, the control records, and how a stream is cut into chunks.

use std::io::Read;

use super::*;
use crate::reader::{ChunkError, ChunkLimits, KnownKey, Meta, RecordTooLarge, Source, json_text};

const BINARY: &[u8] = b"<\x01\x12row_index=\x02\x0e;>#;\
    {\x01\x02s=\x01\x0c};\"{\n\\;\x01\x02n=\x06\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01;};\
    <\x01\x14key_switch=\x05;>#;<\x01\x16table_index=\x02\x02;>#;\
    {\x01\x02d=\x03\0\0\0\0\0\0\xf8\x3f;\x01\x02l=[\x04;#;\x02\x83\x80\0;];};";

const TEXT: &str = "\u{feff}<range_index=2;row_index=5u>#;\r\n{a=1;\"b\"=\"x\\\"};\\\\\"};\r\n\
    <key_switch=%true>#;<table_index=1>#;\n\u{feff}<x=y>{a=<k=[1]>%-inf}\n{a=0x1;b={c=1}};\n\
    12345;<table_index=0>#;\n[1];#;word;{};<end_of_stream=%true>#";

/// Each row as `line table/range/row/group json`, with `!` for one that is broken.
fn rows(chunk: &Chunk) -> Result<Vec<String>, String> {
    let Format::Yson(options) = &chunk.format else { panic!() };
    let mut records = options.open(&chunk.body);
    let mut rows = Vec::new();
    while records.begin() {
        let mut json = Vec::new();
        let read = json_text::write(&mut records, &mut json);
        let (span, read) = records.end(read);
        let indexes = [Meta::TableIndex, Meta::RangeIndex, Meta::RowIndex, Meta::GroupIndex];
        let indexes = indexes.map(|meta| {
            let mut text = Vec::new();
            json_text::write_bare(records.meta(meta), &mut text);
            String::from_utf8(text).unwrap().replace("null", "-")
        });
        let json = read.map_or("!".into(), |()| String::from_utf8_lossy(&json));
        let line = chunk.first_line + records.lines_before(&span);
        rows.push(format!("{line} {} {json}", indexes.join("/")));
    }
    records.unfinished().map_or(Ok(rows), Err)
}

/// The YSON list items in `text` as JSON, or `None` if they cannot be read.
fn value(text: impl AsRef<[u8]>) -> Option<String> {
    let options = Options::default();
    let mut json = Vec::new();
    let body = [b"[", text.as_ref(), b"]"].concat();
    json_text::write(&mut options.open(&body), &mut json).ok()?;
    Some(String::from_utf8_lossy(&json[1..json.len() - 1]).into())
}

/// The rows of each chunk, and the error that ended them.
fn cut(input: impl Read, chunk_limits: &ChunkLimits) -> (Vec<Vec<String>>, Option<ChunkError>) {
    let mut all = Vec::new();
    for chunk in chunks(input, chunk_limits) {
        match chunk {
            Ok(chunk) => all.push(rows(&chunk).unwrap()),
            Err(error) => return (all, Some(error)),
        }
    }
    (all, None)
}

/// How many rows each chunk of `input` has.
fn sizes(input: &str, chunk_limits: &ChunkLimits) -> Vec<usize> {
    cut(input.as_bytes(), chunk_limits).0.iter().map(Vec::len).collect()
}

/// An input of groups with these numbers of rows.
fn groups(sizes: &[usize]) -> String {
    Vec::from_iter(sizes.iter().map(|&rows| "{a=1};".repeat(rows))).join("<key_switch=%true>#;")
}

#[test]
fn text_scalars_follow_the_grammar() {
    for (text, json) in [
        ("+007;-0;1u;18446744073709551615u", "7,0,1,18446744073709551615"),
        ("1.;1e3;-.5;1e999;%nan;%+inf", r#"1.0,1000.0,-0.5,"inf","NaN","inf""#),
        ("%true;true;null;_a.b-c%d;#", r#"true,"true","null","_a.b-c%d",null"#),
        (r#""\x4142\101\400\xg\q\u12\a\n""#, r#""A42A 0xgqu12\u0007\n""#),
        (r#""\u00e9\ud83d\ude00\U0001F600\ud800x""#, "\"é😀😀\u{fffd}x\""),
        ("<a=<b=1>2;>{\"\"=[];k={};}", r#"{"":[],"k":{}}"#),
    ] {
        assert_eq!(value(text).as_deref(), Some(json), "{text}");
    }
    let broken = "9223372036854775808 -1u 0x10 .5 1e - 1.5u %True -inf a+b ;1 1;;2 1,2 {a} {1=2} \
                  {<a=1>k=2} <a=1><b=2>3 <a=1> \"a {a=1;b}";
    for text in broken.split(' ') {
        assert_eq!(value(text), None, "{text}");
    }
}

#[test]
fn varints_of_every_length_are_read() {
    for (bits, padding) in (0..64).flat_map(|bits| [(bits, 0), (bits, 16)]) {
        for number in [1_u64 << bits, (1 << bits) - 1, u64::MAX >> bits] {
            let mut bytes = Vec::new();
            let mut rest = number;
            while rest > 0x7f {
                bytes.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            bytes.push(rest as u8);
            let len = bytes.len();
            bytes.resize(len + padding, 0xff);
            assert_eq!(cursor::varint(&bytes), Ok((number, len)));
            assert_eq!(cursor::varint(&bytes[..len - 1]), Err(YsonError::Cut));
        }
    }
    assert_eq!(cursor::varint(&[0xff; 11]), Err(YsonError::Overflow));
}

#[test]
fn control_records_number_the_rows() {
    assert_eq!(
        rows(&whole(BINARY.into())).unwrap(),
        [
            r#"1 0/-/7/0 {"s":"};\"{\n\\","n":18446744073709551615}"#,
            r#"2 1/-/8/1 {"d":1.5,"l":[false,null,-2]}"#
        ]
    );
    assert_eq!(
        rows(&whole(TEXT.into())).unwrap(),
        [
            r#"2 0/2/5/0 {"a":1,"b":"x\"};\\"}"#,
            r#"4 1/2/6/1 {"a":"-inf"}"#,
            "5 1/2/7/1 !",
            "6 1/2/8/1 12345",
            "7 0/2/9/1 [1]",
            "7 0/2/10/1 null",
            r#"7 0/2/11/1 "word""#,
            "7 0/2/12/1 {}",
        ]
    );
}

#[test]
fn input_cut_at_every_byte_reads_the_same() {
    let sorted = |mut rows: Vec<String>| {
        rows.sort();
        rows
    };
    let long = format!("{{a=[{}];b=\"{}\"}};{{a=1}}", "\x01\x02];".repeat(300), "\\\"".repeat(99));
    for input in [BINARY, TEXT.as_bytes(), long.as_bytes()] {
        let expected = sorted(rows(&whole(input.into())).unwrap());
        for at in 0..=input.len() {
            let chunk_limits = ChunkLimits {
                may_pause: true,
                batch_rows: [1, 2, 100][at % 3],
                table_is_named: at % 2 == 0,
                ..ChunkLimits::of_size(1 + at % 50)
            };
            let (chunks, error) = cut(input[..at].chain(&input[at..]), &chunk_limits);
            assert!(error.is_none(), "{at}: {error:?}");
            assert_eq!(sorted(chunks.concat()), expected, "{at}");
        }
    }
}

#[test]
fn damaged_input_reads_alike_as_a_stream_and_as_one_body() {
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..6000 {
        let mut input = [BINARY, TEXT.as_bytes()][round % 2].to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(3..input.len());
            input[at] = *random.choice(b"{}[]<>;=#\"\\ a1\x01\x02\x03\xff").unwrap();
        }
        input.truncate(random.usize(1..2 * input.len()));
        let chunk_limits =
            ChunkLimits { table_is_named: true, batch_rows: 2, ..ChunkLimits::of_size(16) };
        let (head, tail) = input.split_at(random.usize(..input.len()));
        let (chunks, error) = cut(head.chain(tail), &chunk_limits);
        let unnumbered = |rows: Vec<String>| -> Vec<String> {
            rows.iter().map(|row| row.split_once(' ').unwrap().1.into()).collect()
        };
        assert_eq!(
            error.is_none().then(|| unnumbered(chunks.concat())),
            rows(&whole(input.clone())).ok().map(unnumbered),
            "{}",
            input.escape_ascii()
        );
    }
}

#[test]
fn a_record_alone_reads_as_it_did_in_its_body() {
    for input in [BINARY, TEXT.as_bytes()] {
        let chunk = whole(input.into());
        let mut alone = Vec::new();
        let mut keep = |cut: crate::reader::CutRecord| {
            let format = serde_json::from_value(serde_json::to_value(cut.format)?)?;
            let first_line = 1 + cut.lines_before;
            alone.extend(
                rows(&Chunk { first_line, ..Chunk::new(cut.body.into(), format) }).unwrap(),
            );
            Ok(())
        };
        chunk.format.cut(input, &|_| true, &mut keep).unwrap();
        assert_eq!(alone, rows(&chunk).unwrap());
    }
}

#[test]
fn options_keep_their_form_in_the_spill() {
    let json = r#"{"start":{"table":1,"range":2,"tablet":3,"row":0,"group":5},"text":true,"oneTable":true,"oneRecord":true}"#;
    for json in ["{}", json] {
        let options: Options = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_string(&options).unwrap(), json);
    }
}

#[test]
fn a_group_is_divided_only_if_it_alone_exceeds_a_batch() {
    let by_rows = ChunkLimits { batch_rows: 5, ..ChunkLimits::of_size(1000) };
    assert_eq!(sizes(&groups(&[2, 2, 2, 5, 1, 12, 2, 4]), &by_rows), [4, 2, 5, 1, 5, 5, 4, 4]);
    assert_eq!(sizes(&groups(&[30, 1, 20]), &ChunkLimits::of_size(1)), [30, 1, 20]);
    let by_bytes = ChunkLimits { batch_bytes: 60, ..ChunkLimits::of_size(1000) };
    assert_eq!(sizes(&groups(&[10, 3, 8, 11]), &by_bytes), [10, 3, 8, 10, 1]);
}

#[test]
fn rows_without_key_switches_are_cut_by_size() {
    let chunk_limits = ChunkLimits { batch_rows: 50, ..ChunkLimits::of_size(59) };
    assert_eq!(sizes(&groups(&[95]), &chunk_limits), [10, 10, 10, 10, 10, 10, 10, 10, 10, 5]);
}

#[test]
fn a_pause_delivers_whole_groups_and_ungrouped_text() {
    let may_pause = ChunkLimits { may_pause: true, ..ChunkLimits::of_size(1000) };
    let paused = |first: &str| -> Vec<usize> {
        let input = first.as_bytes().chain(&b"{a=1};"[..]);
        cut(input, &may_pause).0.iter().map(Vec::len).collect()
    };
    assert_eq!(paused(&groups(&[2, 3])), [2, 4]);
    assert_eq!(paused(&groups(&[3])), [3, 1]);
    assert_eq!(paused("<row_index=0>#;{a=1};{a=1};"), [3]);
    assert_eq!(paused("{\x01\x02a=1};{a=1};"), [3]);
}

#[test]
fn tables_that_alternate_make_one_chunk_each() {
    let group = "<table_index=2>#;{t=2};<table_index=0>#;{t=0};<key_switch=%true>#;";
    let input = group.repeat(2);
    let chunk_limits = ChunkLimits::of_size(1000);
    let read = |chunk: Chunk| (chunk.table.unwrap(), rows(&chunk).unwrap().join(" "));
    assert_eq!(
        Vec::from_iter(chunks(input.as_bytes(), &chunk_limits).map(|chunk| read(chunk.unwrap()))),
        [
            (2, r#"1 2/-/-/0 {"t":2} 1 2/-/-/1 {"t":2}"#.into()),
            (0, r#"1 0/-/-/0 {"t":0} 1 0/-/-/1 {"t":0}"#.into())
        ]
    );
    assert_eq!(sizes(&input, &ChunkLimits { table_is_named: true, ..chunk_limits }), [4]);
}

#[test]
fn a_corrupt_length_is_too_large_without_waiting_for_it() {
    let chunk_limits = ChunkLimits { record_bytes: 4096, ..ChunkLimits::of_size(64) };
    let starts: [&[u8]; 5] =
        [b"\x01\xfe\xff\xff\xff\x0f", b"\x01\x01", b"\x01\xff\xff", b"\"", b"[ "];
    for (start, filler) in starts.into_iter().zip([b'x', b'x', 0xff, b'x', b' ']) {
        let input = b"{a=1};\n{a=".chain(start).chain(std::io::repeat(filler));
        let (chunks, error) = cut(input, &chunk_limits);
        let Some(ChunkError::RecordTooLarge(error)) = error else { panic!("{error:?}") };
        assert_eq!((chunks.concat().len(), error), (1, RecordTooLarge { line: 2, limit: 4096 }));
    }
}

#[test]
fn a_broken_row_costs_only_itself_where_its_end_is_certain() {
    let deep = format!("{{\x01\x02a={}{}}}", "[".repeat(128), "]".repeat(128));
    for broken in ["{a=1 b=\"}\"}", "{\"a\": 1}", "<k=1>{a=%no}", &deep] {
        let read = rows(&whole(format!("{broken};{{a=2}}").into())).unwrap();
        assert!(read.len() == 2 && read[0].ends_with('!') && read[1].ends_with(":2}"), "{read:?}");
    }
    for broken in ["{a=1", "{\x01\x02a=\x07}", "}", "<row_index=-1>#", "<key_switch=1>#"] {
        let input = format!("{{a=1}};\n{broken};\n{{a=2}}");
        assert!(rows(&whole(input.clone().into())).unwrap_err().contains("line 2"), "{broken}");
        let (chunks, error) = cut(input.as_bytes(), &ChunkLimits::of_size(1000));
        assert_eq!(chunks.concat().len(), 1);
        assert!(error.unwrap().to_string().contains("line 2"), "{broken}");
    }
}

#[test]
fn a_key_is_not_taken_for_one_that_lacks_its_final_zero_bytes() {
    let options = Options::default();
    let body = b"{\x01\x02a=#;\x01\x04a\0=#;                }";
    let mut records = options.open(body);
    records.enter().unwrap();
    assert_eq!(records.short_key(), KnownKey::new(b"a").short);
    records.skip().unwrap();
    assert!(!records.key_is(&KnownKey::new(b"a")) && records.short_key().is_none());
    assert_eq!(records.next_key(), Ok(Some(&b"a\0"[..])));
}
