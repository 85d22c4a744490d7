//! Real clients, with only the address changed.

use std::io::Write;
use std::process::Command;

use chsink_harness::{Outcome, python, repository};
use clickhouse::{Client, Compression, Row};
use serde::Serialize;

use super::*;

fn connect_py(arguments: &[&str]) -> String {
    let mut command = python();
    command.arg(repository().join("tests/integration/clients/connect.py")).args(arguments);
    Outcome::of(command.env("no_proxy", "*")).exits(0).stdout
}

fn run_python(address: &Address, actions: &[&str]) -> String {
    connect_py(&[&[&address.url, &address.database, PASSWORD], actions].concat())
}

#[test]
fn clickhouse_connect_stores_the_same_rows_even_during_an_outage() {
    let twins = Twins::with_token(&connect_py(&["columns"]));
    twins.rig.proxy.down();
    let actions = ["about", "insert", "blocks", "arrow", "raw"];
    let [direct, ours] = twins.addresses().map(|address| run_python(&address, &actions));
    assert_eq!(ours, direct);
    assert_eq!(twins.rig.database.count("t"), 0);
    twins.rig.proxy.up();
    let types = ", twice, dynamicType(any), variantType(either), JSONAllPathsWithTypes(doc)";
    twins.assert_same("clickhouse-connect", 497, types);
}

#[test]
#[cfg_attr(not(has_npm), ignore = "npm is not installed")]
fn the_javascript_client_stores_the_same_rows_during_an_outage_and_can_read_them() {
    let twins = Twins::with_token(
        "id UInt64, s String DEFAULT 'none', tags Array(String), at DateTime64(3, 'Asia/Tokyo')",
    );
    let run = |action| {
        let [direct, ours] = twins.addresses().map(|Address { url, database }| {
            let mut command = Command::new("node");
            command.arg(repository().join("tests/integration/clients/insert.cjs"));
            command.env("NODE_PATH", std::env::var("CHSINK_TEST_NODE_PATH").unwrap());
            Outcome::of(command.args([&url, &database, PASSWORD, action])).exits(0).stdout
        });
        assert_eq!(ours, direct);
        ours
    };
    twins.rig.proxy.down();
    assert_mentions(&run("insert"), &["{ success: true } { success: true }", "'none'"]);
    twins.rig.proxy.up();
    wait_until("the rows are stored", || twins.rig.database.count("t") == 9);
    twins
        .server
        .await_generation(twins.rig.configure(json!({"ingest": {"otherQueries": "Forward"}})));
    assert_mentions(&run("read"), &["46", "UNKNOWN_IDENTIFIER"]);
    twins.assert_same("JavaScript", 9, "");
}

#[derive(Row, Serialize)]
struct Event {
    id: u64,
    name: String,
    wide: i128,
    price: i64,
    at: i64,
    day: u16,
    level: i8,
    maybe: Option<f32>,
    tags: Vec<String>,
    counts: Vec<(String, u32)>,
    point: (f64, f64),
    #[serde(rename = "n.a")]
    nested: Vec<bool>,
    either: Either,
    doc: String,
}

#[derive(Serialize)]
enum Either {
    Text(String),
    Number(u8),
}

const EVENT: &str = "id UInt64, name LowCardinality(String), wide Int128, price Decimal(18, 4), \
    at DateTime64(3, 'Europe/Paris'), day Date, level Enum8('low' = -1, 'high' = 1), \
    maybe Nullable(Float32), tags Array(String), counts Map(String, UInt32), point Point, \
    n Nested(a Bool), either Variant(String, UInt8), doc JSON, other UInt8 DEFAULT id % 7";

