//! Tests of the JSON reader, and of cutting JSON into chunks.

use serde_json::{Value, json};

use super::*;
use crate::reader::{ChunkLimits, Records};

/// Each record's text, and whether it is sound.
fn records(body: &str) -> Vec<(&str, bool)> {
    let mut reader = JsonReader::new(body.as_bytes(), Framing::Stream);
    let mut found = Vec::new();
    while reader.begin() {
        let read =
            if reader.shape() == Shape::Map { reader.skip() } else { Err(Malformed::NotAnObject) };
        let (span, read) = reader.end(read);
        found.push((&body[span], read.is_ok()));
    }
    found
}

/// Takes the next value, as `serde_json` would hold it.
fn tree(reader: &mut JsonReader) -> Result<Value, Malformed> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ok(match reader.shape() {
        Shape::List => {
            let mut items = Vec::new();
            reader.enter()?;
            while reader.next_item()? {
                items.push(tree(reader)?);
            }
            items.into()
        }
        Shape::Map => {
            let mut fields = serde_json::Map::new();
            reader.enter()?;
            while let Some(key) = reader.next_key()? {
                let key = String::from_utf8_lossy(key).into_owned();
                fields.insert(key, tree(reader)?);
            }
            fields.into()
        }
        Shape::Null | Shape::Scalar => match reader.scalar()? {
            Scalar::Null => Value::Null,
            Scalar::Bool(flag) => flag.into(),
            Scalar::Int(number) => number.into(),
            Scalar::Number(digits) => serde_json::from_slice(digits).unwrap_or_default(),
            Scalar::Text(bytes) => text(bytes).into(),
            other => panic!("JSON has no {other:?}"),
        },
    })
}

fn random_value(random: &mut fastrand::Rng, depth: u32) -> Value {
    let text = |random: &mut fastrand::Rng| -> String {
        let characters = ['a', 'é', '"', '\\', '\n', '\u{1}', '😀', ' ', '}', '{', ',', ']'];
        (0..random.usize(..20)).map(|_| random.choice(characters).unwrap()).collect()
    };
    match random.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => (random.i64(..) >> random.u32(..64)).into(),
        3 => (f64::from(random.i16(..)) / 8.0).into(),
        4 => text(random).into(),
        5 => (0..random.usize(..4)).map(|_| random_value(random, depth - 1)).collect(),
        _ => (0..random.u8(..4)).map(|_| (text(random), random_value(random, depth - 1))).collect(),
    }
}

#[test]
fn values_read_as_serde_json_reads_them() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..3000 {
        let value = random_value(&mut random, 3);
        for text in [value.to_string(), format!("{value:#}")] {
            let mut reader = JsonReader::new(text.as_bytes(), Framing::Stream);
            assert_eq!(tree(&mut reader).as_ref(), Ok(&value), "{text}");
            reader.rewind(JsonMark { at: 0, depth: 0 });
            let expected = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            assert_eq!(reader.text(), Ok(expected.as_bytes()));
        }
    }
}

#[test]
fn a_changed_byte_is_refused_exactly_when_serde_json_refuses_it() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..20_000 {
        let mut text = json!({"k": random_value(&mut random, 2)}).to_string().into_bytes();
        let place = random.usize(1..text.len());
        text[place] = *random.choice(b"\"\\{}[],: 0-.ux\n").unwrap();
        let mut reader = JsonReader::new(&text, Framing::OneRecord);
        assert!(reader.begin());
        let read = reader.skip();
        let expected = serde_json::from_slice::<Value>(&text);
        assert_eq!(reader.end(read).1.is_ok(), expected.is_ok(), "{}", text.escape_ascii());
    }
}

