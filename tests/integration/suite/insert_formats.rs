//! Each `insertFormat` is what goes over the wire, and all store the same values. The value tests
//! run under each format too.

use crate::support::*;
use crate::values::{FORMATS, release_has};

/// Sends `requests` as one batch in each format. Asserts what is stored, and returns the formats
/// that the inserts named.
#[track_caller]
fn load(columns: &str, formats: &[&str], requests: &[&str], stored: &[&str]) -> Vec<String> {
    let rig = rig(columns);
    for format in formats {
        rig.configure(json!({"clickhouse": {"insertFormat": format}, "batch": {"maxWait": "1h"}}));
        let server = serve(&rig);
        for request in requests {
            assert_eq!(server.accept("t", request)["rejected"], 0, "{request}");
        }
        server.flush();
        assert_eq!(rig.database.sorted("SELECT * FROM t"), stored, "{format}");
        rig.database.query("TRUNCATE t");
    }
    let named = |query: &str| query.rsplit(' ').next().unwrap().to_owned();
    rig.proxy.inserts().iter().map(|insert| named(&insert.sql)).collect()
}

#[test]
fn the_format_that_the_spec_names_is_sent() {
    let columns = "`a b` UInt8, `c\\`d` LowCardinality(String), t Tuple(x UInt8)";
    let line = r#"{"a b":1,"c`d":"x","t":[2]}"#;
    assert_eq!(
        load(columns, &FORMATS, &[line], &["1\tx\t(2)"]),
        ["Native", "RowBinaryWithNamesAndTypes", "ArrowStream"]
    );
}

