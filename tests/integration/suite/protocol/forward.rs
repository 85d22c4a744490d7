//! `ingest.otherQueries: Forward`

use std::io::Read;

use super::*;

fn forwarding_rig() -> Rig {
    let rig = rig("id UInt64");
    rig.database.create_table("other", "id UInt64, s String");
    rig.configure(json!({"ingest": {"otherQueries": "Forward"}}));
    rig
}

#[test]
fn what_is_not_served_gets_clickhouses_own_reply() {
    let rig = forwarding_rig();
    let (server, sink) = sink(&rig);
    let clickhouse = Address::of_clickhouse(&rig.database);
    for (parameters, statement) in [
        (&[("max_result_rows", "7")][..], "SELECT getSetting('max_result_rows')"),
        (&[("param_n", "3"), ("compress", "1")], "SELECT number FROM numbers({n:UInt8})"),
        (&[("enable_http_compression", "1")], "SELECT 1 + 1"),
        (&[], "SELECT 1 FORMAT Markdown"),
        (&[], "SELECT 'a' UNION ALL SELECT 'a'"),
        (&[], "DESCRIBE other"),
        (&[], "SELECT nothing"),
    ] {
        let [theirs, ours] = [&clickhouse, &sink].map(|address| {
            let (reply, bytes) =
                address.send(parameters, &[("accept-encoding", "zstd")], statement.as_bytes());
            let headers = ["content-type", "content-encoding", "x-clickhouse-exception-code"];
            (reply.status, headers.map(|name| reply.headers.get(name).cloned()), bytes)
        });
        assert_eq!(ours, theirs, "{statement}");
    }

    sink.run("INSERT INTO t VALUES (1)").is(200);
    sink.run("INSERT INTO t VALUES (1 + 1)").is(200);
    sink.run("INSERT INTO t SELECT 3").is(200);
    let (_, frames) =
        clickhouse.send(&[("compress", "1")], &[], b"SELECT 'INSERT INTO t VALUES (abs(4))'");
    sink.send(&[("decompress", "1")], &[], &frames).0.is(200);
    server.flush();
    assert_stored(&rig, "t", 1..5);
    assert_eq!(accounts(&server)[0], 1);

    let by_get =
        agent().get(&sink.url).query("database", &sink.database).query("query", "TRUNCATE t");
    assert_eq!(by_get.call().unwrap().headers()["x-clickhouse-exception-code"], "164");
}

#[test]
fn an_insert_and_a_result_far_over_the_limit_of_a_request_pass_in_flat_memory() {
    let rig = forwarding_rig();
    rig.configure(json!({"clickhouse": {"urls": [server_url()]}, "ingest": {"maxRequestBytes": "1Mi", "maxRecordBytes": "1Mi"}}));
    let (server, sink) = sink(&rig);
    let peak = || server.peak_anonymous_memory();
    let before = peak();
    let rows =
        String::from_iter((0..1000).map(|id| format!("{id}\t{}\n", noise(id, 1000)))).repeat(60);
    let statement = "INSERT INTO other FORMAT TSV\n";
    sink.insert(statement.trim_end(), &rows).is(200);
    let compressed = compress("zstd", [statement, &rows[..rows.len() / 6]].concat().as_bytes());
    sink.send(&[], &[("content-encoding", "zstd")], &compressed).0.is(200);
    assert_eq!(rig.database.count("other"), 70_000);

    let select = agent().post(&sink.url).send("SELECT s FROM other FORMAT RawBLOB").unwrap();
    let read = std::io::copy(&mut select.into_body().into_reader().by_ref(), &mut std::io::sink());
    assert_eq!(read.unwrap(), 70_000_000);
    assert!(peak() - before < 20 << 20, "it grew by {} bytes", peak() - before);
}

#[test]
fn the_callers_credentials_go_on_and_never_the_sinks() {
    let rig = forwarding_rig();
    log_in(&rig, "writer", PASSWORD);
    require_token(&rig, "the-token");
    let (_server, sink) = sink(&rig);
    let ask = |headers: &[(&str, &str)]| sink.send(&[], headers, b"SELECT concat(user(), '!')").0;
    let token = ("authorization", "Bearer the-token");
    assert_exception(ask(&[("x-clickhouse-user", "default")]), 403, 516, &["this sink's token"]);
    assert_eq!(ask(&[token]).is(200).body, "default!\n");
    let without_password = ask(&[token, ("x-clickhouse-user", "writer")]);
    assert_mentions(&without_password.body, &["writer: Authentication failed"]);
    let requests = rig.proxy.requests();
    let forwarded =
        format!("{:?}", Vec::from_iter(requests.iter().filter(|it| it.sql.contains("'!'"))));
    assert!(!forwarded.contains(PASSWORD) && !forwarded.contains("the-token"), "{forwarded}");
    let as_writer = [token, ("x-clickhouse-user", "writer"), ("x-clickhouse-key", PASSWORD)];
    assert_eq!(ask(&as_writer).is(200).body, "writer!\n");
}

#[test]
fn another_replica_takes_it_and_an_outage_stops_only_what_is_forwarded() {
    let rig = forwarding_rig();
    let second = chsink_harness::Proxy::start();
    rig.configure(json!({"clickhouse": {"urls": [rig.proxy.url(), second.url()]}}));
    let (_server, sink) = sink(&rig);
    rig.proxy.down();
    sink.insert("INSERT INTO other FORMAT CSV", "1,a").is(200);
    assert_stored(&rig, "other", [1]);
    second.down();
    wait_until("the outage shows", || sink.run("SELECT 1 + 1").status == 503);
    assert_exception(sink.run("SELECT 1 + 1"), 503, 210, &["cannot be reached"]);
    sink.run("DESCRIBE t").is(200);
    sink.run("INSERT INTO t VALUES (1)").is(200);
}

#[test]
fn rows_do_not_get_round_a_pause() {
    let rig = forwarding_rig();
    rig.configure(json!({"paused": true}));
    let (_server, sink) = sink(&rig);
    assert_exception(sink.run("INSERT INTO t VALUES (1 + 1)"), 400, 117, &["not evaluated"]);
    assert_exception(sink.insert("INSERT INTO t FORMAT TSKV", "id=1\n"), 404, 73, &["TSKV"]);
    assert_eq!(sink.run("SELECT count() FROM t").is(200).body, "0\n");
}

#[test]
fn rows_in_a_body_that_chsink_cannot_read_do_not_get_round_a_pause() {
    let rig = forwarding_rig();
    rig.configure(json!({"paused": true}));
    let (_server, sink) = sink(&rig);
    let send =
        |query, header, body: &str| sink.send(&[("query", query)], &[header], body.as_bytes()).0;
    let xz = ("content-encoding", "xz");
    let multipart = ("content-type", "multipart/form-data; boundary=b");
    let form = "--b\r\nContent-Disposition: form-data; name=\"param_n\"\r\n\r\n7\r\n--b--\r\n";
    assert_exception(send("INSERT INTO t FORMAT CSV", xz, "1"), 400, 117, &["is not supported"]);
    assert_exception(send("INSERT INTO t VALUES (1)", multipart, form), 400, 48, &["multipart"]);
    assert_eq!(rig.proxy.insert_count(), 0);
    assert_eq!(send("SELECT {n:UInt8}", multipart, form).is(200).body, "7\n");
}
