//! The ingest routes and their replies.

use std::io::Write;
use std::net::Shutdown;

use crate::support::*;

#[test]
fn the_reply_names_a_bad_row_and_the_others_are_stored() {
    let rig = rig("n UInt8");
    let server = serve(&rig);
    assert_eq!(
        server.accept("t", "{\"n\":1}\n{\"n\":300}\n{\"n\":3}\n"),
        json!({"accepted": 2, "rejected": 1, "errors": [
            {"line": 2, "column": "n", "reason": "300 does not fit UInt8"},
        ]})
    );
    wait_until("the batch goes by itself", || rig.database.numbers("SELECT n FROM t") == [1, 3]);
}

#[test]
fn every_layout_of_json_gives_the_same_rows() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    for body in [
        "{\"id\":0}\n{\"id\":1}",
        "\r\n{\"id\":0}\r\n\r\n{\"id\":1}\r\n",
        "{\"id\":0}{\"id\":1}",
        "{\n  \"id\": 0\n}\n{\n\t\"id\" : 1\n}\n",
        "[{\"id\":0},{\"id\":1}]",
        " [\n {\n  \"id\": 0\n },\n {\n  \"id\": 1\n }\n]\n",
    ] {
        let reply = server.accept("t?wait=stored", body);
        assert_eq!((&reply["accepted"], &reply["rejected"]), (&json!(2), &json!(0)), "{body}");
        assert_stored(&rig, "t", 0..2);
        rig.database.query("TRUNCATE t");
    }
}

#[test]
fn a_line_that_is_not_a_json_object_costs_only_itself() {
    let rig = rig("id UInt64, s String");
    let server = serve(&rig);
    let broken: &[&[u8]] = &[
        b"plain text",
        b"42",
        b"{\"id\":9,",
        b"{\"id\":",
        b"{\"id\":9,\"s\":\"never closed",
        b"{\"id\":9,\"other\":[1,",
        b"{\"id\":9,\"other\":tru}",
        b"{\"id\":9,\"other\":{]}",
        b"{\"id\":9 \"s\":\"x\"}",
        b"{'id':9}",
        b"{\"id\":9,\"s\":\"\\q\"}",
        b"{\"id\":9,\"s\":\"\xff\"}",
    ];
    for line in broken {
        let reply = server.accept("t", [b"{\"id\":0}\n", *line, b"\n{\"id\":1}\n"].concat());
        let found = json!([reply["accepted"], reply["rejected"], reply["errors"][0]["line"]]);
        assert_eq!(found, json!([2, 1, 2]), "{}: {reply}", line.escape_ascii());
    }
    server.flush();
    let each = broken.len() as u64;
    assert_eq!([0, 1].map(|id| rig.database.count(&format!("t WHERE id = {id}"))), [each, each]);
    assert_eq!(rig.database.count("t"), 2 * each);
}

#[test]
fn an_empty_request_accepts_nothing_and_is_no_error() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    for body in ["", "\n", "[]"] {
        assert_eq!(server.accept("t?wait=stored", body)["accepted"], 0);
    }
    assert_accounts(&server, [0; 5]);
}

#[test]
fn json_is_assumed_under_the_content_types_that_clients_send() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    let types = [
        "application/json; charset=utf-8",
        "application/x-ndjson",
        "application/x-www-form-urlencoded",
    ];
    for (id, content_type) in (0..).zip(types) {
        server.post_with("t", &[("content-type", content_type)], rows(id..id + 1)).is(200);
    }
    server.accept("t?format=json&wait=stored", rows(3..4));
    assert_stored(&rig, "t", 0..4);
}

#[test]
fn an_error_means_that_nothing_of_the_request_was_accepted() {
    let rig = rig("id UInt64");
    rig.database.create_table("unlisted", "id UInt64");
    let server = serve(&rig);
    assert_mentions(&server.post("unlisted", rows(0..1)).is(404).error(), &["unlisted"]);
    assert_mentions(&server.post("t?format=xml", rows(0..1)).is(400).error(), &["xml"]);
    server.post("t", "[{\"id\":0},{\"id\":1}").is(400).error();
    server.accept("t?wait=stored", rows(7..8));
    assert_stored(&rig, "t", [7]);
    assert_stored(&rig, "unlisted", []);
    assert_accounts(&server, [1, 1, 0, 0, 0]);
}

#[test]
fn a_chunked_body_is_read_and_a_cut_one_is_not() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    for (framing, body) in [
        ("content-length: 100", "{\"id\":8}\n"),
        ("transfer-encoding: chunked", "9\r\n{\"id\":9}\n\r\n"),
    ] {
        let mut stream = connect(&server);
        stream.write_all(&raw_request(framing, body)).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        assert_ne!(read_status(stream), Some(200));
    }
    let mut stream = connect(&server);
    let chunks = "3\r\n{\"i\r\n5\r\nd\":1}\r\n0\r\n\r\n";
    stream.write_all(&raw_request("transfer-encoding: chunked", chunks)).unwrap();
    assert_eq!(read_status(stream), Some(200));
    server.flush();
    assert_stored(&rig, "t", [1]);
}

#[test]
fn waiting_for_the_insert_reports_rows_that_the_server_refused() {
    let rig = rig("id UInt64, CONSTRAINT not_two CHECK id != 2");
    let server = serve(&rig);
    let reply = server.accept("t?wait=stored", rows(0..4));
    assert_eq!((&reply["accepted"], &reply["rejected"]), (&json!(3), &json!(1)), "{reply}");
    assert_stored(&rig, "t", [0, 1, 3]);
}

#[test]
fn waiting_through_an_outage_ends_in_202_and_the_rows_still_arrive() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    rig.proxy.down();
    let reply = server.post("t?wait=stored", rows(0..3)).is(202).json();
    assert_eq!((&reply["accepted"], &reply["stored"]), (&json!(3), &json!(false)));
    rig.proxy.up();
    server.flush();
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn a_flush_does_not_reply_while_rows_wait() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    rig.proxy.fail_inserts(Fault::Html(503));
    server.accept("t", rows(0..3));
    std::thread::scope(|scope| {
        let flush = scope.spawn(|| server.flush());
        wait_until("the retries from memory are over", || rig.proxy.insert_count() > 8);
        let early = flush.is_finished();
        rig.proxy.heal();
        assert!(!early);
    });
    assert_stored(&rig, "t", 0..3);
}