#[test]
fn json_leaves_arrow_so_that_the_server_guesses_no_dates() {
    let json = r#"{"k":"2025-02-30"}"#;
    assert_eq!(
        load("j JSON", &FORMATS, &[&format!(r#"{{"j":{json}}}"#)], &[json]),
        ["Native", "RowBinaryWithNamesAndTypes", "RowBinaryWithNamesAndTypes"]
    );
}

#[test]
fn single_rows_get_the_defaults_of_scalars_without_leaving_the_format() {
    let columns = "id UInt8, s LowCardinality(String) DEFAULT 'd', w Int256 DEFAULT id * 2";
    let rows = [r#"{"id":1}"#, r#"{"id":2,"s":"","w":0}"#];
    let formats = load(columns, &FORMATS, &rows, &["1\td\t2", "2\t\t0"]);
    assert_eq!([&formats[0], &formats[2]], ["Native", "ArrowStream"]);
    assert!(formats[1].ends_with("Defaults"), "{formats:?}");

    let newer = "id UInt8, at Time DEFAULT '01:00:00', f BFloat16 DEFAULT 1.5";
    if release_has(newer) {
        let rows = [r#"{"id":1}"#, r#"{"id":2,"at":0,"f":0}"#];
        let formats = load(newer, &FORMATS, &rows, &["1\t01:00:00\t1.5", "2\t00:00:00\t0"]);
        assert_eq!([&formats[0], &formats[2]], ["Native", "ArrowStream"]);
    }
}

#[test]
fn single_rows_get_the_defaults_of_containers_and_nullables() {
    let columns = "id UInt8, n Nullable(UInt8) DEFAULT 7, t Tuple(a UInt8) DEFAULT tuple(id + 0), \
                   p Point DEFAULT (1, 2)";
    let rows = [r#"{"id":1}"#, r#"{"id":2,"n":null,"t":{},"p":[0,0],"j":{}}"#];
    load(columns, &FORMATS, &rows, &["1\t7\t(1)\t(1,2)", "2\t\\N\t(0)\t(0,0)"]);
    if release_has("JSON") {
        let columns = r#"id UInt8, j JSON DEFAULT '{"d":1}'"#;
        load(columns, &FORMATS, &rows, &["1\t{\"d\":1}", "2\t{}"]);
    }
}

#[test]
fn variants_and_dynamics_join_across_requests_and_keep_null_apart_from_absent() {
    let rows = [
        r#"{"id":1,"v":"a","d":"a"} {"id":2,"v":null,"d":null}"#,
        r#"{"id":3}"#,
        r#"{"id":4,"v":1,"d":[1]} {"id":5,"v":"b","d":"b"}"#,
    ];
    let stored = |absent| ["1\ta\ta", "2\t\\N\t\\N", absent, "4\t1\t[1]", "5\tb\tb"];
    let plain = "id UInt8, v Variant(String, UInt8), d Dynamic";
    assert_eq!(load(plain, &FORMATS[..2], &rows, &stored("3\t\\N\t\\N"))[0], "Native");
    let defaulted = "id UInt8, v Variant(String, UInt8) DEFAULT id, d Dynamic DEFAULT 'x'";
    load(defaulted, &FORMATS[..2], &rows, &stored("3\t3\tx"));
}

#[test]
fn an_ephemeral_column_feeds_the_others_and_has_a_default_of_its_own() {
    let columns = "id UInt8, raw String EPHEMERAL 'ff', bare UInt8 EPHEMERAL, \
                   n UInt16 DEFAULT length(raw) + bare";
    let rows = [r#"{"id":1}"#, r#"{"id":2,"raw":"abc","bare":10}"#];
    load(columns, &FORMATS, &rows, &["1\t2", "2\t13"]);
    load(columns, &FORMATS[..1], &rows[..1], &["1\t2"]);
}

#[test]
fn a_piece_of_a_split_batch_carries_its_own_rows_of_every_composite() {
    let rig = rig("id UInt8, v Array(Variant(String, UInt8)), d Dynamic(max_types = 1), \
                   t Tuple(j JSON), CONSTRAINT c CHECK id != 2");
    let value = |id: u8| if id.is_multiple_of(2) { json!(id) } else { json!(format!("s{id}")) };
    let line =
        |id| format!("{}\n", json!({"id": id, "v": [value(id)], "d": value(id), "t": [{"k": id}]}));
    serve(&rig).accept("t?wait=stored", (0..6).map(line).collect::<String>());
    assert_eq!(
        rig.database.sorted("SELECT v[1], d, t.j.k FROM t"),
        ["0\t0\t0", "4\t4\t4", "s1\ts1\t1", "s3\ts3\t3", "s5\ts5\t5"]
    );
}

#[test]
fn a_type_that_the_format_cannot_carry_fails_validation_by_name() {
    let rig = rig("id UInt64, any Array(Dynamic)");
    rig.configure(json!({"clickhouse": {"insertFormat": "ArrowStream"}}));
    let server = rig.serve();
    server.accept("t", rows(0..1));
    assert_mentions(
        &await_reason(&server, "SchemaMismatch"),
        &["any", "Array(Dynamic)", "ArrowStream"],
    );
    assert_eq!(rig.proxy.insert_count(), 0);
    rig.configure(json!({"clickhouse": {"insertFormat": "RowBinary"}}));
    wait_until("the row is stored", || rig.database.count("t") == 1);
}

#[test]
fn low_cardinality_text_goes_with_a_dictionary_of_any_size() {
    let rig = rig("id UInt64, s LowCardinality(String)");
    rig.configure(json!({"clickhouse": {"compression": "None"}, "batch": {"maxWait": "1h"}}));
    let server = serve(&rig);
    for texts in [1, 256, 257, 65_536, 65_537] {
        // The last row lacks the field, and so repeats the empty text of the first.
        let row = |id| {
            format!(r#"{{"id":{id},"s":"{}"}}"#, if id == 0 { "".into() } else { format!("é{id}") })
        };
        server.accept("t?wait=stored", (0..texts).map(row).collect::<String>() + r#"{"id":0}"#);
        assert_eq!(rig.database.count("t WHERE s = if(id = 0, '', concat('é', id))"), texts + 1);
        assert_eq!(rig.database.count("t"), texts + 1);
        rig.database.query("TRUNCATE t");
    }
    server.accept("t?wait=stored", format!(r#"{{"s":"{}"}}"#, "x".repeat(100)).repeat(1000));
    assert!(rig.proxy.inserts().last().unwrap().body_bytes < 3000);
}
