//! What must hold of any body, in any format.

use std::sync::{Arc, LazyLock};

use chsink_core::encoder::{
    self, Block, BlockInput, Findings, InsertWriter, Plan, ReadLimits, RowDefaults,
};
use chsink_core::reader::{Chunk, ChunkLimits, Format, InputFormat};
use chsink_core::schema::{Engine, TableSchema};
use chsink_crds::spec::{Changelog, ChangelogFormat, Table};

/// `tools/fuzz-seeds.py` makes its seeds from a table of these columns.
const COLUMNS: &str = include_str!("columns.txt");

fn columns() -> Vec<(&'static str, &'static str)> {
    COLUMNS.lines().filter_map(|line| line.split_once(' ')).collect()
}

/// The plan of a plain table of those columns.
pub static PLAN: LazyLock<Arc<Plan>> = LazyLock::new(|| {
    Arc::new(Plan::compile(&Table::default(), &TableSchema::of(&columns())).unwrap())
});

/// A plan with a column for each form of OpenTelemetry's fields.
pub static OTLP_PLAN: LazyLock<Arc<Plan>> = LazyLock::new(|| {
    let map = "Map(String, String)";
    let columns = [
        ("Timestamp", "DateTime64(9)"),
        ("TraceId", "String"),
        ("ServiceName", "String"),
        ("Body", "String"),
        ("Duration", "UInt64"),
        ("StatusCode", "String"),
        ("ResourceAttributes", map),
        ("Attributes", map),
        ("LogAttributes", "JSON"),
        ("LogAttributesKeys", "Array(String)"),
        ("SpanAttributes", "Dynamic"),
        ("Events.Attributes", "Array(Map(String, String))"),
        ("Exemplars", "String"),
        ("Value", "Float64"),
        ("IsMonotonic", "Bool"),
        ("BucketCounts", "Array(UInt64)"),
        ("PositiveBucketCounts", "Array(UInt64)"),
    ];
    Arc::new(Plan::compile(&Table::default(), &TableSchema::of(&columns)).unwrap())
});

/// A plan for each changelog format with each of two engines.
pub static CHANGELOGS: LazyLock<[Arc<Plan>; 4]> = LazyLock::new(|| {
    let roles = [("version", "UInt64"), ("deleted", "UInt8"), ("sign", "Int8")];
    let plan = |format, name: &str, arguments: &[&str]| {
        let engine = Engine {
            name: name.into(),
            columns: Some(arguments.iter().map(ToString::to_string).collect()),
            sorting_key: "i".into(),
            ..Engine::default()
        };
        let table = Table { changelog: Some(Changelog::of(format)), ..Table::default() };
        let schema = TableSchema { engine, ..TableSchema::of(&[&columns()[..], &roles].concat()) };
        Arc::new(Plan::compile(&table, &schema).unwrap())
    };
    [
        plan(ChangelogFormat::ZSet, "ReplacingMergeTree", &["version", "deleted"]),
        plan(ChangelogFormat::ZSet, "CollapsingMergeTree", &["sign"]),
        plan(ChangelogFormat::Debezium, "ReplacingMergeTree", &["version", "deleted"]),
        plan(ChangelogFormat::Debezium, "CollapsingMergeTree", &["sign"]),
    ]
});

const LIMITS: ReadLimits =
    ReadLimits { record_bytes: 1 << 16, rejected: 100, block_bytes: 1 << 20, ..ReadLimits::NONE };

fn input<'a>(body: &'a [u8], format: &'a Format) -> BlockInput<'a> {
    BlockInput { first_version: Some(1), ..BlockInput::new(body, format) }
}

/// Reads `data` as a request and as a stream, which must hold as many records.
pub fn check_file(input_format: InputFormat, data: &[u8]) {
    let chunk_limits = ChunkLimits {
        record_bytes: LIMITS.record_bytes,
        request_bytes: 1 << 16,
        fields: Some(PLAN.fields()),
        chunk_bytes: 1 + data.len() % 97,
        ..ChunkLimits::of(&Default::default())
    };
    let whole =
        input_format.whole(data.into(), &chunk_limits).ok().and_then(|chunk| check(&PLAN, &chunk));
    let count = |chunk: Chunk| encoder::count(input(&chunk.body, &chunk.format), LIMITS).ok();
    let chunks = input_format.chunks(data, &chunk_limits).take(10_000);
    let cut: Option<u32> = chunks.map(|chunk| Some(count(chunk.ok()?)?.records)).sum();
    // A stream learns only on its way that TSV is from a database.
    let may_change_dialect =
        input_format == InputFormat::Tsv && data.windows(2).any(|pair| pair == b"\\N");
    // Only a stream is given with its byte-order mark, and a broken record may end with its chunk.
    if let (Some(whole), Some(cut), None) = (whole, cut, encoding_rs::Encoding::for_bom(data))
        && whole.rejected.is_empty()
        && !may_change_dialect
        && whole.records < 10_000
    {
        assert_eq!(whole.records, cut, "a stream has other records than a request");
    }
}

/// Reads a chunk in every way, and returns what was found, or `None` if the chunk cannot be read
/// whole.
///
/// The spill names rows by number, so every way of passing through a body must count alike. A
/// dead letter is one record alone, which must read as it did among the others.
pub fn check(plan: &Arc<Plan>, Chunk { body, format, .. }: &Chunk) -> Option<Findings> {
    let mut block = Block::new(Arc::clone(plan));
    let found = block.read(input(body, format), LIMITS, |_| true).ok()?;
    if found.stopped || found.overflowed {
        return None;
    }
    assert_eq!(encoder::count(input(body, format), LIMITS).unwrap().records, found.records);
    block.preview(2);
    let first = inserted(&block);

    // The fast paths need room in the columns, so a second reading takes them far more often.
    block.clear();
    let again = block.read(input(body, format), LIMITS, |_| true).unwrap();
    block.finish();
    assert!(again.rejected == found.rejected && inserted(&block) == first);

    let cut = format.cut(body, &|index| index < 4, &mut |cut| {
        let stored: Format = serde_json::from_slice(&serde_json::to_vec(&cut.format)?)?;
        assert!(stored.is_one_record() && stored == cut.format);
        stored.show(&cut.body);
        block.clear();
        let alone = block.read(input(&cut.body, &stored), ReadLimits::NONE, |_| true).unwrap();
        let was_rejected = found.rejected.iter().any(|row| row.record == cut.index);
        assert_eq!((alone.records, alone.rejected.len()), (1, was_rejected.into()));
        Ok(())
    });
    cut.unwrap();
    Some(found)
}

fn inserted(block: &Block) -> Vec<u8> {
    let mut bytes = Vec::new();
    InsertWriter::new(block, 0..block.rows(), RowDefaults::Typed).write(&mut bytes).unwrap();
    bytes
}
