//! Input that is cut, foreign, or far larger than it looks.

use super::*;

#[test]
fn a_request_that_is_cut_at_any_byte_within_a_message_is_refused_whole() {
    let rig = rig("id UInt64");
    pyarrow(
        &rig,
        r#"
rows = batch(id=[0, 1]), batch(id=[2])
save("a.arrows", *rows)
save("a.arrow", *rows, new=pa.ipc.new_file)
"#,
    );
    let server = serve(&rig);
    let accepted = |body: &[u8]| {
        let cuts = (1..body.len()).map(|len| server.post("t?format=arrow", &body[..len]));
        Vec::from_iter(cuts.filter_map(|reply| match reply.status {
            200 => reply.json()["accepted"].as_u64(),
            _ => {
                assert_mentions(&reply.is(400).error(), &["cut short"]);
                None
            }
        }))
    };
    // A stream may end after any message, without its end marker.
    assert_eq!(accepted(&file(&rig, "a.arrows")), [0, 2, 3]);
    assert_eq!(accepted(&file(&rig, "a.arrow")), [0; 0]);
    server.flush();
    assert_stored(&rig, "t", [0, 0, 1, 1, 2]);
}

#[test]
fn send_stores_the_batches_before_a_cut_and_fails() {
    let rig = rig("id UInt64");
    pyarrow(&rig, "save('a.arrows', batch(id=[0, 1]), batch(id=[2]))");
    let stream = file(&rig, "a.arrows");
    rig.write("cut.arrows", &stream[..stream.len() - 12]);
    assert_mentions(&send(&rig, "cut.arrows").exits(1).stderr, &["cut.arrows", "cut short"]);
    assert_stored(&rig, "t", 0..2);
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    let rig = rig("id UInt64, s String");
    rig.configure(json!({"ingest": {"maxRequestBytes": "1Mi", "maxRecordBytes": "64Ki"}}));
    pyarrow(
        &rig,
        r#"
import pyarrow.parquet
pyarrow.parquet.write_table(pa.table({"id": [1]}), "parquet")
save("interval", batch(id=[1], gap=[[pa.MonthDayNano([1, 2, 3])]]))
save("zeros", batch(id=[0] * 200_000), compression="zstd")
save("run", batch(id=pa.RunEndEncodedArray.from_arrays([2**30], [1])))
save("nulls", batch(id=pa.Array.from_buffers(pa.null(), 2**60, [None])), allow_64bit=True)
save("repeats", batch(s=pa.DictionaryArray.from_arrays([0] * 100, ["x" * 50_000])))
save("row", batch(s=["", "x" * 70_000]))
deep = pa.int8()
for _ in range(62):
    deep = pa.list_(deep)
pa.ipc.new_stream("deep", pa.schema({"id": deep})).close()
save("file", batch(id=[1]), new=pa.ipc.new_file)
open("files", "wb").write(open("file", "rb").read() * 2)
"#,
    );
    rig.write("json", rows(0..3));
    let server = serve(&rig);
    for (name, status, cause) in [
        ("json", 400, "not an Arrow IPC stream"),
        ("parquet", 400, "Parquet"),
        ("interval", 400, r#""gap" has the type Interval(MonthDayNano)"#),
        ("deep", 400, "nest more than"),
        ("files", 400, "one file at a time"),
        ("zeros", 413, "more than 1048576 bytes at once after decompression"),
        ("run", 413, "more than 4194304 bytes with its dictionaries"),
        ("repeats", 413, "more than 4194304 bytes with its dictionaries"),
        ("nulls", 413, "more than 2147483647 values"),
        ("row", 413, "line 2 is larger than maxRecordBytes"),
    ] {
        let reply = server.post("t?format=arrow", file(&rig, name));
        assert_mentions(&reply.is(status).error(), &[cause]);
    }
    assert_mentions(&send(&rig, "--format arrow run").exits(1).stderr, &["smaller record batches"]);
    server.flush();
    assert_stored(&rig, "t", []);
}

#[test]
fn send_cuts_one_large_record_batch_to_the_limits_of_a_batch_and_the_spill() {
    let rig = rig("id UInt64, s String");
    rig.configure(json!({"batch": {"maxRows": 2000, "maxWait": "1h"}, "spill": {"size": "4Mi"}}));
    pyarrow(&rig, "save('a.arrows', batch(id=range(20_000), s=['x' * 300] * 20_000))");
    rig.run(&format!("send {SPILL} a.arrows")).exits(0);
    assert_stored(&rig, "t", 0..20_000);
    assert!(rig.proxy.insert_count() >= 10, "{}", rig.proxy.insert_count());
}

#[test]
fn a_small_request_whose_dead_letters_would_outgrow_the_spill_is_refused() {
    let rig = rig("id UInt8, s String");
    rig.configure(json!({"spill": {"size": "8Mi"}}));
    let repeats = "pa.DictionaryArray.from_arrays([0] * 1000, ['x' * 20_000])";
    pyarrow(&rig, &format!("save('a.arrows', batch(id=[300] * 1000, s={repeats}))"));
    let reply = serve(&rig).post("t?format=arrow", file(&rig, "a.arrows"));
    assert_mentions(&reply.is(413).error(), &["spill.size"]);
}
