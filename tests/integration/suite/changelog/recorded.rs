//! Streams that Debezium 3.6 sent from Postgres 15, MySQL 8.4 and MongoDB 8.

use super::*;
use crate::values::release_has;

const POSTGRES: &str = include_str!("../../../cases/debezium/postgres.jsonl");
const MYSQL: &str = include_str!("../../../cases/debezium/mysql.jsonl");
const MYSQL_AFTER_RESET: &str = include_str!("../../../cases/debezium/mysql-after-reset.jsonl");
const MYSQL_TYPES: &str = include_str!("../../../cases/debezium/mysql-types.jsonl");
const MONGODB: &str = include_str!("../../../cases/debezium/mongodb.jsonl");

/// The row that an event leaves, as [`current`] shows it.
fn row_after(event: &str) -> Option<String> {
    let event: Value = event.parse().unwrap();
    Some(format!("{} {}", event["after"].get("id")?, event["after"]["val"]))
}

/// It has interleaved transactions, one that is open during a blocking snapshot, a second snapshot
/// after the offsets were lost, and an incremental one.
#[test]
fn each_postgres_event_decides_its_row_and_a_resend_changes_nothing() {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    for event in POSTGRES.lines() {
        serve(&rig).accept("t?wait=stored", event);
        assert!(
            row_after(event).is_none_or(|row| current(&rig, "id, val").contains(&row)),
            "{event}"
        );
    }
    let server = serve(&rig);
    server.accept("t?wait=stored", Vec::from_iter(POSTGRES.lines().take(12)).join("\n"));
    assert_eq!(current(&rig, "id, val"), ["1 3", "2 4", "3 6", "4 7"]);
    assert_eq!(warnings(&server), [""; 0]);
}

#[test]
fn a_compressed_transaction_is_applied_and_a_new_binlog_needs_the_order_of_arrival() {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    for _resend in 0..2 {
        let server = serve(&rig);
        server.accept("t?wait=stored", MYSQL);
        assert_eq!(current(&rig, "id, val"), ["1 1", "2 1", "4 2"]);
        assert_eq!(warnings(&server), [""; 0]);
    }
    serve(&rig).accept("t?wait=stored", MYSQL_AFTER_RESET);

    let server = serve(&rig);
    let started_again = || server.metrics().sum("chsink_log_started_again");
    assert_eq!((warnings(&server), started_again()), (vec!["LogStartedAgain".into()], 1.0));
    assert_mentions(&server.table("t").warnings[0].message, &["shop.t", "order: Arrival"]);
    server.await_generation(set_changelog(&rig, json!({"order": "Arrival"})));
    server.accept("t?wait=stored", MYSQL_AFTER_RESET);
    assert_eq!(current(&rig, "id, val"), ["1 8", "2 9", "4 2"]);
    assert_eq!((warnings(&server), started_again()), (vec![], 0.0));
}

fn without_schemas(events: &str) -> String {
    let payload = |event: &str| event.parse::<Value>().unwrap()["payload"].take();
    lines(&Vec::from_iter(events.lines().map(payload)))
}

#[test]
fn a_set_fills_an_array_and_a_geometry_its_shape() {
    let any_shape = if release_has("Geometry") { "Geometry" } else { "MultiPolygon" };
    let columns = format!("id UInt32, tags Array(String), p Point, line LineString, g {any_shape}");
    for events in [MYSQL_TYPES.into(), without_schemas(MYSQL_TYPES)] {
        let rig =
            changelog_rig("Debezium", &format!("{columns}, ver UInt64, gone UInt8"), REPLACING);
        assert_eq!(serve(&rig).accept("t?wait=stored", events)["errors"], json!([]));
        assert_eq!(current(&rig, "id, tags"), ["1 ['a','c']", "2 []"]);
        let shapes = rig.database.query("SELECT p, line, g FROM t WHERE id = 1");
        assert_eq!(shapes, "(1.5,2)\t[(0,0),(1,1)]\t[[[(0,0),(1,0),(1,1),(0,0)]]]");
    }

    let rig = changelog_rig(
        "Debezium",
        "id UInt32, tags String, line Point, ver UInt64, gone UInt8",
        REPLACING,
    );
    let reply = serve(&rig).accept("t?wait=stored", MYSQL_TYPES);
    assert_mentions(reasons(&reply)[0], &["LineString", "another shape"]);
}

