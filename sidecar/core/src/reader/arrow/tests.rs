//! Tests the reader against arrays that the Arrow crates write.

use std::sync::Arc;

use arrow_array::builder::{Int8Builder, MapBuilder, StringViewBuilder};
use arrow_array::types::{Int8Type, Int16Type, Int32Type};
use arrow_array::*;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use arrow_schema::{Field, UnionFields};

use super::*;
use crate::reader::{Chunk, ChunkLimits, Consumer, Format, Shape, json_text};

/// An array of each layout, and its three values as JSON.
fn columns() -> Vec<(ArrayRef, [&'static str; 3])> {
    let field = |name: &str, array: &ArrayRef| Field::new(name, array.data_type().clone(), true);
    let ints: ArrayRef = Arc::new(Int16Array::from(vec![Some(-1), None, Some(3)]));
    let flags: ArrayRef = Arc::new(BooleanArray::from(vec![Some(true), Some(false), None]));
    let words: ArrayRef =
        Arc::new(DictionaryArray::<Int8Type>::from_iter([Some("b"), None, Some("a")]));
    let members = || UnionFields::try_new([9, 4], [field("i", &ints), field("w", &words)]).unwrap();
    let union = |offsets: Option<Vec<i32>>| -> ArrayRef {
        let ids = vec![4, 9, 9].into();
        let arrays = vec![ints.clone(), words.clone()];
        Arc::new(UnionArray::try_new(members(), ids, offsets.map(Into::into), arrays).unwrap())
    };
    let lists: ArrayRef =
        Arc::new(FixedSizeListArray::new(field("l", &ints).into(), 1, ints.clone(), None));
    let parts = [("f", flags.clone()), ("u", union(None)), ("l", lists), ("w", words.clone())];
    let parts = parts.map(|(name, array)| (Arc::new(field(name, &array)), array));
    let structs = Arc::new(StructArray::from(parts.to_vec()));
    let mut maps = MapBuilder::new(None, Int8Builder::new(), StringViewBuilder::new());
    maps.keys().append_value(5);
    maps.values().append_value("more than twelve bytes");
    for valid in [true, false, true] {
        maps.append(valid).unwrap();
    }
    let starts = vec![2, 0, 0].into();
    let sizes = vec![1, 3, 0].into();
    let views =
        LargeListViewArray::new(field("v", &words).into(), starts, sizes, words.clone(), None);
    let fixed = [Some(b"ab"), None, Some(b"cd")].into_iter();
    let decimals = Decimal64Array::from(vec![-5, 0, 12345]).with_precision_and_scale(9, 2);
    vec![
        (Arc::new(NullArray::new(3)), ["null"; 3]),
        (Arc::new(decimals.unwrap()), ["-0.05", "0.00", "123.45"]),
        (
            Arc::new(LargeStringArray::from(vec![Some("é"), None, Some("")])),
            ["\"é\"", "null", "\"\""],
        ),
        (
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(fixed, 2).unwrap()),
            ["\"ab\"", "null", "\"cd\""],
        ),
        (Arc::new(maps.finish()), [r#"{"5":"more than twelve bytes"}"#, "null", "{}"]),
        (Arc::new(views), [r#"["a"]"#, r#"["b",null,"a"]"#, "[]"]),
        (union(Some(vec![2, 0, 1])), ["\"a\"", "-1", "null"]),
        (
            Arc::new(RunArray::<Int32Type>::from_iter([Some("r"), Some("r"), None])),
            ["\"r\"", "\"r\"", "null"],
        ),
        (
            Arc::new(DictionaryArray::<Int16Type>::new(
                vec![Some(2), None, Some(0)].into(),
                structs,
            )),
            [
                r#"{"f":null,"u":3,"l":[3],"w":"a"}"#,
                "null",
                r#"{"f":true,"u":"b","l":[-1],"w":"b"}"#,
            ],
        ),
        (flags, ["true", "false", "null"]),
    ]
}

/// The rows of each of [`inputs`], as JSON.
fn expected() -> Vec<String> {
    let columns = columns();
    let row = |row: usize| {
        let fields =
            columns.iter().enumerate().map(|(n, (_, json))| format!("\"c{n}\":{}", json[row]));
        format!("{{{}}}", Vec::from_iter(fields).join(","))
    };
    [0, 1, 2, 0, 1, 2].map(row).into()
}

/// Two record batches, as streams of each compression and as a file.
fn inputs() -> Vec<Vec<u8>> {
    let named =
        columns().into_iter().enumerate().map(|(n, (array, _))| (format!("c{n}"), array, true));
    let batch = RecordBatch::try_from_iter_with_nullable(named).unwrap();
    let stream = |codec| {
        let options = IpcWriteOptions::try_new(8, false, arrow_ipc::MetadataVersion::V5).unwrap();
        let options = options.try_with_compression(codec).unwrap();
        let mut out = StreamWriter::try_new_with_options(vec![], &batch.schema(), options).unwrap();
        for _ in 0..2 {
            out.write(&batch).unwrap();
        }
        out.into_inner().unwrap()
    };
    let mut file = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    for _ in 0..2 {
        file.write(&batch).unwrap();
    }
    let codecs = [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)];
    codecs.map(stream).into_iter().chain([file.into_inner().unwrap()]).collect()
}

/// Reads each record as JSON, and checks that it reads the same once it is cut out of its body.
struct ArrowRowsAsJson;

impl Consumer for ArrowRowsAsJson {
    type Output = Vec<String>;

    fn consume(self, mut records: impl Records) -> Vec<String> {
        let mut rows = Vec::new();
        while records.begin() {
            let mut json = Vec::new();
            let read = json_text::write(&mut records, &mut json);
            let (span, _) = records.end(read);
            let (format, alone) = records.alone(span).unwrap();
            assert!(read.is_err() || format.show(&alone) == json);
            rows.push(String::from_utf8_lossy(&json).into());
        }
        assert_eq!(records.unfinished(), None);
        rows
    }
}

fn rows(Chunk { body, format, .. }: Chunk) -> Vec<String> {
    format.read(&body, ArrowRowsAsJson)
}

fn chunk_limits(chunk_bytes: usize) -> ChunkLimits {
    ChunkLimits { request_bytes: 1 << 14, ..ChunkLimits::of_size(chunk_bytes) }
}

/// Reads `input` in chunks. Returns the rows before any error, and whether there was an error.
fn in_chunks(input: &[u8], chunk_limits: &ChunkLimits) -> (Vec<String>, bool) {
    let mut all = Vec::new();
    for chunk in chunks(input, chunk_limits) {
        let Ok(chunk) = chunk else { return (all, true) };
        assert_eq!(chunk.first_line, 1 + all.len() as u64);
        all.extend(rows(chunk));
    }
    (all, false)
}

#[test]
fn every_layout_reads_the_same_whole_in_chunks_and_alone() {
    for input in inputs() {
        for size in [1, 400, 1 << 20] {
            assert_eq!(in_chunks(&input, &chunk_limits(size)), (expected(), false));
        }
        assert_eq!(rows(whole(input, &chunk_limits(1)).unwrap()), expected());
    }
}

#[test]
fn a_chunk_is_a_stream_that_the_arrow_crates_read() {
    let input = inputs().remove(0);
    let chunk_limits = chunk_limits(1 << 20);
    let chunk = chunks(&input[..], &chunk_limits).next().unwrap().unwrap();
    let batches = arrow_ipc::reader::StreamReader::try_new(&chunk.body[..], None).unwrap();
    assert_eq!(Vec::from_iter(batches.map(|batch| batch.unwrap().num_rows())), [6]);
}

#[test]
fn a_stream_that_is_cut_gives_only_its_whole_batches() {
    let input = inputs().remove(0);
    let expected = expected();
    let mut clean_ends = 0;
    for len in 1..input.len() {
        let (read, failed) = in_chunks(&input[..len], &chunk_limits(1 << 20));
        assert!(read.len() % 3 == 0 && expected.starts_with(&read), "{len}");
        assert_eq!(whole(input[..len].into(), &chunk_limits(1)).is_err(), failed, "{len}");
        clean_ends += usize::from(!failed);
    }
    assert_eq!(clean_ends, 8, "it may end after its schema, five dictionaries or two batches");
}

#[test]
fn damaged_input_is_refused_or_reads_the_same_in_every_way() {
    let mut random = fastrand::Rng::with_seed(5);
    let inputs = inputs();
    let mut accepted = 0;
    for round in 0..400 {
        let mut input = inputs[round % inputs.len()].clone();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..input.len() / 4 - 1) * 4;
            let word = [0, 1, 7, -1, 1 << 20, i32::MAX.into(), 1 << 60][random.usize(..7)];
            match random.u8(..4) {
                0 => input[at..at + 8].copy_from_slice(&i64::to_le_bytes(word)),
                1 => input[at..at + 4].copy_from_slice(&(word as i32).to_le_bytes()),
                2 => input[at] = input[at].wrapping_add_signed(random.i8(-2..3)),
                _ => input[at + random.usize(..4)] = random.u8(..),
            }
        }
        let chunked = in_chunks(&input, &chunk_limits(400));
        if let Ok(chunk) = whole(input, &chunk_limits(1)) {
            assert_eq!(chunked, (rows(chunk), false), "round {round}");
            accepted += 1;
        }
    }
    assert!((40..360).contains(&accepted), "{accepted}");
}

#[test]
fn a_mark_holds_from_anywhere_within_its_value() {
    /// Reads a value in part or whole, and then again from its mark. Returns how many values it
    /// visited.
    fn walk(records: &mut impl Records, random: &mut fastrand::Rng) -> usize {
        let mark = records.mark();
        let mut first = Vec::new();
        let mut again = Vec::new();
        let mut visited = 1;
        json_text::write(records, &mut first).unwrap();
        records.rewind(mark);
        let shape = records.shape();
        if matches!(shape, Shape::List | Shape::Map) {
            records.enter().unwrap();
            loop {
                let has_next = match shape {
                    Shape::List => records.next_item().unwrap(),
                    _ => records.next_key().unwrap().is_some(),
                };
                if !has_next || random.u8(..10) == 0 {
                    break;
                }
                visited += walk(records, random);
            }
        }
        records.rewind(mark);
        json_text::write(records, &mut again).unwrap();
        assert_eq!(again, first);
        visited
    }
    let texts = [r#"{"a": [1, {"b": []}], "c": 2}"#, "[[3], 4]"];
    let json = Field::new("j", arrow_schema::DataType::Utf8, true);
    let json = json.with_metadata([(EXTENSION_KEY, JSON_EXTENSION)]);
    let schema = Arc::new(arrow_schema::Schema::new(vec![json.clone(), json]));
    let arrays = texts.map(|text| Arc::new(StringArray::from(vec![text])) as ArrayRef);
    let mut input = StreamWriter::try_new(inputs().remove(0), &schema).unwrap();
    input.write(&RecordBatch::try_new(schema, arrays.into()).unwrap()).unwrap();
    let input = input.into_inner().unwrap();

    let mut records = Options::Ipc.open(&input);
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..7 {
        assert!(records.begin());
        assert!((0..20).map(|_| walk(&mut records, &mut random)).sum::<usize>() > 100);
    }
}

#[test]
fn its_formats_keep_their_names_in_the_spill() {
    let formats = [Options::Ipc, Options::Record].map(Format::Arrow);
    assert_eq!(serde_json::to_string(&formats).unwrap(), r#"[{"arrow":"ipc"},{"arrow":"record"}]"#);
}
