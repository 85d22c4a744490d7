//! Shorthands that the tests share.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::process::Command;

use chsink_harness::wire::Message;
use chsink_harness::{Authority, Outcome, python};
pub use chsink_harness::{Fault, PATIENCE, Rig, Server, Volume, eventually, wait_until};
pub use serde_json::{Value, json};

pub const BINARY: &str = match option_env!("CHSINK_TEST_BINARY") {
    Some(release_build) => release_build,
    None => env!("CARGO_BIN_EXE_chsink-under-test"),
};

/// How the commands that work on a spill name the rig's.
pub const SPILL: &str = "--config sink.json --spill-dir spill";

/// A rig whose table `t` has these columns.
pub fn rig(columns: &str) -> Rig {
    let rig = Rig::new(BINARY);
    rig.database.create_table("t", columns);
    rig
}

/// A rig whose table `t` has these columns, and these options in the spec.
pub fn rig_with(columns: &str, options: Value) -> Rig {
    let rig = rig(columns);
    configure_table(&rig, options);
    rig
}

/// Makes `t` the spec's only table, with these options. Returns the new generation.
pub fn configure_table(rig: &Rig, mut options: Value) -> i64 {
    options["name"] = "t".into();
    rig.configure(json!({"tables": [options]}))
}

/// Starts `serve`, and waits until it checks the rows of `t` as they arrive.
pub fn serve(rig: &Rig) -> Server {
    let server = rig.serve();
    server.await_schema("t");
    server
}

/// [`serve`], for every table of the spec.
pub fn serve_all(rig: &Rig) -> Server {
    let server = rig.serve();
    server.status().tables.iter().for_each(|table| server.await_schema(&table.name));
    server
}

