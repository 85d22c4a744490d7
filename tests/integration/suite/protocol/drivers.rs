//! The requests of the official clients that cannot be run here, replayed. `questions` has what they ask.

use super::*;

const COLUMNS: &str = "id Int64, s Nullable(String), at DateTime64(9, 'Europe/Berlin'), day Date, \
                       times Array(DateTime('Asia/Tokyo')), m Map(String, UInt8), key UUID";

#[test]
fn values_that_go_and_java_bind_store_the_same_rows_during_an_outage() {
    let twins = Twins::new(COLUMNS);
    twins.rig.proxy.down();
    let times = [
        "toDateTime('1741089600')",
        "toDateTime(1741089600)",
        "toDateTime('2025-03-04 23:30:00')",
        "toDateTime('2025-03-04 23:30:00', 'America/Chicago')",
        "toDateTime64('1741089600123', 3)",
        "toDateTime64('1741089600123456789', 9)",
        "toDateTime64('2025-03-04 00:30:00.123456', 3, 'Asia/Kolkata')",
        "fromUnixTimestamp64Nano(1741089600123000000)",
        "fromUnixTimestamp64Milli(1741131000123, 'Asia/Tokyo')",
    ];
    for address in twins.addresses() {
        for (id, time) in times.iter().enumerate() {
            let row = format!("({id}, {time}, {time})");
            address.run(&format!("INSERT INTO t (id, at, day) VALUES {row}")).is(200);
        }
        let rows = "(20, unhex('68ff0027'), map('a', 1, 'f(x)', 2), toDate('2025-03-04'), \
                    toUUID('01234567-89ab-cdef-0123-456789abcdef'))";
        address.run(&format!("INSERT INTO t (id, s, m, day, key) VALUES {rows}")).is(200);
    }
    twins.rig.proxy.up();
    twins.assert_same("bound values", 10, "");
}

#[test]
fn a_command_with_parameters_as_c_sharp_sends_it_stores_the_same_rows() {
    let twins = Twins::new(COLUMNS);
    let table = json!({"name": "t", "identicalRequests": "Drop"});
    twins.server.await_generation(twins.rig.configure(json!({"tables": [table]})));
    let statement = "INSERT INTO t (id, s, at, times, m) VALUES ({id:Int64}, {s:Nullable(String)}, \
                     {at:DateTime64(3, 'America/Chicago')}, {times:Array(DateTime)}, {m:Map(String, UInt8)})";
    for address in twins.addresses() {
        for (id, text) in [("-1", r"a\t'), (2, \\"), ("2", r"\N"), ("3", "")] {
            let parameters = [
                ("default_format", "RowBinaryWithNamesAndTypes"),
                ("enable_http_compression", "true"),
                ("param_id", id),
                ("param_s", text),
                ("param_at", "2025-03-04 12:00:00.123"),
                ("param_times", "['2025-03-04 12:00:00']"),
                ("param_m", "{'a':1}"),
            ];
            let headers = [("content-type", "text/sql"), ("content-encoding", "gzip")];
            address.send(&parameters, &headers, &compress("gzip", statement.as_bytes())).0.is(200);
        }
    }
    twins.assert_same("parameters", 3, "");
}

#[test]
fn any_other_expression_is_refused_with_its_place() {
    let rig = rig(COLUMNS);
    let (_server, sink) = sink(&rig);
    for (value, code, parts) in [
        ("now()", 117, ["now()", "not evaluated"]),
        ("toDateTime(1) + 1", 117, ["+ 1", "not evaluated"]),
        ("toDateTime('soon')", 117, ["soon", "not a valid time"]),
        ("{at:DateTime}", 456, ["\"at\"", "param_"]),
    ] {
        assert_exception(
            sink.run(&format!("INSERT INTO t (at) VALUES ({value})")),
            400,
            code,
            &parts,
        );
    }
}

