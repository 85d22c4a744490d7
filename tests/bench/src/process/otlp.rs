//! Processor time per span and per log record, beside Rotel, into the same tables.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use chsink_core::reader::otlp::{Signal, to_protobuf};
use chsink_harness::{Process, Rig, python, server_url, wait_until};
use fastrand::Rng;
use serde_json::{Value, json};

use super::connection::Connection;
use super::usage::Usage;
use super::{PRODUCERS, in_parallel, rig};
use crate::report::{Figure, Target, Unit};

const ROTEL: &str = "rotel==0.0.1a15";
/// What an SDK sends at once.
const RECORDS: usize = 512;
const REQUESTS: usize = 400;
const ROUNDS: usize = 3;

pub fn run(chsink: &Path) -> Result<Vec<Figure>> {
    let signals = [(Signal::Traces, "traces", "span"), (Signal::Logs, "logs", "log record")];
    let figures = signals.map(|(signal, name, record)| measure(chsink, signal, name, record));
    Ok(figures.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn measure(chsink: &Path, signal: Signal, name: &str, record: &str) -> Result<[Figure; 2]> {
    let table = format!("otel_{name}");
    let rig = rig(chsink, &[&table]);
    rig.configure(json!({"tables": [{"name": table, "otlp": format!("{signal:?}")}]}));
    rig.database.query(&rig.run(&format!("suggest --otlp {name}")).exits(0).stdout);
    rig.database.query(&format!("SYSTEM STOP MERGES {table}"));
    let server = rig.serve();
    server.await_schema(&table);
    let rotel = start_rotel(&rig)?;
    let clickhouse = Usage::of_clickhouse()?;

    let mut rng = Rng::with_seed(1);
    let requests = (0..PRODUCERS * REQUESTS).map(|number| request(signal, number, &mut rng));
    let requests = requests.collect::<Result<Vec<_>>>()?;
    let rows = (requests.len() * RECORDS) as u64;
    let mut behind = [0.0; 2];
    for side in [0, 1].repeat(ROUNDS) {
        let start = clickhouse.cpu()?;
        export([server.ingest, rotel.port.address()][side], name, &requests)?;
        server.flush();
        wait_until("every record is stored", || rig.database.count(&table) == rows);
        behind[side] += clickhouse.cpu()? - start;
        rig.database.query(&format!("TRUNCATE TABLE {table} SYNC"));
    }

    let per_record = |nanos: [f64; 2]| nanos.map(|all| all / (ROUNDS as u64 * rows) as f64);
    let figure = |measure: String, [ours, theirs]: [f64; 2], target| {
        let detail = format!("{ours:.0} against {theirs:.0} ns");
        Figure::new(measure, ours / theirs, Unit::Times)
            .target(Target::AtMost(target))
            .detail(detail)
    };
    let own = [Usage::of(&server).cpu()?, Usage::of_process(rotel.id()).cpu()?];
    Ok([
        figure(format!("OTLP: CPU per {record}, over Rotel's"), per_record(own), 0.33),
        figure(
            format!("OTLP: the server's CPU per {record}, over that behind Rotel"),
            per_record(behind),
            1.0,
        ),
    ])
}

fn export(address: SocketAddr, name: &str, requests: &[Vec<u8>]) -> Result<()> {
    let shares = std::sync::Mutex::new(requests.chunks(REQUESTS));
    let produce = || {
        let share = shares.lock().unwrap().next().unwrap();
        let mut connection = Connection::open(address)?;
        connection.headers = "Content-Type: application/x-protobuf\r\n";
        share.iter().try_for_each(|request| connection.post(&format!("/v1/{name}"), request))
    };
    in_parallel(PRODUCERS, produce).map(drop)
}

fn start_rotel(rig: &Rig) -> Result<Process> {
    let folder = PathBuf::from(python().get_program()).with_file_name("../../rotel");
    let agent = folder.join("rotel/rotel-agent");
    if !agent.exists() {
        let mut pip = python();
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", ROTEL, "--target"]).arg(folder);
        ensure!(pip.status()?.success(), "cannot install {ROTEL}");
    }
    let mut rotel = Process::spawn(|_, port| {
        let mut command = Command::new(agent);
        command.env_clear().args(["start", "--otlp-http-endpoint", &format!("127.0.0.1:{port}")]);
        command.args(["--otlp-grpc-endpoint", "127.0.0.1:0", "--exporter", "clickhouse"]);
        command.args(["--clickhouse-exporter-endpoint", &server_url()]);
        command.args(["--clickhouse-exporter-database", rig.database.name()]);
        command
    });
    rotel.await_listening();
    Ok(rotel)
}

fn attributes<const N: usize>(pairs: [(&str, Value); N]) -> Value {
    Value::from_iter(pairs.map(|(key, value)| {
        let kind = if value.is_string() { "stringValue" } else { "intValue" };
        json!({"key": key, "value": {kind: value}})
    }))
}

/// What one pod of a web shop exports.
fn request(signal: Signal, number: usize, rng: &mut Rng) -> Result<Vec<u8>> {
    let resource = attributes([
        ("service.name", format!("service-{}", number % 8).into()),
        ("service.version", "2.14.1".into()),
        ("telemetry.sdk.language", "python".into()),
        ("k8s.namespace.name", "shop".into()),
        ("k8s.pod.name", format!("shop-7d9f8b6c5d-{:05}", number % 40).into()),
    ]);
    let records = Value::from_iter((0..RECORDS).map(|index| {
        let time = 1_741_064_767_000_000_000 + (number * RECORDS + index) as u64 * 1_000_003;
        let route = ["/cart", "/checkout", "/products/{id}", "/search"][rng.usize(..4)];
        let (trace, span) = (format!("{:032x}", rng.u128(..)), format!("{:016x}", rng.u64(..)));
        let attributes = attributes([
            ("http.request.method", "GET".into()),
            ("http.route", route.into()),
            ("http.response.status_code", 200.into()),
            ("url.path", format!("/products/{}", rng.u32(..100_000)).into()),
            ("client.address", format!("10.2.{}.{}", rng.u8(..), rng.u8(..)).into()),
            ("user.id", rng.u32(..1_000_000).into()),
        ]);
        match signal {
            Signal::Traces => json!({
                "traceId": trace, "spanId": span, "parentSpanId": format!("{:016x}", rng.u64(..)),
                "name": format!("GET {route}"), "kind": 2, "startTimeUnixNano": time,
                "endTimeUnixNano": time + rng.u64(..90_000_000), "attributes": attributes, "status": {"code": 1},
                "events": [{"timeUnixNano": time + 900, "name": "cache.miss"}],
            }),
            _ => json!({
                "timeUnixNano": time, "severityNumber": 9, "severityText": "INFO", "traceId": trace,
                "spanId": span, "attributes": attributes,
                "body": {"stringValue": format!("served {route} for order {} in {} ms", rng.u32(..), rng.u8(..))},
            }),
        }
    }));
    let (group, member) =
        if signal == Signal::Traces { ("Spans", "spans") } else { ("Logs", "logRecords") };
    let scope = json!({"scope": {"name": "shop.web", "version": "0.48"}, member: records});
    let of_resource =
        json!({"resource": {"attributes": resource}, format!("scope{group}"): [scope]});
    let text = json!({format!("resource{group}"): [of_resource]}).to_string();
    Ok(to_protobuf(signal, text.as_bytes(), usize::MAX)?)
}
