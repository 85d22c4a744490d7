//! Arrow IPC as input, and as the format of an INSERT.

mod corpus;
mod limits;
mod round_trip;

use chsink_harness::Outcome;

use crate::support::*;

fn file(rig: &Rig, name: &str) -> Vec<u8> {
    std::fs::read(rig.path(name)).unwrap()
}

#[track_caller]
fn send(rig: &Rig, files: &str) -> Outcome {
    rig.run(&format!("send --config sink.json {files}"))
}

/// Returns these columns of each row of `t`, and empties the table.
fn take(rig: &Rig, columns: &str) -> Vec<String> {
    // Without this setting, a JSON value's paths are written in no fixed order.
    let settings = "SETTINGS output_format_binary_write_json_as_string = 1";
    let settings = if crate::values::release_has("JSON") { settings } else { "" };
    let rows = rig.database.sorted(&format!("SELECT {columns} FROM t {settings}"));
    rig.database.query("TRUNCATE TABLE t");
    rows
}

/// Takes each row both as text, for a person to read, and as bytes, which tell a union's members
/// apart.
fn take_exact(rig: &Rig) -> Vec<String> {
    take(rig, "*, hex(formatRow('RowBinary', *))")
}

#[test]
fn the_framing_from_before_arrow_0_15_is_refused_by_name() {
    let rig = rig("id UInt64");
    let script = r#"
save("old.arrows", batch(id=[1]), use_legacy_format=True)
save("old.arrow", batch(id=[1]), new=pa.ipc.new_file, use_legacy_format=True)
"#;
    pyarrow(&rig, script);
    for name in ["old.arrows", "old.arrow"] {
        assert_mentions(&send(&rig, name).exits(1).stderr, &["before 0.15"]);
    }
}

#[test]
fn streams_and_files_from_pyarrow_store_the_same_rows_however_they_are_written() {
    let rig = rig("id UInt64, name LowCardinality(Nullable(String)), tags Array(String)");
    pyarrow(
        &rig,
        r#"
def rows(ids, keys, names):
    name = pa.DictionaryArray.from_arrays(pa.array(keys, pa.int8()), names)
    return batch(id=ids, name=name, tags=[["x" * 40] * id for id in ids])
first = rows([0, 1], [0, None], ["a"])
grown, replaced = rows([2, 3], [1, 0], ["a", "b"]), rows([2, 3], [0, 1], ["b", "a"])
save("replaced.arrows", first, replaced)
save("delta.arrows", first, grown, emit_dictionary_deltas=True)
save("lz4.arrows", first, grown, compression="lz4")
save("zstd.arrows", first, grown, compression="zstd")
save("v4.arrows", first, grown, metadata_version=pa.ipc.MetadataVersion.V4)
save("file.arrow", first, grown, new=pa.ipc.new_file, emit_dictionary_deltas=True)
table = pa.Table.from_batches([first, replaced]).unify_dictionaries()
pyarrow.feather.write_feather(table, "table.feather")
save("one", first)
save("other", batch(tags=replaced["tags"], id=replaced["id"], name=["b", "a"]))
open("joined.arrows", "wb").write(open("one", "rb").read() + open("other", "rb").read())
"#,
    );
    let tags = |count| vec![format!("'{}'", "x".repeat(40)); count].join(",");
    let expected = ["a", "\\N", "b", "a"].into_iter().enumerate();
    let expected =
        Vec::from_iter(expected.map(|(id, name)| format!("{id}\t{name}\t[{}]", tags(id))));
    let server = serve(&rig);
    let streams =
        ["replaced", "delta", "lz4", "zstd", "v4", "joined"].map(|s| format!("{s}.arrows"));
    for name in streams.iter().map(String::as_str).chain(["file.arrow", "table.feather"]) {
        send(&rig, name).exits(0);
        assert_eq!(take(&rig, "*"), expected, "{name} through send");
        let arrow = [("content-type", "application/vnd.apache.arrow.stream")];
        server.post_with("t?wait=stored", &arrow, file(&rig, name)).is(200);
        assert_eq!(take(&rig, "*"), expected, "{name} over HTTP");
    }
    let stdin = std::fs::File::open(rig.path("table.feather")).unwrap();
    Outcome::of(rig.command("send --config sink.json --format arrow").stdin(stdin)).exits(0);
    assert_eq!(take(&rig, "*"), expected);
}

