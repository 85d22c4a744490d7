//! The ClickHouse half of the examples for Debezium.

use super::*;

const POSTGRES: &str = include_str!("../../../../examples/debezium.yaml");
const MYSQL: &str = include_str!("../../../../examples/debezium-mysql.yaml");

#[test]
fn each_example_s_sink_and_table_answer_its_query() {
    answers_its_query(POSTGRES);
    answers_its_query(MYSQL);
}

fn answers_its_query(example: &str) {
    // The last statement in the example's comments that has this beginning.
    let statement = |start: &str| {
        example[example.rfind(start).unwrap()..].split(';').next().unwrap().replace("\n#", " ")
    };
    let rig = Rig::new(BINARY);
    rig.database.query(&statement("CREATE TABLE"));
    let sink = example.split("---\n").find(|part| part.contains("kind: ClickHouseSink")).unwrap();
    let target = format!("[{}]\n    database: {}", rig.proxy.url(), rig.database.name());
    rig.write("sink.json", sink.replace("[http://clickhouse:8123]", &target));
    rig.write("secrets/orders-logins/clickhouse-username", "default");
    rig.write("secrets/orders-logins/clickhouse-password", "");

    let order = |id: u8, total: &str| json!({"id": id, "customer": "a", "total": total, "placed": "2025-03-04T05:06:07.089000Z", "due": 20179, "note": null});
    let events = [
        event("orders", "r", 1, Value::Null, order(1, "+6s=")),
        event("orders", "c", 2, Value::Null, order(2, "/Cg=")),
        event("orders", "u", 3, order(1, "+6s="), order(1, "+y4=")),
        event("orders", "d", 4, order(2, "/Cg="), Value::Null),
    ];
    let server = rig.serve();
    for event in events {
        post_changes(&server, event.to_string()).is(200);
    }
    server.flush();
    assert_eq!(rig.database.query(&statement("SELECT")), "a\t-12.34");
}