/// Starts `serve` after the shell command `prepare`, in namespaces of its own. So what that mounts
/// ends with the process.
pub fn serve_after(rig: &Rig, prepare: &str) -> Server {
    let mut command = Command::new("unshare");
    command.current_dir(rig.path(".")).args(["--map-root-user", "--mount", "sh", "-c"]);
    command.args([&format!(r#"{prepare} && exec "$@""#), "sh", BINARY, "serve"]);
    command.args(SPILL.split(' '));
    Server::start(command)
}

/// A rig whose table `t` has these columns and this partition key.
pub fn partitioned_rig(columns: &str, key: &str) -> Rig {
    let rig = Rig::new(BINARY);
    create_partitioned(&rig, "t", columns, key);
    rig
}

pub fn create_partitioned(rig: &Rig, table: &str, columns: &str, key: &str) {
    rig.database.query(&format!(
        "CREATE TABLE {table} ({columns}) ENGINE = MergeTree PARTITION BY {key} ORDER BY id \
         SETTINGS non_replicated_deduplication_window = 10000"
    ));
}

/// Makes the server deny the queries that examine refused rows, as it does without their grant.
pub fn deny_examinations(rig: &Rig) {
    rig.proxy.set_rule(|request| request.is_examination().then_some(Fault::Code(497)));
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Text of this length that does not compress.
pub fn noise(seed: u64, len: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| rng.alphanumeric()).collect()
}

/// Leaves a backlog of these requests for `t` in the spill, in one batch if the limits allow.
pub fn leave_backlog(rig: &Rig, requests: &[String]) {
    rig.configure(json!({"batch": {"maxWait": "1h"}}));
    let server = serve(rig);
    rig.proxy.down();
    for request in requests {
        server.accept("t", request);
    }
    drop(server);
    rig.configure(json!({"batch": {"maxWait": "10ms"}}));
    rig.proxy.up();
}

/// A JSON line for each id.
pub fn rows(ids: Range<u64>) -> String {
    ids.map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

/// A JSON line for each id, about a kilobyte long.
pub fn wide_rows(ids: Range<u64>) -> String {
    ids.map(|id| format!("{{\"id\":{id},\"s\":\"{}\"}}\n", "x".repeat(1000))).collect()
}

/// Asserts that a table holds each of these ids once, and no other.
#[track_caller]
pub fn assert_stored(rig: &Rig, table: &str, ids: impl IntoIterator<Item = u64>) {
    assert_eq!(rig.database.numbers(&format!("SELECT id FROM {table}")), Vec::from_iter(ids));
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Waits for the metrics to show rows accepted, stored, waiting, dead-lettered and skipped.
#[track_caller]
pub fn assert_accounts(server: &Server, expected: [u64; 5]) {
    let start = std::time::Instant::now();
    wait_until("the accounts settle", || {
        accounts(server) == expected || start.elapsed() > PATIENCE / 2
    });
    assert_eq!(accounts(server), expected, "accepted, stored, waiting, dead-lettered, skipped");
}

pub fn accounts(server: &Server) -> [u64; 5] {
    let metrics = server.metrics();
    ["accepted_total", "stored_total", "waiting", "dead_lettered_total", "skipped_total"]
        .map(|name| metrics.sum(&format!("chsink_rows_{name}")) as u64)
}

/// Waits until `t` reports this reason, and returns the message.
#[track_caller]
pub fn await_reason(server: &Server, reason: &str) -> String {
    let problem =
        || server.table("t").problem.filter(|problem| problem.reason.to_string() == reason);
    eventually(&format!("the reason is {reason}"), problem).message
}

/// Runs a command that must fail, until it gets far enough within its `--timeout` to mention `cause`.
#[track_caller]
pub fn await_refusal(rig: &Rig, command: &str, cause: &str) -> Outcome {
    let refusal = || Some(rig.run(command).exits(1)).filter(|it| it.text().contains(cause));
    eventually(&format!("`{command}` mentions {cause}"), refusal)
}

/// The dead letters on the spill.
#[track_caller]
pub fn letters(rig: &Rig) -> Vec<Value> {
    let list = rig.run("dead-letters list --spill-dir spill --json").exits(0);
    list.stdout.lines().map(|line| line.parse().unwrap()).collect()
}

/// The original records of the dead letters, sorted.
#[track_caller]
pub fn dead_records(rig: &Rig) -> Vec<String> {
    let record = |letter: &Value| letter["record"].as_str().unwrap().to_owned();
    let mut records: Vec<_> = letters(rig).iter().map(record).collect();
    records.sort();
    records
}

/// What the last `serve` or `drain` said that it left.
#[track_caller]
pub fn remains(rig: &Rig) -> chsink_crds::report::Remains {
    serde_json::from_slice(&std::fs::read(rig.path("remains.json")).unwrap()).unwrap()
}

/// Gives the sink a user through a mounted Secret.
pub fn log_in(rig: &Rig, user: &str, password: &str) {
    rig.write("secrets/login/clickhouse-username", user);
    rig.write("secrets/login/clickhouse-password", password);
    rig.configure(json!({"clickhouse": {"credentialsSecretRef": {"name": "login"}}}));
}

/// Makes the ingest port ask for this token.
pub fn require_token(rig: &Rig, token: &str) {
    rig.write("secrets/token/chsink-token", token);
    rig.configure(json!({"ingest": {"tokenSecretRef": {"name": "token"}}}));
}

/// Gives the ingest port a certificate for `host`, and writes its authority's to `ca.pem`.
pub fn require_tls(rig: &Rig, host: &str) {
    let authority = Authority::generate();
    let identity = authority.issue(host);
    rig.write("secrets/front/tls.crt", identity.certificate);
    rig.write("secrets/front/tls.key", identity.key);
    rig.write("ca.pem", authority.certificate());
    rig.configure(json!({"ingest": {"tlsSecretRef": {"name": "front"}}}));
}

/// What every script of [`pyarrow`] starts with. `save` writes record batches as a stream, or as a file.
const PRELUDE: &str = r#"
import datetime as dt, decimal, uuid
import pyarrow as pa, pyarrow.feather, pyarrow.parquet as pq
def save(name, *batches, new=pa.ipc.new_stream, **options):
    with new(name, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for batch in batches:
            writer.write(batch)
def batch(**columns):
    return pa.record_batch(columns)
"#;

/// Runs Python in the rig's directory.
#[track_caller]
pub fn pyarrow(rig: &Rig, script: &str) {
    Outcome::of(python().args(["-c", &format!("{PRELUDE}{script}")]).current_dir(rig.path(".")))
        .exits(0);
}

/// Text as Windows saves it: UTF-16, after a byte order mark.
pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub const ENCODINGS: [&str; 3] = ["gzip", "zstd", "lz4"];

/// One gzip member, or one zstd or lz4 frame.
pub fn compress(encoding: &str, bytes: &[u8]) -> Vec<u8> {
    match encoding {
        "gzip" => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            encoder.write_all(bytes).unwrap();
            encoder.finish().unwrap()
        }
        "zstd" => zstd::encode_all(bytes, 1).unwrap(),
        _ => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            encoder.write_all(bytes).unwrap();
            encoder.finish().unwrap()
        }
    }
}

/// A bare connection to the ingest port.
pub fn connect(server: &Server) -> TcpStream {
    let stream = TcpStream::connect(server.ingest).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// A request for `t` whose framing header need not tell the truth about `body`.
pub fn raw_request(framing: &str, body: &str) -> Vec<u8> {
    format!("POST /v1/tables/t HTTP/1.1\r\nhost: localhost\r\n{framing}\r\n\r\n{body}").into()
}

/// The status of the next reply, if one comes.
pub fn read_status(stream: impl Read) -> Option<u16> {
    Message::read(&mut BufReader::new(stream)).ok()?.status()
}