#[test]
fn each_arrow_type_fills_the_columns_that_can_hold_it() {
    const ID: &str = "pa.array([uuid.UUID(int=0xff << 120 | 1).bytes], pa.uuid())";
    const NOON: &str = "[dt.datetime(1971, 2, 3, 23, 5, 6, 789000)]";
    const JSON: &str = r#"pa.array(['{"a": [1, 2], "b": null}'], pa.json_())"#;
    let cases = [
        ("Float32", "pa.array([1.5], pa.float32()).cast(pa.float16())", "1.5"),
        ("Bool", "pa.ExtensionArray.from_storage(pa.bool8(), pa.array([-3], pa.int8()))", "true"),
        ("UInt64", "pa.array([2**64 - 1], pa.uint64())", "18446744073709551615"),
        ("UInt8", "[7.0]", "7"),
        ("Decimal(9, 2)", "[decimal.Decimal('-0.005')]", "-0.01"),
        ("Int32", "pa.array([decimal.Decimal(1200)], pa.decimal128(5, -2))", "1200"),
        ("String", "pa.array([decimal.Decimal('-0.05')], pa.decimal256(70, 3))", "-0.050"),
        ("UUID", ID, "ff000000-0000-0000-0000-000000000001"),
        ("String", ID, "ff000000-0000-0000-0000-000000000001"),
        ("IPv6", "pa.array([bytes(15) + b'\\1'], pa.binary(16))", "::1"),
        ("JSON", JSON, r#"{"a":[1,2]}"#),
        ("String", JSON, r#"{"a": [1, 2], "b": null}"#),
        ("Map(String, Array(UInt8))", JSON, "{'a':[1,2],'b':[]}"),
        ("DateTime64(3, 'UTC')", NOON, "1971-02-03 23:05:06.789"),
        ("DateTime('Asia/Tokyo')", NOON, "1971-02-04 08:05:06"),
        ("Date", NOON, "1971-02-03"),
        ("String", NOON, "1971-02-03T23:05:06.789Z"),
        (
            "DateTime64(3, 'UTC')",
            "pa.array([5], pa.timestamp('s', 'US/Eastern'))",
            "1970-01-01 00:00:05.000",
        ),
        ("Date32", "pa.array([dt.date(1950, 1, 2)], pa.date64())", "1950-01-02"),
        ("Time64(3)", "[dt.time(1, 2, 3, 4000)]", "01:02:03.004"),
        ("Time", "[dt.timedelta(hours=-30)]", "-30:00:00"),
        ("IntervalMinute", "pa.array([120_000], pa.duration('ms'))", "2"),
        ("Int64", "pa.array([120_000], pa.duration('ms'))", "120000"),
        (
            "Map(Date, UInt8)",
            "pa.array([[(3, 1)]], pa.map_(pa.date32(), pa.int8()))",
            "{'1970-01-04':1}",
        ),
        (
            "Map(Int8, UInt8)",
            "pa.array([[(-1, 1), (-1, 2)]], pa.map_(pa.int8(), pa.int8()))",
            "{-1:1,-1:2}",
        ),
        (
            "Map(Array(UInt8), UInt8)",
            "pa.array([[([1, 2], 3)]], pa.map_(pa.list_(pa.int8()), pa.int8()))",
            "{[1,2]:3}",
        ),
        (
            "Map(IPv6, UInt8)",
            "pa.array([[(bytes(16), 1)]], pa.map_(pa.binary(16), pa.int8()))",
            "{'::':1}",
        ),
        (
            "String",
            "pa.array([[([1], 2)]], pa.map_(pa.list_(pa.int8()), pa.int8()))",
            r#"{"[1]":2}"#,
        ),
        ("Tuple(b String, a UInt8)", "[{'a': 1, 'b': 'x'}]", "('x',1)"),
        (
            "String",
            "[{'a': [1.5, None], 'b': dt.date(2020, 1, 2)}]",
            r#"{"a":[1.5,null],"b":"2020-01-02"}"#,
        ),
        ("Point", "pa.array([[1, 2]], pa.list_(pa.float64(), 2))", "(1,2)"),
        ("Enum8('x' = 5)", "pa.array(['x']).dictionary_encode()", "x"),
        ("UInt8 DEFAULT 9", "pa.nulls(1)", "9"),
    ];
    let numbered = || cases.iter().enumerate();
    let rig = Rig::new(BINARY);
    let columns = Vec::from_iter(numbered().map(|(n, (of, ..))| format!("c{n} {of}")));
    rig.database.create_table("t", &columns.join(", "));
    let arrays = Vec::from_iter(numbered().map(|(n, (_, array, _))| format!("c{n}={array}")));
    // pandas writes a frame with its index as a column, and with metadata that describes the frame.
    let frame = format!("batch({}, __index_level_0__=[0])", arrays.join(", "));
    pyarrow(
        &rig,
        &format!("save('a.arrows', {frame}.replace_schema_metadata({{'pandas': '{{}}'}}))"),
    );
    assert_mentions(&send(&rig, "a.arrows").exits(0).stderr, &["__index_level_0__"]);
    serve(&rig).accept("t?format=arrow&wait=stored", file(&rig, "a.arrows"));
    let stored = rig.database.query("SELECT * FROM t FORMAT TabSeparatedRaw");
    assert_eq!(stored.lines().count(), 2);
    for row in stored.lines() {
        for (stored, (of, array, expected)) in row.split('\t').zip(&cases) {
            assert_eq!(stored, *expected, "{array} as {of}");
        }
    }
}

const BAD_ROWS: &str = r#"
words = pa.array([f"word {n}" for n in range(50_000)])
name = pa.DictionaryArray.from_arrays(pa.array([7, 49_999, 8], pa.int32()), words)
at = pa.array([0, 1500, 0], pa.timestamp("ms", "UTC"))
save("a.arrows", batch(id=[0, 300, 2], name=name, at=at), compression="zstd")
"#;

#[test]
fn a_rejected_row_is_a_small_letter_that_lists_as_json_and_replays() {
    let rig = rig("id UInt8, name String, at DateTime64(3, 'UTC')");
    pyarrow(&rig, BAD_ROWS);
    let server = serve(&rig);
    assert_eq!(
        server.accept("t?format=arrow&wait=stored", file(&rig, "a.arrows"))["errors"],
        json!([{"line": 2, "column": "id", "reason": "300 does not fit UInt8"}])
    );
    wait_until("the batch is finished", || rig.spilled("batch").is_empty());
    drop(server);
    assert_eq!(
        dead_records(&rig),
        [r#"{"id":300,"name":"word 49999","at":"1970-01-01T00:00:01.5Z"}"#]
    );
    assert!(rig.spilled("dead")[0].metadata().unwrap().len() < 2000);

    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    let replayed = rig.database.query("SELECT * FROM t WHERE id > 2");
    assert_eq!(replayed, "300\tword 49999\t1970-01-01 00:00:01.500");
}

#[test]
fn a_backlog_is_read_again_after_a_restart_and_an_alter() {
    let rig = rig("id UInt16, name String");
    pyarrow(&rig, BAD_ROWS);
    let server = serve(&rig);
    rig.proxy.down();
    server.accept("t?format=arrow", file(&rig, "a.arrows"));
    server.kill();
    drop(server);
    rig.database.query("ALTER TABLE t ADD COLUMN at DateTime('UTC')");
    rig.proxy.up();
    serve(&rig).flush();
    let stored = rig.database.sorted("SELECT id, name, toUInt32(at) FROM t");
    assert_eq!(stored, ["0\tword 7\t0", "2\tword 8\t0", "300\tword 49999\t1"]);
}

#[test]
fn rows_from_a_pipe_are_stored_while_the_stream_is_still_open() {
    use std::io::Write;

    let rig = rig("id UInt64");
    pyarrow(&rig, "save('a.arrows', batch(id=[0, 1]))");
    let stream = file(&rig, "a.arrows");
    let (rows, end) = stream.split_at(stream.len() - 8);
    let mut send = rig.command("send --config sink.json --format arrow");
    let mut send = send.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let mut pipe = send.stdin.take().unwrap();
    pipe.write_all(rows).unwrap();
    wait_until("the rows are stored", || rig.database.count("t") == 2);
    pipe.write_all(end).unwrap();
    drop(pipe);
    assert!(send.wait().unwrap().success());
}

#[test]
fn a_zset_changelog_is_read_from_structs() {
    let rig = Rig::new(BINARY);
    rig.database.query(
        "CREATE TABLE t (id UInt64, sign Int8) ENGINE = CollapsingMergeTree(sign) ORDER BY id",
    );
    rig.configure(json!({"tables": [{"name": "t", "changelog": {"format": "ZSet"}}]}));
    pyarrow(
        &rig,
        "save('a.arrows', batch(event=[{'id': 1}, {'id': 2}, {'id': 1}], weight=[1, 1, -1]))",
    );
    send(&rig, "a.arrows").exits(0);
    assert_stored(&rig, "t FINAL", [2]);
}

#[test]
fn wide_integers_are_taken_as_clickhouse_writes_them() {
    let rig =
        rig("a Int128, b UInt128, c Nullable(Int256), d Array(UInt256), e Map(Int128, UInt8)");
    // There are enough rows to be read a column at a time. The bytes of the first `b` are all
    // digits.
    let select = "SELECT toInt128(-2 - number) AS a, \
                  reinterpretAsUInt128('1234567890123456') + number AS b, \
                  if(number % 2, NULL, -bitShiftLeft(toInt256(3), 200)) AS c, \
                  [bitNot(toUInt256(number))] AS d, map(a, 1) AS e FROM numbers(100)";
    rig.write("a.arrows", rig.database.bytes(&format!("{select} FORMAT ArrowStream")));
    send(&rig, "a.arrows").exits(0);
    assert_eq!(take(&rig, "*"), rig.database.sorted(select));

    pyarrow(&rig, "save('digits.arrows', batch(a=[b'1234567890123456']))");
    send(&rig, "digits.arrows").exits(0);
    assert_eq!(take(&rig, "a"), ["1234567890123456"]);
}
