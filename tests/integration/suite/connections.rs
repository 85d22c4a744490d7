//! When a connection can be used again, and how its client is told.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use crate::support::*;

const CLOSE: &str = "connection: close";

/// Sends `request`, and returns the head and body of a reply in JSON.
fn exchange(connection: &mut BufReader<TcpStream>, request: &[u8]) -> String {
    connection.get_mut().write_all(request).unwrap();
    let mut reply = Vec::new();
    // The reply's only closing brace ends its body.
    connection.read_until(b'}', &mut reply).unwrap();
    String::from_utf8(reply).unwrap()
}

fn whole_request(body: &str) -> Vec<u8> {
    raw_request(&format!("content-length: {}", body.len()), body)
}

/// The head of a reply to `request`, on a new connection.
fn head_of_reply(server: &Server, request: &str) -> String {
    let mut stream = connect(server);
    stream.write_all(request.as_bytes()).unwrap();
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n")
}

#[test]
fn a_reply_that_comes_before_the_end_of_the_body_says_that_the_connection_closes() {
    let rig = rig("id UInt64");
    require_token(&rig, "open-sesame");
    rig.configure(json!({"ingest": {"maxRequestBytes": "1Ki", "maxRecordBytes": "1Ki"}}));
    let server = serve(&rig);
    let token = "authorization: Bearer open-sesame\r\n";
    let unsent = "content-length: 10\r\n\r\n";
    let half_sent = format!("transfer-encoding: chunked\r\n\r\n800\r\n{}\r\n", " ".repeat(0x800));
    for (path, header, rest, status) in [
        ("/v1/tables/t", "", unsent, "401"),
        ("/v1/tables/unlisted", token, unsent, "404"),
        ("/v1/tables/t?format=unknown", token, unsent, "400"),
        ("/v1/tables/t", token, "content-length: 2000\r\n\r\n", "413"),
        ("/v1/tables/t", token, &half_sent, "413"),
        ("/v1/changes", "", unsent, "401"),
        ("/v1/flush", token, unsent, "200"),
        ("/v1/logs", "content-type: application/json\r\n", unsent, "401"),
        ("/?query=INSERT+INTO+t+FORMAT+CSV", "", unsent, "403"),
        ("/elsewhere", token, unsent, "404"),
    ] {
        let head = head_of_reply(&server, &format!("POST {path} HTTP/1.1\r\n{header}{rest}"));
        assert_mentions(&head, &[&format!("HTTP/1.1 {status}"), CLOSE]);
    }
}

#[test]
fn a_connection_is_kept_after_any_reply_to_a_request_that_was_read_to_its_end() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    let mut connection = BufReader::new(connect(&server));
    let chunked = format!("{:x}\r\n{}\r\n0\r\n\r\n", rows(1..2).len(), rows(1..2));
    for (request, status) in [
        (whole_request(&rows(0..1)), "200"),
        (raw_request("transfer-encoding: chunked", &chunked), "200"),
        (raw_request("content-encoding: gzip\r\ncontent-length: 5", "plain"), "400"),
        (b"POST /v1/tables/unlisted HTTP/1.1\r\n\r\n".into(), "404"),
        (b"POST /v1/flush HTTP/1.1\r\ncontent-length: 0\r\n\r\n".into(), "200"),
    ] {
        let reply = exchange(&mut connection, &request);
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{reply}");
        assert!(!reply.contains(CLOSE), "{reply}");
    }
    assert_stored(&rig, "t", 0..2);
}

#[test]
fn a_kept_connection_gets_one_more_reply_from_a_stopping_sink_and_is_told_to_close() {
    let rig = rig("id UInt64");
    rig.configure(json!({"replicas": 2}));
    let server = serve(&rig);
    let mut connection = BufReader::new(connect(&server));
    assert!(!exchange(&mut connection, &whole_request(&rows(0..1))).contains(CLOSE));
    server.terminate();
    wait_until("it takes no new connection", || TcpStream::connect(server.ingest).is_err());
    let last_reply = exchange(&mut connection, &whole_request(&rows(1..2)));
    assert_mentions(&last_reply, &["HTTP/1.1 200", CLOSE]);
    drop(connection);
    assert_eq!(server.wait(), Some(0));
    assert_stored(&rig, "t", 0..2);
}
