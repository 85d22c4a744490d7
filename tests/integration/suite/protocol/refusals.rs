//! Bad rows and bad requests.

use super::*;

#[test]
fn a_rejected_row_of_any_format_is_a_dead_letter_that_can_be_replayed() {
    let rig = rig("id UInt64, n UInt8, s String DEFAULT 'none'");
    let (server, sink) = sink(&rig);
    let formats =
        ["Native", "RowBinaryWithNamesAndTypes", "Values", "CSV", "JSONEachRow", "ArrowStream"];
    for (index, format) in formats.into_iter().enumerate() {
        let unlisted = if format == "Native" { ", toLowCardinality('x') AS s" } else { "" };
        let select = format!(
            "SELECT number AS id, toUInt16(id % 2 * 300) AS n{unlisted} FROM numbers({}, 2) FORMAT {format}",
            2 * index
        );
        let data = Address::of_clickhouse(&rig.database).bytes(&select);
        let reply = sink.insert(&format!("INSERT INTO t (id, n) FORMAT {format}"), data).is(200);
        assert_mentions(
            reply.headers["x-clickhouse-summary"].to_str().unwrap(),
            &[r#""written_rows":"1""#],
        );
    }
    server.flush();
    assert_stored(&rig, "t", (0..12).step_by(2));
    let records = dead_records(&rig);
    for record in ["(5,300)", "7,300", r#"{"id":1,"n":300,"s":"x"}"#, r#"{"id":3,"n":300}"#] {
        assert!(records.iter().any(|found| found == record), "{record} is not in {records:?}");
    }

    rig.database.query("ALTER TABLE t MODIFY COLUMN n UInt16");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    wait_until("the letters are stored", || rig.database.count("t") == 12);
    assert_stored(&rig, "t WHERE s = 'none' AND n = id % 2 * 300", 0..12);
}

#[test]
fn its_dead_letters_push_producers_back_rather_than_being_dropped() {
    let rig = rig("id UInt64");
    rig.configure(json!({"spill": {"size": "1Mi"}}));
    let (server, sink) = sink(&rig);
    let statement = format!("INSERT INTO t VALUES ('{}')", "x".repeat(20_000));
    let mut accepted = 0;
    let full = (0..1000).find_map(|_| {
        let reply = sink.run(&statement);
        accepted += usize::from(reply.status == 200);
        server.flush();
        (reply.status != 200).then_some(reply)
    });
    assert_exception(full.expect("the spill is full"), 503, 243, &[]);
    assert!(accepted * 20_000 > 1 << 18, "{accepted}");
    drop(server);
    // The sidecar sweeps the dead letters as it starts.
    serve(&rig).flush();
    assert_eq!(letters(&rig).len(), accepted);
}

#[test]
fn a_request_whose_dead_letters_would_outgrow_the_spill_is_refused() {
    let rig = rig("id UInt64");
    rig.configure(json!({"spill": {"size": "1Mi"}}));
    let (_server, sink) = sink(&rig);
    let data = format!("id,{}\n{}", "x".repeat(50_000), "-1,\n".repeat(50));
    assert_exception(
        sink.insert("INSERT INTO t FORMAT CSVWithNames", data),
        413,
        307,
        &["spill.size"],
    );
}

#[test]
fn the_dead_letters_of_a_wide_table_do_not_each_take_the_room_of_its_header() {
    let wide = (0..40).map(|index| format!("a_column_with_quite_a_long_name_{index}"));
    let columns: String = wide.map(|name| format!(", {name} UInt8")).collect();
    let rig = rig(&format!("id UInt64{columns}, CONSTRAINT small CHECK id < 1000"));
    rig.configure(json!({"spill": {"size": "1Mi"}}));
    let (server, sink) = sink(&rig);
    let row = |id| format!("{id},300{}\n", ",0".repeat(39));
    sink.insert("INSERT INTO t FORMAT CSV", (500..1001).map(row).collect::<String>()).is(200);
    server.flush();
    let [file] = &rig.spilled("dead")[..] else { panic!("expected one file of letters") };
    assert!(file.metadata().unwrap().len() < 50_000);
    assert_eq!(letters(&rig).len(), 501);

    // A dead letter that is refused again is kept, whatever the policy has become.
    rig.configure(json!({"tables": [{"name": "t", "onBadRow": "Skip"}]}));
    rig.database.query("ALTER TABLE t MODIFY COLUMN a_column_with_quite_a_long_name_0 UInt16");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(3);
    assert_stored(&rig, "t", 500..1000);
    assert_eq!(dead_records(&rig), [row(1000).trim_end()]);
}

#[test]
fn a_binary_row_reaches_the_table_for_dead_letters_as_json() {
    let rig = rig("id UInt8");
    rig.database.create_table("rejects", crate::dead_letters::COLUMNS);
    rig.configure(json!({"deadLetters": {"table": "rejects"}}));
    let (_server, sink) = sink(&rig);
    let data = Address::of_clickhouse(&rig.database).bytes("SELECT 300 AS id FORMAT Native");
    sink.insert("INSERT INTO t FORMAT Native", data).is(200);
    wait_until("the letter is in its table", || rig.database.count("rejects") == 1);
    assert_eq!(rig.database.query("SELECT record FROM rejects"), r#"{"id":300}"#);
}

#[test]
fn a_question_whose_answer_would_be_huge_is_refused() {
    let rig = rig("id UInt64");
    let (_server, sink) = sink(&rig);
    let name = "n".repeat(2000);
    for question in [
        format!("SELECT 1 AS {name} FROM system.settings FORMAT JSONEachRow"),
        format!("SELECT 1 FROM system.settings WHERE {}", ["readonly = 0"; 33].join(" AND ")),
    ] {
        assert_exception(sink.run(&question), 400, 48, &[]);
    }
}

#[test]
fn under_fail_a_bad_row_fails_the_insert() {
    let rig = rig("id UInt64");
    rig.configure(json!({"tables": [{"name": "t", "onBadRow": "Fail"}]}));
    let (server, sink) = sink(&rig);
    assert_exception(
        sink.run("INSERT INTO t VALUES (1),\n(-2)"),
        400,
        117,
        &["line 2", "-2 does not fit UInt64"],
    );
    assert_exception(
        sink.run("INSERT INTO t VALUES (1, 2)"),
        400,
        117,
        &["one value for each column"],
    );
    sink.run("INSERT INTO t VALUES (3)").is(200);
    server.flush();
    assert_stored(&rig, "t", [3]);
    assert_eq!(letters(&rig).len(), 0);
}

#[test]
fn a_bad_request_gets_an_error_that_says_why_and_stores_nothing() {
    let rig = rig("id UInt64, m UInt8 MATERIALIZED 1");
    rig.configure(json!({"ingest": {"maxRequestBytes": "1Mi", "maxRecordBytes": "1Mi"}}));
    let (server, sink) = sink(&rig);
    for (statement, status, code, part) in [
        ("INSERT t VALUES (1)", 400, 62, "expected INTO"),
        ("INSERT INTO t FORMAT CSV;\n1", 400, 62, "no ';'"),
        ("INSERT INTO {x:Identifier} VALUES (1)", 400, 456, "\"x\""),
        ("INSERT INTO t FORMAT Parquet", 404, 73, "\"Parquet\""),
        ("INSERT INTO t (ID) VALUES (1)", 400, 16, "no column ID"),
        ("INSERT INTO t (id, id) VALUES (1, 1)", 400, 15, "twice"),
        ("INSERT INTO t (m) VALUES (1)", 400, 44, "MATERIALIZED"),
        ("INSERT INTO t VALUES (1), (now())", 400, 117, "not evaluated"),
        ("INSERT INTO t VALUES (1), (1 + 1)", 400, 117, "not evaluated"),
        ("INSERT INTO t VALUES (1); DROP TABLE t", 400, 117, "DROP TABLE"),
        ("INSERT INTO t FORMAT RowBinary\n12345678123", 400, 117, "row 2"),
        ("INSERT INTO t FORMAT RowBinaryWithNames\n\x01\x01x1", 400, 117, "\"x\""),
        ("INSERT INTO t FORMAT Native\n\x01\x01\x02id\x04Blob1", 400, 117, "Blob"),
        ("INSERT INTO t FORMAT Native\n\x01\x7f\x02id\x05UInt81", 400, 117, "ends too soon"),
        (
            "INSERT INTO t SETTINGS input_format_csv_skip_first_lines = 1 FORMAT CSV\n1",
            400,
            452,
            "skip_first_lines",
        ),
        (
            "INSERT INTO t SETTINGS session_timezone = 'Asia/Tokyo' VALUES (1)",
            400,
            452,
            "session_timezone",
        ),
        ("SELECT 1 FORMAT Values", 404, 73, "TabSeparated"),
    ] {
        assert_exception(sink.run(statement), status, code, &[part]);
    }
    assert_exception(
        sink.insert("INSERT INTO t FORMAT TSV", "1\n".repeat(600_000)),
        413,
        307,
        &["maxRequestBytes"],
    );

    let framed = |frames: &[u8]| {
        sink.send(&[("decompress", "1"), ("query", "INSERT INTO t FORMAT TSV")], &[], frames).0
    };
    let frame =
        Address::of_clickhouse(&rig.database).send(&[("compress", "1")], &[], b"SELECT 5").1;
    let changed = |at: usize| [&frame[..at], &[frame[at] ^ 0x40], &frame[at + 1..]].concat();
    assert_exception(
        framed(&[&frame[..], &frame[..frame.len() - 1]].concat()),
        400,
        117,
        &["not whole frames"],
    );
    assert_exception(framed(&changed(frame.len() - 1)), 400, 117, &["checksum"]);
    // Byte 24 is the highest byte of the length that the frame claims to hold.
    assert_exception(framed(&changed(24)), 413, 307, &["maxRequestBytes"]);

    let get = agent().get(format!("{}/?query=INSERT+INTO+t+VALUES+(1)", sink.url)).call().unwrap();
    assert_eq!(get.headers()["x-clickhouse-exception-code"], "164");
    framed(&frame).is(200);
    // These settings change nothing in how Values is read, so they are allowed.
    sink.run("INSERT INTO t SETTINGS input_format_csv_skip_first_lines = 1, session_timezone = 'UTC' VALUES (6)").is(200);
    server.flush();
    assert_stored(&rig, "t", [5, 6]);
    assert_eq!(letters(&rig).len(), 0);
}

#[test]
fn everything_but_ping_needs_the_token() {
    let rig = rig("id UInt64");
    require_token(&rig, PASSWORD);
    let (server, sink) = sink(&rig);
    for statement in ["SELECT 1", "DESCRIBE t", "INSERT INTO t VALUES (1)"] {
        for parameters in [&[][..], &[("password", "wrong")]] {
            assert_exception(
                sink.send(parameters, &[], statement.as_bytes()).0,
                403,
                516,
                &["password"],
            );
        }
    }
    assert_eq!(agent().get(format!("{}/ping", sink.url)).call().unwrap().status(), 200);
    sink.send(&[("password", PASSWORD)], &[], b"SELECT 1").0.is(200);
    assert_eq!(server.metrics().sum_where("chsink_requests_total", "\"403\""), 6.0);
    assert!(!server.log().contains(PASSWORD));
}