#[test]
fn escapes_decode_and_a_lone_surrogate_is_replaced() {
    let mut reader =
        JsonReader::new(br#""\u00e9\ud83d\ude00 \ud83d\u0041\ude00\/""#, Framing::Stream);
    assert_eq!(reader.text(), Ok("é😀 \u{fffd}A\u{fffd}/".as_bytes()));
}

#[test]
fn every_layout_gives_the_same_records() {
    for body in [
        "{\"a\":1}\n{\"a\":2}\n",
        "\u{feff}{\"a\":1}\r\n\r\n\u{feff}{\"a\":2}",
        "{\"a\":1}{\"a\":2}",
        "{\"a\":1},\n{\"a\":2},\n",
        " [ {\"a\":1} ,\n {\"a\":2} ]\n",
        "[]\n[{\"a\":1}]\n[{\"a\":2}]",
    ] {
        assert_eq!(records(body), [("{\"a\":1}", true), ("{\"a\":2}", true)], "{body}");
    }
}

#[test]
fn a_broken_record_costs_only_itself() {
    let good = "{\"a\":1}";
    let deep = format!("{{\"a\":{}", "[".repeat(500));
    for broken in
        ["{\"a\":2", "{\"a\":", "{\"a\":\"x", "{\"a\":[{\"b\":1},", "[INFO] x", "7", &deep]
    {
        let body = format!("{good}\n{broken}\r\n{good}\n");
        assert_eq!(records(&body), [(good, true), (broken, false), (good, true)]);
    }
    for broken in ["{\"a\":x,\"b\":{\"a\":3}}", "null", "[1,2]", "\"a,]\""] {
        let body = format!("[{good},{broken},{good}]");
        assert_eq!(records(&body), [(good, true), (broken, false), (good, true)]);
    }
}

#[test]
fn an_object_inside_a_broken_record_is_not_a_record() {
    let broken = "{\n  \"a\": oops,\n  \"b\": [\n    {\"a\": 3}\n  ]\n}";
    assert_eq!(records(&format!("{broken}\n{{}}")), [(broken, false), ("{}", true)]);
    let item = broken.replace('\n', "\n  ") + ",";
    assert_eq!(records(&format!("[\n  {item}\n  {{}}\n]")), [(item.as_str(), false), ("{}", true)]);
}

#[test]
fn an_array_left_open_shows_that_the_input_was_cut() {
    for (framing, unfinished) in [(Framing::Stream, true), (Framing::Part, false)] {
        let mut reader = JsonReader::new(b"[{\"a\":1},", framing);
        while reader.begin() {
            let _ = reader.skip_record();
        }
        assert_eq!(reader.unfinished().is_some(), unfinished);
    }
}

#[test]
fn a_stream_cut_into_chunks_of_any_size_gives_the_same_records_and_lines() {
    let mut random = fastrand::Rng::with_seed(4);
    for round in 0..150 {
        let values: Vec<_> = (0..5).map(|_| json!({"k": random_value(&mut random, 2)})).collect();
        let mut texts: Vec<_> = values.iter().map(Value::to_string).collect();
        let body = match round % 6 {
            0 => texts.join("\n"),
            1 => texts.concat(),
            2 => Value::from(values).to_string(),
            3 => format!("{:#}", Value::from(values)),
            4 => values.iter().map(|value| format!("{value:#}\r\n")).collect(),
            _ => {
                texts.insert(2, "{\"cut\":[1,\nnot JSON\n[INFO] x".into());
                texts.join("\n")
            }
        };
        let expected: Vec<_> = records(&body)
            .into_iter()
            .map(|(text, _)| {
                let offset = text.as_ptr() as usize - body.as_ptr() as usize;
                (text.as_bytes().to_vec(), 1 + body[..offset].matches('\n').count() as u64)
            })
            .collect();
        for size in 1..body.len().min(120) {
            let chunk_limits =
                ChunkLimits { may_pause: size % 2 == 0, ..ChunkLimits::of_size(size) };
            let mut found = Vec::new();
            for chunk in Chunks::new(body.as_bytes(), &chunk_limits).map(Result::unwrap) {
                let cut = chunk.format.cut(&chunk.body, &|_| true, &mut |cut| {
                    found.push((cut.body.to_vec(), chunk.first_line + cut.lines_before));
                    Ok(())
                });
                cut.unwrap();
            }
            assert_eq!(found, expected, "chunks of {size} from {body}");
        }
    }
}

#[test]
fn tombstones_are_records_wherever_a_stream_is_cut() {
    for body in ["[null,{},null]\n[\n  null,\n  {}\n]", "null\n{}\nnull null{}"] {
        for size in 1..=body.len() {
            let chunk_limits = ChunkLimits {
                tombstones: true,
                may_pause: size % 2 == 0,
                ..ChunkLimits::of_size(size)
            };
            let mut found = Vec::new();
            for chunk in Chunks::new(body.as_bytes(), &chunk_limits).map(Result::unwrap) {
                let cut = chunk.format.cut(&chunk.body, &|_| true, &mut |cut| {
                    found.push(String::from_utf8_lossy(&cut.body).into_owned());
                    Ok(())
                });
                cut.unwrap();
            }
            assert_eq!(found, ["null", "{}", "null", "null", "{}"], "chunks of {size} from {body}");
        }
    }
}

#[test]
fn other_json_still_counts_an_array_that_begins_with_null_as_one_broken_record() {
    assert_eq!(records("[null,{}]\n{}").len(), 2);
}

#[test]
fn a_record_that_never_ends_is_refused_at_the_limit() {
    let endless = std::io::Read::chain(&b"{\"a\":\""[..], std::io::repeat(b'x'));
    let chunk_limits = ChunkLimits { record_bytes: 4096, ..ChunkLimits::of_size(64) };
    let error = Chunks::new(endless, &chunk_limits).next().unwrap().err().unwrap();
    assert!(error.to_string().contains("line 1 is larger than maxRecordBytes"), "{error}");
}
