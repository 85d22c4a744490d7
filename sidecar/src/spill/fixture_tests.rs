//! The files in `fixtures` stand for what a release wrote. They are never written again.
//!
//! Each of version 2 began as the same requests, one in every format, named by its `source`. A request
//! has three rows: one for the shard `a`, one that was rejected, and one for the shard `b`.

use std::path::Path;

use chsink_core::encoder::{Block, BlockInput, Plan, ReadLimits};
use chsink_core::reader::Format;
use chsink_core::schema::{TableId, TableSchema};

use super::tests::{on, rejections};
use super::*;

const REQUESTS: &str = "json part arrayPart arrayEnd byteLines csv decimalComma tsv spreadsheetTsv \
                        clickHouseCsv clickHouseTsv values native rowBinary rowBinaryWithDefaults \
                        arrow yson ysonWithIndexes named namedByHeader jsonEvents";

fn open(version: u32, kind: FileKind, place: usize) -> BatchFile {
    let directory =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/spill-v{version}"));
    let spill = Spill::new(Directory::scratch(&directory));
    let batch = spill.peek(&spill.list(kind).unwrap()[place]).unwrap();
    let header = &batch.progress.header;
    assert_eq!((header.version, &header.table), (version, &TableId::new("default", "events")));
    batch
}

