//! What the fuzzer runs: a target for each parser. Not part of the library's interface.
#![expect(clippy::unwrap_used, reason = "a panic is how a target reports")]

mod bodies;

use bodies::{CHANGELOGS, OTLP_PLAN, PLAN, check, check_file};
use chsink_core::reader::binary::{self, RowBinaryHeader};
use chsink_core::reader::changelog::ChangelogSurvey;
use chsink_core::reader::changelog::debezium::Routes;
use chsink_core::reader::named::ColumnNames;
use chsink_core::reader::otlp::{self, OtlpPart, Signal};
use chsink_core::reader::{Chunk, Format, Framing, InputFormat, csv, json, values};
use chsink_core::schema::{Engine, Type};
use chsink_crds::spec::{Changelog, ChangelogFormat, Table};

use crate::server::protocol::{frames, statement};
use crate::spill::{self, ALL_RECORDS, Directory, Scope, Spill};

/// Panics if a parser does wrong by its input.
pub type FuzzTarget = fn(&[u8]);

/// Each target, by name.
pub const TARGETS: &[(&str, FuzzTarget)] = &[
    ("json", json),
    ("csv", csv),
    ("yson", yson),
    ("arrow", |data| check_file(InputFormat::Arrow, data)),
    ("binary", binary),
    ("values", values),
    ("changelog", changelog),
    ("otlp", otlp),
    ("statement", statement),
    ("types", types),
    ("spill", spill),
];

fn json(data: &[u8]) {
    check_file(InputFormat::Json, data);
    if str::from_utf8(data).is_err() {
        check(&PLAN, &Chunk::new(data.into(), Format::Json(Framing::ByteLines)));
    }
    let mut envelopes = Chunk::new(data.into(), Format::JSON);
    envelopes.format.find_records_at(Some("a"));
    check(&PLAN, &envelopes);
    if let Ok(chunk) = json::into_column(data, "s", 1 << 20) {
        check(&PLAN, &chunk);
    }
}

fn csv(data: &[u8]) {
    let is_tsv = data.contains(&b'\t');
    check_file(if is_tsv { InputFormat::Tsv } else { InputFormat::Csv }, data);
    if is_tsv {
        check_file(InputFormat::TabSeparated, data);
    }
    if let Ok(chunk) =
        csv::of_clickhouse((!is_tsv).then_some(b','), data.into(), ColumnNames::Names)
    {
        check(&PLAN, &chunk);
    }
}

fn yson(data: &[u8]) {
    check_file(InputFormat::Yson, data);
    let mut reader = crate::job::Reader::new(data).buffer_bytes(16).max_record_bytes(1 << 16);
    let mut groups = reader.groups_by(["s"]);
    while let Ok(Some(mut group)) = groups.next_group() {
        while let Ok(Some(row)) = group.next_row() {
            let _ = row.parse::<serde_json::Value>();
        }
    }
}

fn binary(data: &[u8]) {
    check(&PLAN, &binary::native(data.into()));
    for (defaults, json_as_string) in [(false, false), (true, true)] {
        let chunk = binary::row_binary(
            data.into(),
            RowBinaryHeader::NamesAndTypes,
            defaults,
            json_as_string,
        );
        if let Ok(chunk) = chunk {
            check(&PLAN, &chunk);
        }
    }
}

fn values(data: &[u8]) {
    check(&PLAN, &Chunk::new(data.into(), Format::Values(values::Options::new(PLAN.fields()))));
    let text = String::from_utf8_lossy(data);
    let parameter = |_: &str| text.rsplit('\n').next();
    let bindings =
        values::Bindings { parameter: &parameter, server_zone: Some("UTC"), max_bytes: 1 << 20 };
    if let Ok(Some(bound)) = bindings.apply(data) {
        check(&PLAN, &Chunk::new(bound, Format::Values(values::Options::new(PLAN.fields()))));
    }
    if let Ok(chunk) = values::of_json_lists(data.into(), ColumnNames::Names) {
        check(&PLAN, &chunk);
    }
}

fn changelog(data: &[u8]) {
    let changelog =
        Changelog { sources: vec!["*.t".into()], ..Changelog::of(ChangelogFormat::Debezium) };
    ChangelogSurvey::of(&changelog, Default::default(), &Format::JSON, data);
    let _ = Routes::of(data, &[Table { changelog: Some(changelog), ..Table::default() }], 1 << 20);
    let mut chunk = Chunk::new(data.into(), Format::JSON);
    chunk.format.allow_tombstones();
    for plan in CHANGELOGS.iter() {
        check(plan, &chunk);
    }
}

fn otlp(data: &[u8]) {
    for signal in [Signal::Logs, Signal::Traces, Signal::Metrics] {
        let parts = otlp::split(signal, data.into(), data.starts_with(b"{"), |_| true, 1 << 20);
        for OtlpPart { records, chunk, .. } in parts.unwrap_or_default() {
            let found = check(&OTLP_PLAN, &chunk.unwrap());
            assert!(found.is_none_or(|found| u64::from(found.records) == records));
        }
    }
}

fn statement(data: &[u8]) {
    let _ = statement::parse(data, &|name| (name == "p").then_some("`\\"));
    assert_eq!(frames::decode(&frames::encode(data)).ok().as_deref(), Some(data));
    frames::decode_start(data, 1 << 20);
    if frames::decoded_len(data).is_ok_and(|len| len < 1 << 20) {
        let _ = frames::decode(data);
    }
}

/// Reads the input as a type's name, as a type's binary code, and as the SQL of a table's engine.
fn types(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    for of in Type::read_code(&mut &*data).into_iter().chain([Type::parse(&text)]) {
        let name = of.to_string();
        let _ = (Type::parse(&name), of.plain());
    }
    let _ = Engine::columns_in(&text);
}

fn spill(data: &[u8]) {
    const NAME: &str = "01798224853619333292-21b564544a1a40438d5e70e4c63c6af1.batch";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(NAME), data).unwrap();
    let spill = Spill::new(Directory::scratch(folder.path()));
    if let Ok(Some(batch)) = spill.load(&spill.list(spill::FileKind::Batch).unwrap()[0], None) {
        let waiting = batch.progress.waiting_in(&Scope::Whole, &ALL_RECORDS);
        let _ = batch.read_and_repair(&waiting, |_, _| std::io::Result::Ok(()));
        let _ = batch.rejected(|_| Ok(()));
    }
}
