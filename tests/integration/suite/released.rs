//! What has been released stays as `tests/released` lists it. The kind tests check the operator's
//! lists.

#[path = "../../released/api.rs"]
mod api;

use std::collections::BTreeSet;

use chsink_harness::released::{
    assert_kept, assert_routes_kept, command_facts, listed, metric_facts, schema_facts,
};
use chsink_harness::{Outcome, agent, repository};

use crate::support::*;

/// Reads a YAML or JSON file of the repository.
fn document(file: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(repository().join(file)).unwrap()).unwrap()
}

/// Starts a sink that has two shards and a changelog, which some routes and metrics need.
fn serve_a_sharded_changelog() -> (Rig, Server) {
    let rig = Rig::new(BINARY);
    rig.database.query(
        "CREATE TABLE t (id UInt32, ver UInt64, gone UInt8) \
         ENGINE = ReplacingMergeTree(ver, gone) ORDER BY id",
    );
    let shards = ["a", "b"].map(|name| json!({"name": name, "urls": [rig.proxy.url()]}));
    rig.configure(json!({
        "clickhouse": {"urls": null, "shards": shards},
        "tables": [{"name": "t", "shardBy": "id", "changelog": {"format": "Debezium"}}],
    }));
    let server = serve(&rig);
    (rig, server)
}

#[test]
fn every_command_keeps_its_arguments() {
    let rig = Rig::new(BINARY);
    let lines = listed("commands.txt");
    let commands = BTreeSet::from_iter(lines.iter().map(|line| line.split_once(':').unwrap().0));
    let mut facts = Vec::new();
    for command in commands {
        let subcommand = command.strip_prefix("chsink").unwrap();
        let help = rig.run(&format!("{subcommand} -h")).exits(0).stdout;
        facts.extend(command_facts(command, &help));
    }
    assert_kept("commands.txt", facts);
}

/// The help gives these only in prose, so it cannot show that they still work.
#[test]
fn the_names_of_formats_and_the_manifests_variable_are_still_read() {
    let rig = rig("id UInt64");
    for format in ["json", "jsonl", "ndjson", "csv", "tsv", "yson", "arrow", "JSON"] {
        let outcome = rig.run(&format!("check --config absent.json --format {format}"));
        assert_mentions(&outcome.text(), &["absent.json"]);
    }
    Outcome::of(rig.command("check").env("CHSINK_CONFIG", "sink.json")).exits(0);
}

#[test]
fn every_route_still_answers() {
    let (_rig, server) = serve_a_sharded_changelog();
    assert_routes_kept("routes.txt", |port, method, path| {
        let address = if port == "admin" { server.admin } else { server.ingest };
        let url = format!("http://{address}{path}");
        let reply = match method {
            "POST" => agent().post(url).send(""),
            _ => agent().get(url).call(),
        };
        reply.unwrap().status().as_u16()
    });
}

#[test]
fn every_metric_keeps_its_name_labels_and_type() {
    let (_rig, server) = serve_a_sharded_changelog();
    let source = json!({"connector": "postgresql", "table": "t", "lsn": 1});
    let event = json!({"after": {"id": 1}, "source": source, "op": "c"});
    // Some metrics appear only once they have counted something. The null is a tombstone.
    let body = format!("{event}\nnull\n");
    server.try_post("/v1/changes?wait=stored", &[], body.as_bytes()).unwrap().is(200);
    assert_kept("metrics.txt", metric_facts(&server.metrics().0));
}

/// The operator's test `published` holds this file to the types.
#[test]
fn the_resource_keeps_its_names_and_fields() {
    let crd = &document("crds/clickhousesinks.yaml")["spec"];
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let names = &crd["names"];
    let versions = crd["versions"].as_array().unwrap();
    let v1 = versions
        .iter()
        .find(|version| version["name"] == "v1" && version["served"] == true)
        .unwrap();

    let [group, kind, scope] = [&crd["group"], &names["kind"], &crd["scope"]].map(text);
    let mut facts = vec![format!("{group}/v1 {kind}, {scope}")];
    let short_names = names["shortNames"].as_array().unwrap();
    for name in [&names["plural"], &names["singular"]].into_iter().chain(short_names) {
        facts.push(format!("name {}", text(name)));
    }
    for name in v1["subresources"].as_object().unwrap().keys() {
        facts.push(format!("subresource {name}"));
    }
    for column in v1["additionalPrinterColumns"].as_array().unwrap() {
        facts.push(format!("column {}: {}", text(&column["name"]), text(&column["jsonPath"])));
    }
    let schema = &v1["schema"]["openAPIV3Schema"];
    for part in ["spec", "status"] {
        facts.extend(schema_facts(part, &schema["properties"][part], schema));
    }
    assert_kept("resource.txt", facts);
}

#[test]
fn the_chart_keeps_its_values() {
    fn default_facts(path: &str, value: &Value) -> Vec<String> {
        let mut facts = vec![format!("{path} = {value}")];
        for (name, field) in value.as_object().into_iter().flatten() {
            facts.extend(default_facts(&format!("{path}.{name}"), field));
        }
        facts
    }
    let schema = document("charts/chsink/values.schema.json");
    let mut facts = schema_facts("values", &schema, &schema);
    facts.extend(default_facts("values", &document("charts/chsink/values.yaml")));
    assert_kept("chart.txt", facts);
}