/// What one of a request's three rows holds.
fn expected(request: &str, row: usize) -> String {
    let values = match (request, row) {
        ("byteLines", 0) => "1 \u{fffd}",
        _ => ["1 x", "300 y", r#"3 a\b,"c"#][row],
    };
    let more = match request {
        "ysonWithIndexes" => format!(" table=1 range=2 row={} group={}", 10 + row, 5 + row / 2),
        "yson" => " table=0 group=0".into(),
        // A tombstone comes first.
        "jsonEvents" => format!(" ver={} gone=0", 1003 + 2 * row),
        _ => String::new(),
    };
    format!("{request} {values}{more}")
}

fn of_each_request(rows: &[usize]) -> Vec<String> {
    let of = |request| rows.iter().map(move |row| expected(request, *row));
    REQUESTS.split_whitespace().flat_map(of).collect()
}

fn plan(is_changelog: bool) -> Arc<Plan> {
    let mut columns = vec![("id", "UInt16"), ("name", "String")];
    let spec = if is_changelog {
        columns.extend([("ver", "UInt64"), ("gone", "UInt8")]);
        "changelog: {format: Debezium}".into()
    } else {
        let indexes = ["table", "range", "row", "group"];
        columns.extend(indexes.map(|name| (name, "UInt64")));
        let from = indexes.map(|name| format!("{{name: {name}, from: ${name}_index}}"));
        format!("columns: [{}]", from.join(", "))
    };
    let mut schema = TableSchema::of(&columns);
    if is_changelog {
        schema.engine.name = "ReplacingMergeTree".into();
        schema.engine.columns = Some(vec!["ver".into(), "gone".into()]);
        schema.engine.sorting_key = "id".into();
    }
    let table = serde_saphyr::from_str(&format!("{{name: events, {spec}}}")).unwrap();
    Arc::new(Plan::compile(&table, &schema).unwrap())
}

/// The rows that the `wanted` records store, in the form of [`expected`].
fn rows(entry: &RequestEntry, input: BlockInput, wanted: impl Fn(u32) -> bool) -> Vec<String> {
    let request = entry.source.as_deref().unwrap();
    let mut block = Block::new(plan(entry.first_version.is_some()));
    assert_eq!(block.read(input, ReadLimits::NONE, wanted).unwrap().rejected, [], "{request}");
    let preview = block.preview(usize::MAX);
    let cell = |(column, value): (&String, &Option<String>)| match column.as_str() {
        "id" | "name" => format!(" {}", value.as_ref().unwrap()),
        _ => format!(" {column}={}", value.as_ref().unwrap()),
    };
    let cells = |row| preview.columns.iter().zip(row).map(cell).collect::<String>();
    preview.rows.iter().map(|row| format!("{request}{}", cells(row))).collect()
}

fn waiting(batch: &BatchFile) -> Vec<String> {
    let mut found = Vec::new();
    let damage = batch.read_waiting(|entry, body| {
        found.extend(rows(entry, entry.input(body, &batch.progress.header.pod), |record| {
            batch.progress.waits(record)
        }));
        Ok(())
    });
    assert_eq!(damage.unwrap(), []);
    found
}

fn letters(batch: &BatchFile) -> Vec<(String, Fate)> {
    let mut found = Vec::new();
    let damage = batch.rejected(
        |RejectedRecord { number, record, format, line, request, rejection, .. }| {
            let alone = request.of_one_record(number, Format::clone(format), line);
            let rows = rows(&alone, alone.input(record, &batch.progress.header.pod), |_| true);
            found.extend(rows.into_iter().map(|row| (row, rejection.fate.clone())));
            Ok(())
        },
    );
    assert_eq!(damage.unwrap(), []);
    found
}

fn told() -> Vec<(String, Fate)> {
    of_each_request(&[1]).into_iter().map(|row| (row, Fate::Told)).collect()
}

/// The dead letters of a batch in which the first request's row for `b` was parked.
fn told_and_parked() -> Vec<(String, Fate)> {
    let mut all = told();
    let token = Some(Token("parked".into()));
    all.insert(
        1,
        (expected("json", 2), Fate::MaybeStored { token, shard: Some(ShardName::of("b")) }),
    );
    all
}

#[test]
fn a_version_2_batch_gives_the_values_of_every_format() {
    let batch = open(2, FileKind::Batch, 0);
    assert_eq!(waiting(&batch), of_each_request(&[0, 2]));
    assert_eq!(letters(&batch), told());
    assert_eq!((batch.progress.records(), batch.progress.waiting_rows()), (64, 42));
    let urls = vec!["http://clickhouse:8123".into()];
    let tried = Piece {
        doubt: Doubt::Under(Definition(7)),
        urls,
        ..Piece::new(&Scope::Whole, ALL_RECORDS)
    };
    assert_eq!(Vec::from_iter(batch.progress.pieces(&Scope::Whole)), [tried]);
}

#[test]
fn a_version_2_batch_that_was_placed_and_packed_keeps_the_rows_of_its_last_shard() {
    let batch = open(2, FileKind::Batch, 1);
    assert!(batch.progress.packed_bytes > 0 && !batch.progress.is_of_letters);
    assert_eq!(waiting(&batch), of_each_request(&[2])[1..]);
    assert_eq!(letters(&batch), told_and_parked());
    assert_eq!(batch.progress.waiting_by_shard(), [(ShardName::of("b"), 20)]);
    let piece = Piece { doubt: Doubt::Any, ..Piece::new(&on("b"), 3..u32::MAX) };
    assert_eq!(
        batch.progress.token(&piece).0,
        format!("{}-3-4294967295-b", batch.progress.header.id)
    );
    assert_eq!(Vec::from_iter(batch.progress.pieces(&on("b"))), [piece]);
}

#[test]
fn version_2_dead_letters_give_the_values_of_every_format() {
    let dead = open(2, FileKind::Dead, 0);
    assert!(dead.progress.packed_bytes > 0 && dead.progress.is_of_letters);
    assert_eq!(letters(&dead), told_and_parked());
    assert_eq!((dead.progress.waiting_rows(), dead.progress.letters.count), (0, 22));
    let cause = rejections(&dead)[0].cause.to_string();
    assert_eq!(cause, "column id: 300 does not fit UInt8");
}

/// Of the 200 records in a file of version 3, those that leave this remainder when divided by four.
fn every_fourth(remainder: u32) -> RecordSet {
    (remainder..200).step_by(4).collect()
}

#[test]
fn a_version_3_batch_keeps_its_sets_of_stored_waiting_and_rejected_records() {
    let progress = open(3, FileKind::Batch, 0).progress;
    let piece = |remainder| Piece::of_only(&Scope::Whole, every_fourth(remainder));
    let sent = Piece { doubt: Doubt::Any, sent_at: Some(jiff::Timestamp::UNIX_EPOCH), ..piece(1) };
    assert_eq!(Vec::from_iter(progress.pieces(&Scope::Whole)), [sent, piece(2)]);
    assert_eq!(progress.waiting_in(&Scope::Whole, &ALL_RECORDS), every_fourth(1) | every_fourth(2));
    assert_eq!(progress.rejected_late, every_fourth(3));
}

#[test]
fn version_3_dead_letters_may_still_be_in_their_requests() {
    let dead = open(3, FileKind::Dead, 0);
    let mut letters = Vec::new();
    let read = dead.rejected_among(&every_fourth(3), |letter| {
        letters.push(format!(
            "{} {}",
            String::from_utf8_lossy(letter.record),
            letter.rejection.cause
        ));
        Ok(())
    });
    read.unwrap();
    let expected = every_fourth(3).into_iter().map(|id| format!(r#"{{"id":{id}}} it is refused"#));
    assert_eq!((dead.progress.waiting_rows(), letters), (0, expected.collect()));
}

/// Each letter's number within its id, its record and its reason.
fn named_letters(batch: &BatchFile) -> Vec<String> {
    let mut found = Vec::new();
    let read = batch.rejected(|RejectedRecord { id, record, rejection, .. }| {
        found.push(format!(
            "{} {} {}",
            id.record,
            String::from_utf8_lossy(record),
            rejection.cause
        ));
        Ok(())
    });
    assert_eq!(read.unwrap(), []);
    found
}

/// Both files began as the ids 255 to 299, for a UInt8. The letter 256 was purged from the dead one.
#[test]
fn version_4_keeps_compressed_rejections_and_the_ids_of_letters() {
    let letter = |id| format!(r#"{} {{"id":{id}}} column id: {id} does not fit UInt8"#, id - 255);
    let batch = open(4, FileKind::Batch, 0);
    assert_eq!(named_letters(&batch), Vec::from_iter((256..300).map(letter)));
    assert_eq!(batch.progress.waiting_rows(), 1);
    assert_eq!(named_letters(&open(4, FileKind::Dead, 0)), Vec::from_iter((257..300).map(letter)));
}

#[test]
fn the_file_of_columns_keeps_a_rename() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/spill-v4");
    let spill = Spill::new(Directory::scratch(&directory));
    let seen = spill.see_columns(&TableId::new("default", "events"), "", Clone::clone).unwrap();
    let [rename] = &seen.renames[..] else { panic!("{seen:?}") };
    assert_eq!((&*rename.fields[0], &*rename.to), ("mail", "email"));
}

#[test]
fn the_file_of_sources_keeps_what_versions_depend_on() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/spill-v4");
    let spill = Spill::new(Directory::scratch(&directory));
    let sources = spill.sources_of(&TableId::new("default", "events")).unwrap();
    let log = sources.logs["shop.public.events"];
    assert_eq!((log.snapshot_lsn, log.highest_version, log.has_started_again), (1000, 4402, true));
    assert_eq!(sources.lifts[""], 1 << 56);
}

/// Both requests had the rows 255 and 256. The batch of the first is stored, and the second waits.
#[test]
fn version_4_keeps_keys_in_requests_and_in_their_own_file() {
    let directory = tempfile::tempdir().unwrap();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/spill-v4-keys");
    for file in fixtures.read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), directory.path().join(file.file_name())).unwrap();
    }
    let spill = Spill::new(Directory::scratch(directory.path()));
    spill.load_keys(KeyLimits { window: std::time::Duration::MAX, count: 10 }).unwrap();
    spill.recover(spill.list(FileKind::Batch).unwrap(), Clone::clone);
    // These are the keys `stored` and `waiting` of the table `events`.
    for id in [
        b"\x5a\x3b\xf4\x6a\x1d\xc6\x75\xdb\x28\x23\x76\xde",
        b"\x44\xf4\xe4\xa9\x1d\x7c\xb6\x7c\x38\xfd\xbc\x0c",
    ] {
        let KeyRecord { key, records, rejected, .. } = spill.find_key(id).unwrap();
        assert_eq!(
            (key.checksum, records, rejected),
            (crc32fast::hash(b"{\"id\":255}{\"id\":256}"), 2, 1)
        );
    }
}

