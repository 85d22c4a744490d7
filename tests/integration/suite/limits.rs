//! Requests that are too large, too deep or too slow.

use std::io::{Read, Write};

use crate::support::*;

/// Asserts that the sink is unharmed: nothing was accepted, memory stayed small, and rows flow.
#[track_caller]
fn assert_unharmed(rig: &Rig, server: &Server) {
    server.accept("t?wait=stored", rows(0..1));
    assert_stored(rig, "t", [0]);
    assert_accounts(server, [1, 1, 0, 0, 0]);
    assert_bounded(server);
}

#[track_caller]
fn assert_bounded(server: &Server) {
    let peak = server.peak_memory() >> 20;
    assert!(peak <= 256, "{peak} MiB were resident");
}

#[test]
fn a_body_or_a_record_over_its_limit_is_413_and_names_the_limit() {
    let rig = rig("id UInt64, s String");
    rig.configure(json!({"ingest": {"maxRequestBytes": "16Ki", "maxRecordBytes": "2Ki"}}));
    let server = serve(&rig);
    assert_mentions(&server.post("t", wide_rows(0..17)).is(413).error(), &["maxRequestBytes"]);
    let record = json!({"id": 1, "s": "x".repeat(3000)}).to_string();
    assert_mentions(&server.post("t", rows(0..1) + &record).is(413).error(), &["maxRecordBytes"]);

    let mut stream = connect(&server);
    let chunk = format!("400\r\n{}\r\n", " ".repeat(0x400));
    stream.write_all(&raw_request("transfer-encoding: chunked", &chunk.repeat(17))).unwrap();
    assert_eq!(read_status(stream), Some(413));
    assert_unharmed(&rig, &server);
}

#[test]
fn an_oversized_record_is_413_even_before_the_schema_is_known() {
    let rig = rig("id UInt64, s String");
    rig.configure(json!({"ingest": {"maxRecordBytes": "512"}}));
    rig.proxy.down();
    rig.serve().post("t", wide_rows(0..1)).is(413);
}

#[test]
fn a_huge_declared_length_is_refused_before_its_body() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    let mut stream = connect(&server);
    stream.write_all(&raw_request("content-length: 1000000000000", "")).unwrap();
    assert_eq!(read_status(stream), Some(413));
    assert_unharmed(&rig, &server);
}

#[test]
fn compression_bombs_are_refused_in_bounded_memory() {
    let rig = rig("id UInt64");
    let server = &serve(&rig);
    let bombs =
        ENCODINGS.map(|encoding| (encoding, compress(encoding, &vec![b' '; 1 << 20]).repeat(1024)));
    std::thread::scope(|scope| {
        for (encoding, bomb) in bombs.iter().cycle().take(6) {
            scope.spawn(move || {
                let post = || server.post_with("t", &[("content-encoding", encoding)], bomb);
                // A request may get 503 while the other requests hold the memory.
                eventually("its turn comes", || Some(post()).filter(|reply| reply.status != 503))
                    .is(413);
            });
        }
    });
    assert_unharmed(&rig, server);
}

#[test]
fn deep_nesting_rejects_only_its_row() {
    let rig = rig("id UInt64, s String");
    let server = serve(&rig);
    let nested = |id, field, depth| {
        format!("{{\"id\":{id},\"{field}\":{}{}}}\n", "[".repeat(depth), "]".repeat(depth))
    };
    let body =
        [nested(0, "s", 100), nested(8, "s", 500_000), nested(9, "unknown", 500_000), rows(1..2)];
    assert_eq!(server.accept("t?wait=stored", body.concat())["rejected"], 2);
    assert_stored(&rig, "t", 0..2);
}

#[test]
fn a_flood_of_bad_rows_is_refused_in_bounded_memory() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    server.post("t", "x\n".repeat(10_000_000)).is(413).error();
    assert_unharmed(&rig, &server);
}

#[test]
fn tiny_rows_for_a_wide_table_do_not_exhaust_memory() {
    // Each row of 40 bytes becomes 4 kB of columns, so 4 MB of input would be 400 MB.
    let rig = Rig::new(BINARY);
    rig.database.query("CREATE TABLE t (id UInt64, c Array(FixedString(250))) ENGINE = Null");
    let server = serve(&rig);
    let row = format!("{{\"c\":[{}1]}}\n", "1,".repeat(15));
    server.accept("t", row.repeat(100_000));
    server.flush();
    assert_bounded(&server);
}

#[test]
fn stalled_clients_are_dropped_and_hold_up_no_one() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    let stall = |bytes: &[u8]| {
        let mut stream = connect(&server);
        stream.write_all(bytes).unwrap();
        stream
    };
    let mut in_the_head = stall(b"POST /v1/tables/t HTTP/1.1\r\nhost: loc");
    let in_the_body =
        [(); 20].map(|()| stall(&raw_request("content-length: 60000000", &rows(5..6))));
    assert_unharmed(&rig, &server);
    for stream in in_the_body {
        assert!(matches!(read_status(stream), Some(408 | 503)));
    }
    in_the_head.read_to_end(&mut Vec::new()).unwrap();
}
