//! OpenTelemetry's protocol, into the tables of the Collector's exporter.

mod guarantees;
mod sdk;
mod values;

use chsink_harness::{Outcome, Reply, python, repository};

use crate::support::*;

const KINDS: [&str; 7] =
    ["Logs", "Traces", "Gauge", "Sum", "Histogram", "ExponentialHistogram", "Summary"];
const JSON: (&str, &str) = ("content-type", "application/json");
const PROTOBUF: (&str, &str) = ("content-type", "application/x-protobuf");

/// A rig with the suggested table for each of these kinds, named after it.
fn suggested(kinds: &[&str]) -> Rig {
    let rig = Rig::new(BINARY);
    for kind in kinds {
        rig.database
            .query(&rig.run(&format!("suggest --table {kind} --otlp {kind}")).exits(0).stdout);
    }
    let tables = kinds.iter().map(|kind| json!({"name": kind, "otlp": kind}));
    rig.configure(json!({"tables": Value::from_iter(tables)}));
    rig
}

/// A rig whose table `t` has these columns, and takes this kind.
pub fn own_table(kind: &str, columns: &str) -> Rig {
    let rig = rig(columns);
    rig.configure(json!({"tables": [{"name": "t", "otlp": kind}]}));
    rig
}

fn case(signal: &str) -> Vec<u8> {
    std::fs::read(repository().join(format!("tests/cases/otlp/{signal}.json"))).unwrap()
}

pub fn export_json(server: &Server, signal: &str, body: impl AsRef<[u8]>) -> Reply {
    server.try_post(&format!("/v1/{signal}"), &[JSON], body.as_ref()).unwrap()
}

pub fn log_request(resource: Value, records: impl IntoIterator<Item = Value>) -> String {
    let scope = json!({"logRecords": Value::from_iter(records)});
    json!({"resourceLogs": [{"resource": resource, "scopeLogs": [scope]}]}).to_string()
}

/// A request whose log records have these numbers as their bodies.
pub fn numbered_logs(numbers: impl IntoIterator<Item = u64>) -> String {
    log_request(json!({}), numbers.into_iter().map(|n| json!({"body": {"intValue": n}})))
}

fn wire_client(rig: &Rig, action: &str, signal: &str, input: &[u8]) -> std::process::Command {
    rig.write("request", input);
    let mut command = python();
    command.arg(repository().join("tests/integration/clients/otel_wire.py"));
    command.args([action, signal]).arg(rig.path("request")).env("no_proxy", "*");
    command
}

/// The request in protobuf, as OpenTelemetry's own messages write it.
fn protobuf(rig: &Rig, signal: &str, json: &[u8]) -> Vec<u8> {
    let output = wire_client(rig, "encode", signal, json).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The reply as JSON, or the error's code and message.
fn call(rig: &Rig, server: &Server, signal: &str, message: &[u8]) -> String {
    let mut command = wire_client(rig, "call", signal, message);
    Outcome::of(command.arg(server.ingest.to_string())).exits(0).stdout.trim().into()
}
