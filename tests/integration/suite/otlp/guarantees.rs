//! Bad records, refusals, resends and backlogs.

use super::*;

fn bodies(rig: &Rig) -> Vec<u64> {
    rig.database.numbers("SELECT Body FROM t")
}

#[test]
fn a_bad_record_is_a_partial_success_and_a_letter_that_can_be_replayed() {
    let rig =
        own_table("Traces", "SpanName String, ServiceName String, Duration UInt64, TraceId String");
    let server = serve(&rig);
    let span =
        |name, end: u64| json!({"name": name, "startTimeUnixNano": 10, "endTimeUnixNano": end});
    let service =
        json!({"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]});
    let spans =
        json!([span("good", 12), span("backwards", 7), {"name": "short", "traceId": "abcd"}]);
    let request =
        json!({"resourceSpans": [{"resource": service, "scopeSpans": [{"spans": spans}]}]})
            .to_string();

    let reply = export_json(&server, "traces", &request).is(200).json();
    assert_eq!(reply["partialSuccess"]["rejectedSpans"], "2");
    assert_mentions(&reply.to_string(), &["number 2", "Duration", "-3 does not fit UInt64"]);
    let over_grpc = call(&rig, &server, "traces", &protobuf(&rig, "traces", request.as_bytes()));
    assert_eq!(over_grpc.parse::<Value>().unwrap(), reply);
    server.flush();
    drop(server);
    let listed = rig.run("dead-letters list --spill-dir spill --json").exits(0).stdout;
    assert_mentions(&listed, &["backwards", "shop", "abcd", "not 16 bytes"]);

    rig.database.query("ALTER TABLE t MODIFY COLUMN Duration Int64");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(3);
    let rows =
        rig.database.sorted("SELECT SpanName, ServiceName, Duration, count() FROM t GROUP BY ALL");
    assert_eq!(rows, ["backwards\tshop\t-3\t2", "good\tshop\t2\t2"]);
    assert_eq!(letters(&rig).len(), 2);
}

#[test]
fn points_of_a_kind_without_a_table_are_reported_and_counted() {
    let rig = suggested(&["Gauge", "Sum"]);
    let server = serve_all(&rig);
    let reply = export_json(&server, "metrics", case("metrics")).is(200).json();
    assert_eq!(reply["partialSuccess"]["rejectedDataPoints"], "3");
    assert_mentions(&reply.to_string(), &["otlp: Histogram", "otlp: Summary"]);
    let reply = export_json(&server, "logs", case("logs")).is(200).json();
    assert_eq!(reply["partialSuccess"]["rejectedLogRecords"], "2");
    assert_eq!(server.metrics().sum("chsink_otlp_without_table_total"), 5.0);
    assert_accounts(&server, [2, 2, 0, 0, 0]);
}

#[test]
fn a_backlog_survives_an_alter_and_a_resend_after_a_kill_is_dropped() {
    let rig = rig("Body UInt64");
    rig.configure(json!({"tables": [{"name": "t", "otlp": "Logs", "identicalRequests": "Drop"}]}));
    let server = serve(&rig);
    rig.proxy.down();
    export_json(&server, "logs", numbered_logs(0..3)).is(200);
    drop(server);
    rig.database.query("ALTER TABLE t ADD COLUMN SeverityText String DEFAULT 'absent'");
    rig.proxy.up();
    let server = serve(&rig);
    for numbers in [0..3, 3..5] {
        export_json(&server, "logs", numbered_logs(numbers)).is(200);
    }
    server.flush();
    assert_eq!(bodies(&rig), [0, 1, 2, 3, 4]);
    assert_eq!(rig.database.count("t WHERE SeverityText = ''"), 5);
}

#[test]
fn input_that_cannot_be_read_is_refused_whole_in_the_protocols_form() {
    let rig = own_table("Logs", "Body String");
    rig.configure(json!({"ingest": {"maxRequestBytes": "1Mi"}}));
    let server = serve(&rig);
    let good = protobuf(&rig, "logs", numbered_logs(0..3).as_bytes());
    let cut = &good[..good.len() - 1];
    let nested =
        format!("{}{{}}{}", r#"{"arrayValue":{"values":["#.repeat(5000), "]}}".repeat(5000));
    let deep = numbered_logs([1]).replace(r#"{"intValue":1}"#, &nested);
    let bomb = compress("gzip", &vec![0; 20 << 20]);

    for (body, cause) in [(r#"{"resourceLogs":[{"#, "JSON"), (&deep, "deep"), ("[1]", "JSON")] {
        let reply = export_json(&server, "logs", body).is(400).json();
        assert_eq!(reply["code"], 3);
        assert_mentions(reply["message"].as_str().unwrap(), &[cause]);
    }
    let post = |headers: &[_], body: &[u8]| server.try_post("/v1/logs", headers, body).unwrap();
    let reply = post(&[PROTOBUF], cut).is(400);
    assert!(
        reply.body.starts_with("\u{8}\u{3}\u{12}") && reply.body.contains("cut short"),
        "{reply:?}"
    );
    assert_eq!(post(&[JSON, ("content-encoding", "gzip")], &bomb).is(413).json()["code"], 8);
    post(&[("content-type", "text/plain")], &good).is(415);
    assert_mentions(&call(&rig, &server, "logs", cut), &["INVALID_ARGUMENT", "cut short"]);
    assert_mentions(&call(&rig, &server, "logs", &vec![0; 2 << 20]), &["RESOURCE_EXHAUSTED"]);

    assert_eq!(call(&rig, &server, "logs", b""), "{}");
    assert_eq!(export_json(&server, "logs", "{}").is(200).body, "{}");
    assert_accounts(&server, [0; 5]);
}

#[test]
fn a_full_spill_asks_clients_to_try_again() {
    let rig = own_table("Logs", "Body String");
    rig.configure(json!({"spill": {"size": "1Mi"}}));
    let server = serve(&rig);
    rig.proxy.down();
    // One request fills most of the spill, and packing cannot shrink it.
    let request = log_request(json!({}), [json!({"body": {"stringValue": noise(1, 600_000)}})]);
    let refused =
        (0..20).map(|_| export_json(&server, "logs", &request)).find(|reply| reply.status != 200);
    assert_eq!(refused.unwrap().is(503).headers["retry-after"], "1");
    let reply = call(&rig, &server, "logs", &protobuf(&rig, "logs", request.as_bytes()));
    assert_mentions(&reply, &["UNAVAILABLE", "spill"]);
}
