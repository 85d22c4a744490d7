//! Parquet, as pyarrow writes it.

use std::fs::{self, File};

use chsink_harness::Outcome;

use crate::support::*;

const SEND: &str = "send --config sink.json";

#[test]
fn every_codec_and_way_in_gives_the_same_nested_rows() {
    let rig = rig(
        "id UInt64, s Nullable(String), price Decimal(9, 2), at DateTime64(3, 'UTC'), u UUID, \
         items Array(Tuple(n Int8, tags Array(String))), m Map(String, Int32)",
    );
    pyarrow(
        &rig,
        r#"
from decimal import Decimal
t = pa.table({
    "id": [1, 2], "s": pa.array(["é", None]).dictionary_encode(), "price": [Decimal("1.25"), Decimal("-3")],
    "at": pa.array([1741064767089, 0], pa.timestamp("ms", "Asia/Tokyo")),
    "u": pa.array([bytes(range(16))] * 2, pa.uuid()),
    "items": [[{"n": 1, "tags": ["a"]}], []], "m": pa.array([[("k", 7)], []], pa.map_(pa.string(), pa.int32())),
})
for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]:
    pq.write_table(t, f"{codec}.parquet", compression=codec, row_group_size=1)
pq.write_table(t, "v2.parquet", data_page_version="2.0", store_schema=False, write_page_checksum=True)
"#,
    );
    let bytes = fs::read(rig.path("zstd.parquet")).unwrap();
    rig.write("twice.parquet.gz", compress("gzip", &bytes));
    let files =
        ["none", "snappy", "gzip", "brotli", "lz4", "zstd", "v2"].map(|it| format!("{it}.parquet"));
    rig.run("check --config sink.json --strict v2.parquet").exits(0);
    rig.run(&format!("{SEND} {} twice.parquet.gz", files.join(" "))).exits(0);
    let piped = File::open(rig.path("zstd.parquet")).unwrap();
    Outcome::of(rig.command(&format!("{SEND} --format parquet")).stdin(piped)).exits(0);
    let server = serve(&rig);
    server.post_with("t", &[("content-type", "application/vnd.apache.parquet")], &bytes).is(200);
    server.accept("t?format=parquet&wait=stored", &bytes);
    server.flush();
    let uuid = "00010203-0405-0607-0809-0a0b0c0d0e0f";
    assert_eq!(
        rig.database.sorted("SELECT *, count() FROM t GROUP BY ALL"),
        [
            format!("1\té\t1.25\t2025-03-04 05:06:07.089\t{uuid}\t[(1,['a'])]\t{{'k':7}}\t11"),
            format!("2\t\\N\t-3\t1970-01-01 00:00:00.000\t{uuid}\t[]\t{{}}\t11"),
        ]
    );
}

#[test]
fn an_int96_keeps_its_nanoseconds_or_its_distant_year() {
    let rig = rig("near DateTime64(9, 'UTC'), far String, nested Array(String)");
    pyarrow(
        &rig,
        r#"
far = dt.datetime(9999, 12, 30, 1, 2, 3, 4)
t = pa.table({"near": pa.array([1741064767089000001], pa.timestamp("ns")), "far": [far], "nested": [[dt.datetime(1500, 1, 1)]]})
pq.write_table(t, "spark.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
"#,
    );
    rig.run(&format!("{SEND} spark.parquet")).exits(0);
    assert_eq!(
        rig.database.query("SELECT * FROM t"),
        "2025-03-04 05:06:07.089000001\t9999-12-30T01:02:03.000004Z\t['1500-01-01T00:00:00Z']"
    );
}

#[test]
fn a_damaged_or_encrypted_file_is_refused_and_serve_goes_on() {
    let rig = rig("id UInt64, s Array(String)");
    pyarrow(
        &rig,
        r#"pq.write_table(pa.table({"id": range(50), "s": [["a", "bc"]] * 50}), "good", compression="none")"#,
    );
    let good = fs::read(rig.path("good")).unwrap();
    let server = serve(&rig);
    let encrypted = [b"PARE", &good[4..good.len() - 4], b"PARE"].concat();
    let bad_footer = [&good[..good.len() - 8], b"\xff\xff\xff\x7fPAR1"].concat();
    for (bytes, cause) in [
        (&good[..good.len() / 2], "cut short"),
        (&encrypted, "is encrypted"),
        (&bad_footer, "damaged"),
    ] {
        rig.write("bad.parquet", bytes);
        assert_mentions(
            &rig.run(&format!("{SEND} bad.parquet")).exits(1).stderr,
            &["bad.parquet", cause],
        );
        assert_mentions(&server.post("t?format=parquet", bytes).is(400).error(), &[cause]);
    }
    assert_accounts(&server, [0; 5]);

    let mut rng = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..150 {
        let mut bytes = good.clone();
        (0..3).for_each(|_| bytes[rng.usize(4..good.len())] = rng.u8(..));
        let reply = server.post("t?format=parquet", bytes);
        assert!([200, 400, 413].contains(&reply.status), "{reply:?}");
        refused += usize::from(reply.status != 200);
    }
    assert!(refused > 30, "{refused}");
}

#[test]
fn a_request_that_decodes_to_more_than_its_limit_is_refused() {
    let rig = rig("s String");
    rig.configure(json!({"ingest": {"maxRequestBytes": "1Mi"}}));
    pyarrow(
        &rig,
        r#"
pq.write_table(pa.table({"s": ["x" * 1000] * 5000}), "rows", compression="zstd")
pq.write_table(pa.table({"s": ["x" * 50_000_000]}), "page", compression="zstd")
"#,
    );
    let server = serve(&rig);
    for (file, cause) in [("rows", "maxRequestBytes"), ("page", "memory")] {
        let reply = server.post("t?format=parquet", fs::read(rig.path(file)).unwrap());
        assert_mentions(&reply.is(413).error(), &[cause]);
    }
}

#[test]
fn a_limit_over_the_largest_request_refuses_no_small_one() {
    let rig = rig("id UInt64");
    rig.configure(json!({"ingest": {"maxRequestBytes": "2Gi"}}));
    pyarrow(&rig, r#"pq.write_table(pa.table({"id": range(3)}), "small")"#);
    serve(&rig).accept("t?format=parquet&wait=stored", fs::read(rig.path("small")).unwrap());
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn input_of_another_format_is_named_as_such() {
    let rig = rig("id UInt64");
    pyarrow(&rig, r#"pq.write_table(pa.table({"id": [1]}), "parquet.json")"#);
    rig.write("json.csv", rows(0..2));
    rig.write("csv.parquet", "id,s\n1,a\n");
    rig.write("gzip.jsonl", compress("gzip", rows(0..2).as_bytes()));
    for (file, cause) in [
        ("parquet.json", "is Parquet, not JSON"),
        ("json.csv", "is JSON, not CSV"),
        ("csv.parquet", "is CSV, not Parquet"),
        ("gzip.jsonl", "is gzip, not JSON"),
    ] {
        assert_mentions(&rig.run(&format!("{SEND} {file}")).exits(1).stderr, &[file, cause]);
    }
    let reply = serve(&rig).post("t", fs::read(rig.path("parquet.json")).unwrap());
    assert_mentions(&reply.is(400).error(), &["is Parquet"]);
    assert_eq!(rig.database.count("t"), 0);
}
