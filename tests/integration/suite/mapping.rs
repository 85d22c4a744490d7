//! Which field fills which column.

use crate::support::*;

/// Sends `lines` under a table's options, and returns the rig and the rejected lines.
fn load(columns: &str, options: Value, lines: &[&str]) -> (Rig, Vec<u64>) {
    let rig = rig_with(columns, options);
    let reply = serve(&rig).accept("t?wait=stored", lines.join("\n"));
    let errors = reply["errors"].as_array().into_iter().flatten();
    (rig, errors.map(|error| error["line"].as_u64().unwrap()).collect())
}

#[test]
fn a_name_matches_exactly_or_else_loosely_and_the_last_duplicate_wins() {
    let lines = [
        r#"{"id":1," Name ":"loose","ab":1,"AB":2}"#,
        r#"{"id":2,"Ab":3}"#,
        r#"{"id":9,"name":"first","tags":[1,2],"id":3,"name":"last","tags":[3]}"#,
        r#"{"\u0069d":4,"name":"escaped key"}"#,
        r#"{"id":"bad","id":5}"#,
        r#"{"id":6,"name":"first","name":null}"#,
        r#"{}"#,
    ];
    let columns = "id UInt8, name String, ab UInt8, AB UInt8, tags Array(UInt8)";
    let (rig, rejected) = load(columns, json!({}), &lines);
    assert_eq!(rejected, [7]);
    assert_eq!(
        rig.database.sorted("SELECT * FROM t"),
        [
            "1\tloose\t1\t2\t[]",
            "2\t\t0\t0\t[]",
            "3\tlast\t0\t0\t[3]",
            "4\tescaped key\t0\t0\t[]",
            "5\t\t0\t0\t[]",
            "6\t\t0\t0\t[]"
        ]
    );
}

