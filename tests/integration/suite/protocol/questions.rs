//! What clients ask before they insert.

use super::*;

const COLUMNS: &str =
    "id UInt64, `a\tb` Enum8('it\\'s' = 1) DEFAULT 1, m String MATERIALIZED 'x\"y'";

#[test]
fn answers_are_clickhouses_own_bytes_even_during_an_outage() {
    let rig = rig(COLUMNS);
    let (_server, sink) = sink(&rig);
    let clickhouse = Address::of_clickhouse(&rig.database);
    rig.proxy.down();
    let questions = [
        "select 1",
        "SELECT version(), timezone() AS zone, currentDatabase() LIMIT 1",
        "SELECT displayName(), version(), revision(), timezone()",
        "SELECT currentUser() AS user, 'pi''ng', 'x' AS `a=b` LIMIT 1",
        "select currentUser() user, version() version, \
         toUInt64(ifnull((select value from system.settings where name = 'max_insert_block_size'), '0')) as a, \
         toInt8(ifnull((select value from system.settings where name = 'none'), '-1')) as b, \
         (ifnull((select value from system.settings where name = 'none'), '')) as c",
        "SELECT * FROM t WHERE 1=0",
        "SELECT `m`,`id` FROM t LIMIT 0",
        "DESCRIBE TABLE `t`",
        "SELECT name, value, readonly FROM system.settings WHERE name = 'max_insert_block_size'",
        "SELECT name, type, default_kind FROM system.columns \
         WHERE database = {d:String} AND table = 't' AND default_kind IN ('', 'DEFAULT') ORDER BY position",
    ];
    let formats = [
        "TSV",
        "TSVWithNamesAndTypes",
        "CSVWithNames",
        "TSKV",
        "JSON",
        "JSONCompact",
        "JSONCompactStrings",
        "JSONEachRow",
        "JSONCompactEachRowWithNamesAndTypes",
        "JSONCompactStringsEachRow",
        "RowBinary",
        "RowBinaryWithNamesAndTypes",
        "Native",
    ];
    let revisions = [("Native", "54405"), ("Native", "54460")];
    for question in questions {
        for (format, revision) in formats.map(|format| (format, "0")).into_iter().chain(revisions) {
            let parameters = [
                ("default_format", format),
                ("client_protocol_version", revision),
                ("output_format_json_escape_forward_slashes", "0"),
                ("param_d", rig.database.name()),
            ];
            let [theirs, ours] = [&clickhouse, &sink].map(|address| {
                let bytes = address.send(&parameters, &[], question.as_bytes()).1;
                match serde_json::from_slice::<Value>(&bytes) {
                    // A document has its own white space and timings.
                    Ok(it) if it.get("meta").is_some() => {
                        json!([it["meta"], it["data"], it["rows"]]).to_string()
                    }
                    _ => bytes.escape_ascii().to_string(),
                }
            });
            assert_eq!(ours, theirs, "{question} as {format} {revision}");
        }
    }
}

#[test]
fn an_answer_in_frames_is_one_that_clickhouse_can_read() {
    let rig = rig("id UInt64");
    let (_server, sink) = sink(&rig);
    let (_, frames) = sink.send(&[("compress", "1")], &[], b"SELECT 7;");
    let parameters = [("decompress", "1"), ("query", "INSERT INTO t FORMAT TSV")];
    Address::of_clickhouse(&rig.database).send(&parameters, &[], &frames).0.is(200);
    assert_stored(&rig, "t", [7]);
}

#[test]
fn no_text_of_a_clients_reaches_clickhouse() {
    let rig = rig("id UInt64");
    rig.database.create_table("marker_table", "id UInt64");
    let (server, sink) = sink(&rig);
    for statement in [
        "DROP TABLE marker_table",
        "SELECT count() FROM marker_table",
        "SELECT 1; DROP TABLE marker_table",
        "SELECT name FROM system.users -- marker",
        "SELECT marker()",
        "INSERT INTO t SELECT id FROM marker_table",
        "INSERT INTO FUNCTION null('marker UInt8') VALUES (1)",
    ] {
        assert_exception(sink.run(statement), 400, 48, &["chsink"]);
    }
    for statement in [
        "DESCRIBE marker_table",
        "INSERT INTO marker_table VALUES (1)",
        "INSERT INTO marker.t VALUES (1)",
    ] {
        assert_exception(sink.run(statement), 404, 60, &["not in this sink's spec", ".t"]);
    }
    sink.run("SELECT 1 AS marker SETTINGS log_comment = 'marker'").is(200);
    sink.run("DESCRIBE /* marker */ t").is(200);
    let parameters = [
        ("query_id", "marker"),
        ("session_id", "marker"),
        ("insert_deduplication_token", "marker"),
    ];
    let statement = b"INSERT INTO t /* marker */ SETTINGS log_comment = 'marker' VALUES (1)";
    let reply = sink.send(&parameters, &[("x-clickhouse-user", "marker")], statement).0.is(200);
    assert_eq!(reply.headers["x-clickhouse-query-id"], "marker");
    server.flush();
    assert_stored(&rig, "t", [1]);
    assert_eq!(rig.database.count("marker_table"), 0);
    let seen = format!("{:?}", rig.proxy.requests());
    assert!(seen.contains("INSERT INTO") && !seen.contains("marker"), "{seen}");
}

#[test]
fn a_sink_that_has_never_reached_clickhouse_takes_what_describes_itself() {
    let rig = rig("id UInt64, s String DEFAULT 'none'");
    let native = Address::of_clickhouse(&rig.database).bytes("SELECT 1 AS id FORMAT Native");
    rig.proxy.down();
    let server = rig.serve();
    let sink = Address::of_sink(&rig, &server);
    assert_eq!(sink.run("SELECT 1").is(200).body, "1\n");
    for statement in [
        "SELECT version()",
        "DESCRIBE t",
        "INSERT INTO t VALUES (9, 'x')",
        "INSERT INTO t FORMAT CSV\n9,x",
        "INSERT INTO t (id) FORMAT RowBinary\n12345678",
    ] {
        assert_exception(sink.run(statement), 503, 210, &[".t"]);
    }
    sink.insert("INSERT INTO t FORMAT Native", native).is(200);
    sink.run("INSERT INTO t (id) VALUES (2)").is(200);
    sink.run("INSERT INTO t FORMAT TSVWithNames\nid\n3").is(200);
    sink.run("INSERT INTO t (id) FORMAT JSONEachRow {\"id\": 4, \"s\": \"unlisted\"}").is(200);
    rig.proxy.up();
    server.flush();
    assert_stored(&rig, "t WHERE s = 'none'", 1..5);
}
