//! The insert budget, the pause, what a platform team sets, and `kubectl chsink`.

use serde_json::{Value, json};

use crate::rig::manifests::{list, producer, sink, workload};
use crate::rig::{Ledger, Site, run, squeeze, until, until_eq};

fn scale(site: &Site, replicas: usize) -> Vec<String> {
    site.kubectl(&format!("scale statefulset web --replicas {replicas}"));
    until_eq(|| site.names("pods", "app=web").len(), replicas);
    until(|| site.running("app=web"), |pods| pods.len() == replicas)
}

#[test]
#[ignore = "run by tools/e2e"]
fn the_budget_follows_the_pods_and_a_pause_holds_rows_until_a_drain_stores_them_under_their_pods_name()
 {
    let values = ",sinks.allowedSecretKeys={user,pw},podLabels.team=data,podAnnotations.note=mine,\
                  webhook.failurePolicy=Ignore";
    Site::with_operator("budget", values, |site| {
        the_charts_values_took_effect(site);
        site.query("CREATE DATABASE IF NOT EXISTS logs");
        site.query(
            "CREATE TABLE IF NOT EXISTS logs.lines (id UInt64, pod String, space String, node String, \
             env String) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 2",
        );
        site.kubectl(
            "create secret generic theirs --from-literal user=writer --from-literal pw=secret",
        );
        let mut sink = sink("events", "Sidecar");
        let spec = &mut sink["spec"];
        spec["clickhouse"]["credentialsSecretRef"] =
            json!({"name": "theirs", "usernameKey": "user", "passwordKey": "pw"});
        spec["batch"] = json!({"maxInsertsPerSecond": 6});
        spec["deadLetters"] = json!({"retention": "7d"});
        spec["podMetadata"] = json!({"labels": {"team": "data"}});
        spec["tables"] = json!([{"name": "lines", "database": "logs", "columns": [
            {"name": "pod", "from": "$pod_name"},
            {"name": "space", "from": "$namespace"},
            {"name": "node", "from": "$node_name"},
            {"name": "env", "value": "prod"},
        ]}]);
        site.apply(list([sink.clone(), workload("StatefulSet", 1, producer("web", "events"))]));
        for (replicas, share) in [(1, 6.0), (2, 3.0)] {
            for pod in scale(site, replicas) {
                until_eq(|| site.report(&pod)["maxInsertsPerSecond"].clone(), share);
            }
        }

        // A window of two parts is too short for any rate. The status says so only while rows flow.
        let row = r#"{"id": 1}"#;
        let mut stored = 0;
        let insert_and_look = || {
            site.accept("web-0", "/v1/tables/lines?wait=stored", row);
            stored += 1;
            site.status("events")
        };
        let warning = |status: &Value| {
            let mut conditions = status["conditions"].as_array()?.iter();
            conditions.find(|condition| condition["reason"] == "WindowTooShort").cloned()
        };
        let status = until(insert_and_look, |status| warning(status).is_some());
        let warning = warning(&status).unwrap();
        assert_eq!([&warning["type"], &warning["status"]], ["Delivering", "True"]);
        assert!(warning["message"].to_string().contains("maxInsertsPerSecond"), "{warning}");
        assert_eq!(status["guarantee"], "AtLeastOnce");

        sink["spec"]["paused"] = true.into();
        site.apply(&sink);
        site.await_condition("events", "Delivering", "False/Paused");
        site.await_condition("events", "Ready", "True/Accepting");
        site.accept("web-1", "/v1/tables/lines", row);
        scale(site, 1);
        until_eq(|| site.report("web-0")["maxInsertsPerSecond"].clone(), 6.0);
        until_eq(|| site.status("events")["claims"]["waitingRows"].clone(), 1);
        assert_eq!(site.count_events("DrainStarted"), 0);
        assert_eq!(site.query("SELECT count() FROM logs.lines"), format!("{stored}\n"));

        // The drain waits for the table, so that its pod can be seen.
        site.query("DETACH TABLE IF EXISTS logs.lines SYNC");
        sink["spec"]["paused"] = false.into();
        site.apply(&sink);
        until_eq(|| site.names("pods", "chsink.dev/role=drain,team=data").len(), 1);
        site.query("ATTACH TABLE IF NOT EXISTS logs.lines");
        let node = site.get("pods", "web-0")["spec"]["nodeName"].as_str().unwrap().to_owned();
        let stored = || site.query("SELECT space, node, env FROM logs.lines WHERE pod = 'web-1'");
        until_eq(stored, format!("{}\t{node}\tprod\n", site.namespace));
    });
}

fn the_charts_values_took_effect(site: &Site) {
    let namespace = &site.operator_namespace;
    let operators = site.cluster.list(namespace, "pods", "team=data");
    assert_eq!(operators[0]["metadata"]["annotations"]["note"], "mine");
    let policy = "-o jsonpath={.webhooks[0].failurePolicy}";
    assert_eq!(
        site.kubectl(&format!(
            "get mutatingwebhookconfiguration chsink-operator.{namespace} {policy}"
        )),
        "Ignore"
    );
    let digest = format!("sha256:{}", "0".repeat(64));
    let template =
        format!("template chsink charts/chsink --kube-version 1.33.0 --set image.digest={digest}");
    let rendered = run("helm", template.split(' '), "").unwrap();
    assert_eq!(rendered.matches(&format!("localhost/chsink:dev@{digest}")).count(), 2);
}