/// Three rows of a file were sent and stored. Then two log records and a long row were packed while they waited.
#[test]
fn version_4_keeps_whole_requests_in_packs_and_how_far_a_file_was_sent() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/spill-v4-packed");
    let spill = Spill::new(Directory::scratch(&directory));
    let sent = &spill.sent_parts().unwrap()
        [&(TableId::new("default", "events"), "/tmp/rows/a.jsonl".into())];
    assert_eq!((sent.end, sent.whole.unwrap().0), (27, 27));

    let batch = spill.peek(&spill.list(FileKind::Batch).unwrap()[0]).unwrap();
    assert!(batch.progress.packed_bytes > 50_000);
    let mut shown = Vec::new();
    let damage = batch.read_waiting(|request, body| {
        request.format.cut(body, &|_| true, &mut |cut| {
            shown.push(String::from_utf8_lossy(&cut.format.show(&cut.body)).into_owned());
            Ok(())
        })
    });
    assert_eq!((damage.unwrap().len(), shown.len()), (0, 3));
    assert!(
        shown[0].contains(r#""EventName":"paid""#) && shown[1].contains(r#""ServiceName":"shop""#)
    );
    assert_eq!(shown[2], format!(r#"{{"id":1,"name":"{}"}}"#, "x".repeat(50_000)));
}