/// The source has a DATETIME and a TIMESTAMP, both of 12:00 in UTC.
#[test]
fn only_a_time_without_a_zone_keeps_its_reading_and_check_says_where_that_matters() {
    let berlin = "Nullable(DateTime('Europe/Berlin'))";
    let columns = format!("id UInt32, at {berlin}, stamp {berlin}, ver UInt64, gone UInt8");
    for events in [MYSQL_TYPES.into(), without_schemas(MYSQL_TYPES)] {
        let rig = changelog_rig("Debezium", &columns, REPLACING);
        rig.write("events.json", events);
        let check = |files| rig.run(&format!("check --config sink.json {files}")).exits(0).text();
        assert_mentions(&check("events.json"), &["column at gets times", "localTimes"]);
        assert_mentions(&check(""), &["column at, stamp may get times"]);

        for (local_times, hours) in [("Utc", "13\t13"), ("ColumnZone", "12\t13")] {
            set_changelog(&rig, json!({"localTimes": local_times}));
            assert!(!check("events.json").contains("localTimes"));
            rig.run("send --config sink.json events.json").exits(0);
            let select = "SELECT toHour(at), toHour(stamp) FROM t FINAL WHERE id = 1";
            assert_eq!(rig.database.query(select), hours);
        }
    }
}

#[test]
fn a_number_without_a_schema_keeps_its_reading_however_it_is_written() {
    let columns = "id UInt32, at DateTime64(3, 'Europe/Berlin'), ver UInt64, gone UInt8";
    let rig = changelog_rig("Debezium", columns, REPLACING);
    set_changelog(&rig, json!({"localTimes": "ColumnZone"}));
    let counts = ["1741089600250000", "1741089600250000000", "1741089600.25", "1.74108960025e12"];
    let insert = |(id, count): (u64, &str)| {
        let event = event("t", "c", id, Value::Null, json!({"id": id, "at": "COUNT"}));
        lines(&[event]).replace(r#""COUNT""#, count)
    };
    serve(&rig).accept("t?wait=stored", String::from_iter((1..).zip(counts).map(insert)));
    assert_eq!(current(&rig, "at"), ["2025-03-04 12:00:00.250"; 4]);
}

#[test]
fn a_column_that_the_source_adds_gets_the_type_of_its_schema_even_while_it_is_null() {
    let rig = changelog_rig("Debezium", "id UInt32, ver UInt64, gone UInt8", REPLACING);
    let table = json!({
        "name": "t",
        "changelog": {"format": "Debezium"},
        "unknownFields": "AddColumn",
        "ignoreFields": ["tags", "at", "stamp", "p", "line", "g"],
    });
    rig.configure(json!({"tables": [table]}));
    let server = serve(&rig);
    server.accept("t", MYSQL_TYPES);
    server.flush();
    assert_eq!(
        json!(server.table("t").added_columns),
        json!({
            "n": "Nullable(Int64)",
            "price": "Nullable(Decimal(38, 2))",
            "ratio": "Nullable(Float64)",
            "day": "Nullable(Date32)",
            "seen": "Nullable(DateTime64(6, 'UTC'))",
            "flags": "Array(Nullable(String))",
        })
    );
    assert_eq!(current(&rig, "id, price, ratio, flags")[1], "2 12.3 2 ['y']");
}

#[test]
fn documents_are_stored_and_a_deletion_without_one_names_the_fix() {
    let columns = "_id String, n Int64, price Decimal(9, 2), at DateTime64(3, 'UTC'), key UUID, \
                   user String, ns Array(Int64), ver UInt64, gone UInt8";
    for events in [MONGODB.into(), without_schemas(MONGODB)] {
        let rig = changelog_rig("Debezium", columns, "ReplacingMergeTree(ver, gone) ORDER BY _id");
        let server = serve(&rig);
        let reply = post_changes(&server, events).is(200).json();
        assert_eq!(reply["rejected"], 1);
        assert_mentions(reasons(&reply)[0], &["names no document", "with_pre_image"]);
        server.flush();
        let rows = current(&rig, "right(_id, 2), n");
        assert_eq!(rows, ["01 9007199254740993", "02 22222", "04 1"]);
        assert_eq!(
            rig.database.query("SELECT price, at, key, user, ns FROM t WHERE price > 0"),
            "12.3\t2025-03-04 12:00:00.089\t00000000-0000-0000-0000-000000000007\t\
             {\"name\":\"1234\",\"born\":\"1969-12-30T00:00:00Z\"}\t[1,2]"
        );
    }
}