#[test]
fn from_takes_a_nested_field_and_one_field_may_fill_two_columns() {
    let options = json!({"columns": [
        {"name": "id", "from": "user.id"},
        {"name": "id_text", "from": "user.id"},
        {"name": "city", "from": "user.home.city"},
    ]});
    let lines =
        [r#"{"user":{"id":1,"home":{"city":"Oslo"}},"id":99}"#, r#"{"user":{"home":null,"id":2}}"#];
    let (rig, _) =
        load("id UInt8, id_text String, city String DEFAULT '?', user String", options, &lines);
    assert_eq!(
        rig.database.sorted("SELECT * FROM t"),
        [
            "1\t1\tOslo\t{\"id\":1,\"home\":{\"city\":\"Oslo\"}}",
            "2\t2\t?\t{\"home\":null,\"id\":2}"
        ]
    );
}

#[test]
fn a_dotted_column_takes_a_dotted_key_or_a_nested_object() {
    let lines = [r#"{"a.b":1}"#, r#"{"a":{"b":2}}"#];
    let (rig, _) = load("`a.b` UInt8", json!({}), &lines);
    assert_eq!(rig.database.numbers("SELECT * FROM t"), [1, 2]);
}

#[test]
fn nested_takes_objects_with_missing_fields_or_parallel_lists() {
    let lines = [
        r#"{"id":1,"n":[{"k":"a"},{"v":2}]}"#,
        r#"{"id":2,"n":{"k":["b"],"v":[3]}}"#,
        r#"{"id":3,"n":[{"k":"c","v":1},{"k":"d","v":300}]}"#,
        r#"{"id":4,"n":[]}"#,
        r#"{"id":5}"#,
    ];
    let (rig, rejected) = load("id UInt8, n Nested(k String, v UInt8)", json!({}), &lines);
    assert_eq!(rejected, [3]);
    assert_eq!(
        rig.database.sorted("SELECT * FROM t"),
        ["1\t['a','']\t[0,2]", "2\t['b']\t[3]", "4\t[]\t[]", "5\t[]\t[]"]
    );
}

#[test]
fn a_required_column_rejects_a_row_without_it() {
    let options = json!({"columns": [{"name": "n", "required": true}]});
    let lines = [r#"{"id":1,"n":0}"#, r#"{"id":2}"#, r#"{"id":3,"n":null}"#];
    let (rig, rejected) = load("id UInt8, n UInt8 DEFAULT 7", options, &lines);
    assert_eq!(rejected, [2, 3]);
    assert_stored(&rig, "t", [1]);
}

#[test]
fn a_unit_and_a_time_format_settle_what_is_ambiguous() {
    let options = json!({"columns": [
        {"name": "early", "unit": "Milliseconds"},
        {"name": "day", "timeFormat": "%d/%m/%Y"},
        {"name": "epoch_day", "unit": "Seconds"},
    ]});
    let lines =
        [r#"{"early":1500,"day":"03/04/2025","epoch_day":1741064767}"#, r#"{"day":"31/02/2025"}"#];
    let (rig, rejected) =
        load("early DateTime64(3, 'UTC'), day Date, epoch_day Date", options, &lines);
    assert_eq!(rejected, [2]);
    assert_eq!(
        rig.database.query("SELECT * FROM t"),
        "1970-01-01 00:00:01.500\t2025-04-03\t2025-03-04"
    );
}

#[test]
fn received_at_is_the_time_of_acceptance_and_not_of_delivery() {
    let rig = rig("id UInt64, at DateTime64(6)");
    rig.configure(
        json!({"tables": [{"name": "t", "columns": [{"name": "at", "from": "$received_at"}]}]}),
    );
    let now = || rig.database.query("SELECT now64(6)");
    let before = now();
    leave_backlog(&rig, &[rows(0..1)]);
    let after = now();
    rig.serve().flush();
    assert_eq!(rig.database.count(&format!("t WHERE at BETWEEN '{before}' AND '{after}'")), 1);
}

#[test]
fn unknown_fields_are_counted_and_named_but_their_values_are_not() {
    let rig = rig("id UInt64, made UInt64 MATERIALIZED id, same UInt64 ALIAS id");
    let server = serve(&rig);
    server.accept(
        "t?wait=stored",
        "{\"id\":0,\"zebra\":\"private\",\"made\":5}\n{\"id\":1,\"same\":5}",
    );
    assert_stored(&rig, "t", 0..2);
    assert_eq!(server.table("t").unknown_fields, ["made", "same", "zebra"]);
    assert_eq!(server.metrics().sum("chsink_unknown_fields_total"), 3.0);
    assert!(!server.get("/status").body.contains("private"));
}

#[test]
fn unknown_fields_can_reject_their_rows() {
    let lines = [r#"{"id":1}"#, r#"{"id":2,"extra":true}"#];
    let (rig, rejected) = load("id UInt8", json!({"unknownFields": "Reject"}), &lines);
    assert_eq!(rejected, [2]);
    assert_mentions(&letters(&rig)[0]["reason"].to_string(), &["extra"]);
}

#[test]
fn each_row_of_a_batch_gets_its_own_defaults() {
    let columns = "id UInt8, s LowCardinality(String) DEFAULT 'd', n Nullable(UInt8) DEFAULT id, \
                   m Map(String, UInt8) DEFAULT map('k', id), e Enum8('b' = 2, 'a' = 1), u UUID, \
                   l Array(Nullable(String)), d Decimal(9, 2), f FixedString(2), ip IPv6";
    let lines = [
        r#"{"id":1}"#,
        r#"{"id":2,"s":null,"n":null,"m":null,"e":null}"#,
        r#"{"id":3,"s":"","n":0,"m":{},"e":"b","l":["x",null],"d":1.5,"f":"ab","ip":"::1"}"#,
    ];
    let (rig, _) = load(columns, json!({}), &lines);
    assert_eq!(
        rig.database.sorted("SELECT * EXCEPT u FROM t"),
        [
            "1\td\t1\t{'k':1}\ta\t[]\t0\t\\0\\0\t::",
            "2\td\t\\N\t{'k':2}\ta\t[]\t0\t\\0\\0\t::",
            "3\t\t0\t{}\tb\t['x',NULL]\t1.5\tab\t::1"
        ]
    );
}

#[test]
fn a_rejected_row_leaves_no_trace_in_the_columns_that_it_had_filled() {
    let columns = "s String, a Array(Array(String)), m Map(String, Array(UInt8)), \
                   n Nullable(String), d UInt8 DEFAULT 5, last UInt8";
    let lines = [
        r#"{"s":"a","a":[["b"]],"m":{"c":[1]},"n":"d","last":1}"#,
        r#"{"s":"X","a":[["X","X"],["X"]],"m":{"X":[9,9]},"n":null,"d":9,"last":300}"#,
        r#"{"s":"X","a":[["X"]],"m":{"X":[9],"Y":[9,300]}}"#,
        r#"{"s":"e","a":[[],["f"]],"m":{"g":[2]},"n":"h","last":2}"#,
    ];
    let (rig, rejected) = load(columns, json!({}), &lines);
    assert_eq!(rejected, [2, 3]);
    assert_eq!(
        rig.database.sorted("SELECT * FROM t"),
        ["a\t[['b']]\t{'c':[1]}\td\t5\t1", "e\t[[],['f']]\t{'g':[2]}\th\t5\t2"]
    );
}

#[test]
fn an_absent_value_is_the_same_whether_or_not_another_row_supplies_its_column() {
    let rig =
        rig("id UInt64, a Date32, b Date, c DateTime64(3), e Enum8('x' = 5, 'y' = -1), i IPv6");
    let server = serve(&rig);
    let full = r#"{"id":9,"a":"2020-01-01","b":1,"c":1741064767,"e":"x","i":"::1"}"#;
    server.accept("t?wait=stored", rows(0..1));
    server.accept("t?wait=stored", rows(1..2) + full);
    assert_eq!(rig.database.query("SELECT uniqExact(a, b, c, e, i) FROM t WHERE id < 2"), "1");
}

#[test]
fn unknown_fields_are_collected_into_a_string_a_map_or_json() {
    let lines = [
        r#"{"id":1,"a":1,"o":{"k":2,"x":[true]},"b":"é","a":{"z":1.50}}"#,
        r#"{"id":2}"#,
        r#"{"only":"this"}"#,
        r#"{"id":4,"rest":{"kept":1},"more":2}"#,
        r#"{"id":300,"lost":1}"#,
    ];
    let stored = |of: &str| {
        let columns = format!("id UInt8, `o.k` UInt8, rest {of}");
        let (rig, rejected) = load(&columns, json!({"unknownFieldsColumn": "rest"}), &lines);
        assert_eq!(rejected, [5]);
        rig.database.query("SELECT rest FROM t ORDER BY id").replace('\n', " | ")
    };
    assert_eq!(
        stored("String"),
        r#"{"only":"this"} | {"o.x":[true],"b":"é","a":{"z":1.50}} |  | {"kept":1,"more":2}"#
    );
    assert_eq!(
        stored("Map(LowCardinality(String), String)"),
        r#"{'only':'this'} | {'o.x':'[true]','b':'é','a':'{"z":1.50}'} | {} | {'kept':'1','more':'2'}"#
    );
    assert_eq!(
        stored("JSON"),
        r#"{"only":"this"} | {"a":{"z":1.5},"b":"é","o":{"x":[true]}} | {} | {"kept":1,"more":2}"#
    );
}

#[test]
fn a_collected_field_keeps_all_of_a_long_name() {
    let name = "n".repeat(1000);
    let line = format!(r#"{{"{name}a":1,"{name}b":2}}"#);
    let (rig, _) = load("rest String", json!({"unknownFieldsColumn": "rest"}), &[&line]);
    assert_eq!(rig.database.query("SELECT rest FROM t"), line);
}

#[test]
fn a_column_that_cannot_collect_unknown_fields_fails_validation() {
    let rig = rig("id UInt8, rest String, made String MATERIALIZED '', m Map(UInt8, String)");
    for (column, policy, why) in [
        ("absent", "Ignore", "found only id"),
        ("id", "Ignore", "found UInt8"),
        ("m", "Ignore", "String keys"),
        ("made", "Ignore", "MATERIALIZED"),
        ("rest", "Reject", "Reject"),
    ] {
        let table = json!({"name": "t", "unknownFieldsColumn": column, "unknownFields": policy});
        rig.configure(json!({"tables": [table]}));
        let output = rig.run("check --config sink.json").exits(1).text();
        assert_mentions(&output, &[&format!("unknownFieldsColumn {column}"), why]);
    }
}

#[test]
fn a_field_that_a_tuple_lacks_is_an_unknown_field() {
    let columns =
        "id UInt8, t Tuple(a UInt8, l Array(Tuple(b UInt8))), n Nested(k UInt8), rest String";
    let lines = [
        r#"{"id":1,"t":{"a":1,"x":7,"l":[{"b":1},{"y":8}]},"n":[{"k":1},{"z":9}]}"#,
        r#"{"id":2,"t":{"x":7},"t":{"a":2}}"#,
    ];
    let rig = rig(columns);
    let server = serve(&rig);
    assert_eq!(server.accept("t?wait=stored", lines.join("\n"))["accepted"], 2);
    assert_eq!(server.table("t").unknown_fields, ["n.z", "t.l.y", "t.x"]);

    let only_tuple = [r#"{"t":{"l":[{"y":8}]}}"#, lines[1]];
    assert_eq!(load(columns, json!({"unknownFields": "Reject"}), &only_tuple).1, [1]);

    let (rig, _) = load(columns, json!({"unknownFieldsColumn": "rest"}), &lines);
    assert_eq!(
        rig.database.sorted("SELECT id, t, rest FROM t"),
        ["1\t(1,[(1),(0)])\t{\"n[1].z\":9,\"t.x\":7,\"t.l[1].y\":8}", "2\t(2,[])\t"]
    );
}

#[test]
fn a_dollar_name_that_the_format_does_not_supply_is_a_plain_field() {
    let options = json!({"columns": [
        {"name": "id", "from": "$id"},
        {"name": "place", "from": "$table_index"},
    ]});
    let lines = [r#"{"$id":1,"$table_index":5}"#, r#"{"$id":2}"#];
    let (rig, _) = load("id UInt8, place UInt8 DEFAULT 9", options, &lines);
    assert_eq!(rig.database.sorted("SELECT * FROM t"), ["1\t5", "2\t9"]);
}

#[test]
fn a_unit_and_a_time_format_reach_times_of_day_and_times_within_containers() {
    let options = json!({"columns": [
        {"name": "a", "unit": "Milliseconds"},
        {"name": "b", "timeFormat": "%I:%M %p"},
        {"name": "c", "unit": "Seconds"},
    ]});
    let lines = [r#"{"a":61500,"b":"01:30 PM","c":{"at":[5]}}"#, r#"{"b":"13:30:00"}"#];
    let (rig, rejected) = load("a Time64(1), b Time, c Tuple(at Array(DateTime))", options, &lines);
    assert_eq!(rejected, [2]);
    assert_eq!(
        rig.database.query("SELECT * FROM t"),
        "00:01:01.5\t13:30:00\t(['1970-01-01 00:00:05'])"
    );
}