#[test]
#[ignore = "run by tools/e2e"]
fn the_plugin_lists_replays_and_purges_the_dead_letters_of_pods_and_retained_claims() {
    Site::with_operator("plugin", "", |site| {
        let mut placed = sink("placed", "Standalone");
        let anti_affinity = json!({"preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 1, "podAffinityTerm": {"topologyKey": "zone", "labelSelector": {}}},
        ]});
        let spread =
            json!({"topologyKey": "rack", "maxSkew": 2, "whenUnsatisfiable": "ScheduleAnyway"});
        placed["spec"]["scheduling"] = json!({"affinity": {"podAntiAffinity": anti_affinity}, "topologySpreadConstraints": [spread]});
        placed["spec"]["podMetadata"] =
            json!({"labels": {"team": "data"}, "annotations": {"note": "mine"}});
        let mut adding = sink("events", "Sidecar");
        adding["spec"]["tables"][0]["unknownFields"] = "AddColumn".into();
        site.apply(list([placed, adding, workload("StatefulSet", 2, producer("web", "events"))]));
        let ledger = Ledger::new(site, "events");
        for pod in scale(site, 2) {
            ledger.send(&pod);
        }
        ledger.await_stored_once();
        let pod = until(|| site.list("pods", "team=data"), |pods| pods.len() == 1).remove(0);
        assert_eq!(pod["metadata"]["annotations"]["note"], "mine");
        assert_eq!(pod["spec"]["affinity"]["podAntiAffinity"], anti_affinity);
        assert_eq!(pod["spec"]["topologySpreadConstraints"][0]["topologyKey"], "rack");
        site.kubectl("delete chsink placed --wait=false");

        site.send_bad_row("web-0", -1);
        site.send_bad_row("web-1", -2);
        site.accept("web-1", "/v1/tables/events?wait=stored", r#"{"id": "never"}"#);
        scale(site, 1);
        let retained =
            || site.status("events")["claims"]["retainedNames"][0].as_str().map(String::from);
        let claim = until(retained, Option::is_some).unwrap();
        let shown = site.plugin("status events");
        for line in [
            "/events: Sidecar, Ready=True",
            "web-0 Delivering no 0 1",
            &format!("{claim} Retained 0 2"),
        ] {
            assert!(shown.contains(line), "{shown}");
        }
        let wide = || squeeze(&site.kubectl("get chsink events -o wide"));
        until(wide, |wide| {
            wide.contains("DEAD-LETTERS OUTDATED") && wide.contains("Accepting 3 0")
        });
        assert!(site.kubectl("exec web-0 -c chsink -- chsink status").contains("Delivering"));

        let listed = site.plugin("dead-letters list events --json");
        let letters = listed.lines().map(|line| line.parse::<Value>().unwrap());
        let mut holders =
            Vec::from_iter(letters.map(|it| json!([it["pod"], it["claim"]]).to_string()));
        holders.sort();
        assert_eq!(
            holders,
            [json!(["web-0", null]), json!([null, claim]), json!([null, claim])]
                .map(|it| it.to_string())
        );
        let nobody =
            format!("chsink dead-letters purge events --as nobody --namespace {}", site.namespace);
        assert!(run("kubectl", nobody.split(' '), "").unwrap_err().contains("Forbidden"));

        site.query("DROP TABLE IF EXISTS events SYNC");
        site.query("CREATE TABLE IF NOT EXISTS events (id Int64) ENGINE = MergeTree ORDER BY id");
        let replay = format!("chsink dead-letters replay events --namespace {}", site.namespace);
        let replayed =
            std::process::Command::new("kubectl").args(replay.split(' ')).output().unwrap();
        assert_eq!(replayed.status.code(), Some(3), "one letter still does not fit: {replayed:?}");
        assert_eq!(site.query("SELECT id FROM events ORDER BY id"), "-2\n-1\n");
        let claims = || site.status("events")["claims"].clone();
        until(claims, |claims| claims["retained"] == 1 && claims["deadLetters"] == 1);
        let purged = site.plugin("dead-letters purge events");
        assert!(
            purged.starts_with(&format!("claim {claim}:"))
                && purged.ends_with("1 dead letter purged\n"),
            "{purged}"
        );
        until(|| site.claims(), |claims| !claims.contains(&claim));

        site.accept("web-0", "/v1/tables/events?wait=stored", r#"{"id": "x", "a": 1, "b": 2}"#);
        let mut letter: Value = site.plugin("dead-letters list events --json").parse().unwrap();
        letter["record"] = json!({"id": 7, "a": 1, "b": 2});
        let edits = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&edits, letter.to_string()).unwrap();
        site.plugin(&format!("dead-letters replay events --edits {}", edits.path().display()));
        assert_eq!(site.query("SELECT a, b FROM events WHERE id = 7"), "1\t2\n");
        site.accept("web-0", "/v1/tables/events?wait=stored", r#"{"id": 8}"#);
        until(|| site.count_events("ColumnAdded"), |events| *events == 2);
    });
}