#[test]
fn compact_rows_store_the_same_with_any_header_and_a_bad_one_can_be_replayed() {
    let twins = Twins::new("id UInt8, s String DEFAULT 'none', pair Tuple(a UInt8, b String)");
    for address in twins.addresses() {
        for (rest, data) in [
            (
                "FORMAT JSONCompactEachRow",
                "[1, \"\\u00e9\", {\"a\": 1}],\n[\"2\", null, {\"b\": \"y\"}]",
            ),
            ("FORMAT JSONCompactEachRowWithNames", "[\"s\", \"id\"]\n[\"a\", 3]\n"),
            ("(* EXCEPT pair) FORMAT JSONCompactEachRow", "[4, \"b\"]"),
            ("(* EXCEPT (s, pair)) FORMAT CSV", "5"),
        ] {
            address.insert(&format!("INSERT INTO t {rest}"), data).is(200);
        }
        // This is `[6]` in Brotli.
        let query = [("query", "INSERT INTO t (id) FORMAT JSONCompactEachRow")];
        address.send(&query, &[("content-encoding", "br")], b"\x0b\x01\x80[6]\x03").0.is(200);
    }
    twins.assert_same("compact rows", 6, "");

    let [_, sink] = twins.addresses();
    sink.insert("INSERT INTO t (id) FORMAT JSONCompactEachRow", "[7]\n[300]").is(200);
    twins.server.flush();
    assert_eq!(dead_records(&twins.rig), ["[300]"]);
    twins.rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt16");
    twins.rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_stored(&twins.rig, "t", [7, 300]);
}

#[test]
fn whole_objects_as_vector_sends_them_store_the_same_rows() {
    for (format, column) in [("JSONAsString", "String"), ("JSONAsObject", "JSON")] {
        let id = "id UInt8 MATERIALIZED JSONExtractUInt(toString(doc), 'n')";
        let twins = Twins::new(&format!("doc {column}, {id}"));
        for address in twins.addresses() {
            let objects = "{\"n\": 1, \"a\": {\"b\": \"\\n\\\"\"}}\n{\n  \"n\":2\n}";
            address.insert(&format!("INSERT INTO t FORMAT {format}"), objects).is(200);
            address
                .insert(&format!("INSERT INTO t (doc) FORMAT {format}"), r#"[{"n":3},{"n":4}]"#)
                .is(200);
        }
        twins.assert_same(format, 4, "");
    }
    let rig = rig("id UInt8, doc String");
    let (_server, sink) = sink(&rig);
    assert_exception(
        sink.insert("INSERT INTO t FORMAT JSONAsString", "{}"),
        400,
        36,
        &["one column"],
    );
}

#[test]
fn a_whole_object_that_is_not_utf8_stays_whole() {
    let rig = rig("s String");
    let (server, sink) = sink(&rig);
    let statement = "INSERT INTO t FORMAT JSONAsString";
    let objects = b"{\"a\":\"\xff\"}\n{\"s\":\"\xff\",\"b\":1}";
    let mended = ["{\"a\":\"\u{fffd}\"}", "{\"s\":\"\u{fffd}\",\"b\":1}"];
    sink.insert(statement, objects).is(200);
    server.flush();
    assert_eq!(letters(&rig).len(), 2);

    let generation = rig.configure(json!({"tables": [{"name": "t", "invalidUtf8": "Replace"}]}));
    server.await_generation(generation);
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_eq!(rig.database.sorted("SELECT s FROM t"), mended);

    rig.database.query("TRUNCATE t");
    sink.insert(statement, objects).is(200);
    server.flush();
    assert_eq!(rig.database.sorted("SELECT s FROM t"), mended);
}

#[test]
fn invalid_utf8_is_replaced_in_values_and_json_lists() {
    let rig = rig("id UInt8, s String");
    rig.configure(json!({"tables": [{"name": "t", "invalidUtf8": "Replace"}]}));
    let (server, sink) = sink(&rig);
    sink.insert("INSERT INTO t VALUES", b"(1, 'a\xff'), (2, 'b')").is(200);
    sink.insert("INSERT INTO t FORMAT JSONCompactEachRow", b"[3, \"c\xe9\"]").is(200);
    server.flush();
    assert_eq!(rig.database.sorted("SELECT * FROM t"), ["1\ta\u{fffd}", "2\tb", "3\tc\u{fffd}"]);
}