fn event(id: u64) -> Event {
    let even = id.is_multiple_of(2);
    Event {
        id,
        name: format!("né{}", id % 3),
        wide: i128::MIN + i128::from(id),
        price: 50 - id as i64,
        at: 1_741_064_767_089 * if even { 1 } else { -1 },
        day: id as u16,
        level: if even { -1 } else { 1 },
        maybe: even.then_some(0.1),
        // There are enough rows for several frames.
        tags: vec!["x".repeat(3000); id as usize % 3],
        counts: vec![("b".into(), 1), ("a".into(), u32::MAX)],
        point: (0.5, -1e100),
        nested: vec![even],
        either: if even { Either::Text("7".into()) } else { Either::Number(7) },
        doc: format!(r#"{{"a": {{"b": {id}}}}}"#),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_rust_crate_stores_the_same_rows_with_and_without_its_header_and_frames() {
    let twins = Twins::with_token(EVENT);
    let ways = [(true, Compression::Lz4), (false, Compression::Zstd(1)), (true, Compression::None)];
    for (index, (validation, compression)) in (0..).zip(ways) {
        if index == 1 {
            twins.rig.proxy.down();
        }
        for Address { url, database } in twins.addresses() {
            let client = Client::default().with_url(url).with_database(database);
            let client = client.with_user("writer").with_password(PASSWORD);
            let client = client.with_validation(validation).with_compression(compression);
            let client = client.with_setting("input_format_binary_read_json_as_string", "1");
            assert_eq!(client.query("SELECT 1").fetch_one::<u8>().await.unwrap(), 1);
            let mut insert = client.insert::<Event>("t").await.unwrap();
            for id in 100 * index..100 * (index + 1) {
                insert.write(&event(id)).await.unwrap();
            }
            insert.end().await.unwrap();
        }
    }
    twins.rig.proxy.up();
    twins.assert_same("the crate", 300, ", variantType(either)");
}

#[test]
fn curl_stores_the_same_rows_however_it_sends_the_statement_and_password() {
    let twins = Twins::with_token("id UInt64, s String DEFAULT 'none'");
    twins.rig.write("rows.csv.gz", compress("gzip", b"s,id\n\"a\"\"b\",4\n"));
    for Address { url, database } in twins.addresses() {
        let curl = |query: &str, arguments: &[&str]| {
            let mut command = Command::new("curl");
            command.args(["--silent", "--fail-with-body", "--noproxy", "*"]).args(arguments);
            command.arg(format!("{url}/{query}")).current_dir(twins.rig.path(""));
            Outcome::of(&mut command).exits(0).stdout
        };
        assert_eq!([curl("ping", &[]), curl("", &[])], ["Ok.\n"; 2]);
        let login = format!("writer:{PASSWORD}");
        curl(
            "",
            &[
                "-u",
                &login,
                "-d",
                &format!("INSERT INTO {database}.t VALUES (1, 'a'), (2, DEFAULT);"),
            ],
        );
        curl(
            &format!(
                "?user=writer&password={PASSWORD}&database={database}&query=INSERT+INTO+t+(id)"
            ),
            &["-d", "FORMAT TSV\n3"],
        );
        let headers = [
            "-HX-ClickHouse-User: writer",
            &format!("-HX-ClickHouse-Key: {PASSWORD}"),
            &format!("-HX-ClickHouse-Database: {database}"),
            "-HContent-Encoding: gzip",
        ];
        let file = ["--data-binary", "@rows.csv.gz"];
        curl("?query=INSERT%20INTO%20t%20FORMAT%20CSVWithNames", &[&headers[..], &file].concat());
        curl(
            &format!("?query=INSERT+INTO+{database}.t+VALUES+(5,'in+the+URL')"),
            &["-u", &login, "-d", ""],
        );
    }
    twins.assert_same("curl", 5, "");
}

#[test]
fn requests_shaped_like_vectors_store_the_same_rows() {
    let twins = Twins::new("id UInt64, timestamp DateTime64(3), message String, `k8s.pod` String");
    let event = |id| {
        let at = "2025-03-04T05:06:07.089Z";
        json!({"id": id, "timestamp": at, "message": "é", "k8s": {"pod": "p"}, "extra": 1})
    };
    let mut deflated = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    writeln!(deflated, "{}", event(3)).unwrap();
    let bodies = [
        ("gzip", compress("gzip", format!("{}\n{}\n", event(1), event(2)).as_bytes())),
        ("deflate", deflated.finish().unwrap()),
    ];
    for address in twins.addresses() {
        let mut health = agent().get(format!("{}/?query=SELECT%201", address.url)).call().unwrap();
        assert_eq!(health.body_mut().read_to_string().unwrap(), "1\n");
        let parameters = [
            ("input_format_import_nested_json", "1"),
            ("input_format_skip_unknown_fields", "1"),
            ("date_time_input_format", "best_effort"),
            ("param_database", &address.database),
            ("param_table", "t"),
            ("query", "INSERT INTO {database:Identifier}.{table:Identifier} FORMAT JSONEachRow"),
        ];
        for (encoding, body) in &bodies {
            let headers =
                [("content-type", "application/x-ndjson"), ("content-encoding", encoding)];
            address.send(&parameters, &headers, body).0.is(200);
        }
    }
    twins.assert_same("Vector", 3, "");
}

#[test]
fn requests_shaped_like_fluent_bits_store_the_same_rows() {
    let twins = Twins::new("id UInt64, date DateTime64(6), log String");
    let record = |id| format!(r#"{{"date":1741064767.089123,"id":{id},"log":"a\nb"}}"#);
    for address in twins.addresses() {
        // These are the client's formats `json`, `json_stream` and `json_lines`.
        for body in [
            format!("[{},{}]", record(1), record(2)),
            format!("{}{}", record(3), record(4)),
            format!("{}\n{}\n", record(5), record(6)),
        ] {
            address.insert("INSERT INTO t FORMAT JSONEachRow", body).is(200);
        }
    }
    twins.assert_same("Fluent Bit", 6, "");
}
