//! The operator's own conduct: its rights, its silence, its certificate, and bad resources.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::released::assert_operator_keeps_its_surface;
use crate::rig::manifests::{client, list, pod, producer, sink};
use crate::rig::{Ledger, Site, run, until, until_eq};

/// Checks that the operator can read the test's pods but none of its Secrets.
pub fn assert_reads_no_secret(site: &Site) {
    let namespace = &site.operator_namespace;
    let account = format!("--as system:serviceaccount:{namespace}:chsink-operator");
    site.kubectl(&format!("get pods {account}"));
    for request in ["get secret login", "get secrets", "get secrets --all-namespaces"] {
        let refusal = site.try_kubectl(&format!("{request} {account}"), "").unwrap_err();
        assert!(refusal.contains("Forbidden"), "{refusal}");
    }
}

#[test]
#[ignore = "run by tools/e2e"]
fn the_operator_reads_no_secret_and_writes_nothing_for_settled_sinks() {
    Site::with_operator("settled", "", |site| {
        let ledger = Ledger::new(site, "events");
        site.apply(list([
            sink("shared", "Standalone"),
            sink("events", "Sidecar"),
            client("client", "shared", ""),
            pod("web", producer("web", "events")),
        ]));
        assert_reads_no_secret(site);
        ledger.send("client");
        ledger.send("web");
        ledger.await_stored_once();

        let leader = site.leader();
        let writes_in_passes = |count| {
            let before = site.api_calls(&leader).writes;
            site.await_passes(&leader, count);
            site.api_calls(&leader).writes - before
        };
        for sink in ["shared", "events"] {
            site.await_condition(sink, "Delivering", "True/Delivering");
            site.await_condition(sink, "Ready", "True/Accepting");
        }
        assert!(site.api_calls(&leader).writes > 0.0, "writes are counted");
        assert_operator_keeps_its_surface(site);
        // A backlog that status still shows is a write to come.
        let backlog = |sink| site.status(sink)["backlogRows"].as_u64();
        let unsettled = || (writes_in_passes(3), ["shared", "events"].map(backlog));
        until_eq(unsettled, (0.0, [Some(0); 2]));
        // Four passes over each sink outlast the 30 s for which figures are held back.
        assert_eq!(writes_in_passes(8), 0.0);

        site.kubectl("delete service shared-chsink");
        site.kubectl("scale statefulset shared-chsink --replicas 2");
        until_eq(|| site.get("statefulsets", "shared-chsink")["spec"]["replicas"].clone(), 1);
        ledger.send("client");
        ledger.await_stored_once();
    });
}

#[test]
#[ignore = "run by tools/e2e"]
fn a_bad_resource_harms_only_itself_and_only_labelled_pods_need_the_webhook() {
    Site::with_operator("guards", "", |site| {
        site.apply(sink("good", "Sidecar"));
        the_crd_refuses_what_cannot_work(site);

        // The CRD's pattern takes this size, but no integer holds it.
        let mut unreadable = sink("unreadable", "Sidecar");
        unreadable["spec"]["batch"] = json!({"maxBytes": "99999999999Ti"});
        site.kubectl("create configmap taken-chsink --from-literal mine=yes");
        site.apply_unvalidated(&unreadable);
        site.apply(list([sink("taken", "Sidecar"), sink("later", "Sidecar")]));
        let message = site.await_condition("unreadable", "Stalled", "True/InvalidSpec");
        assert!(message.contains("99999999999Ti"), "{message}");
        site.await_condition("taken", "Stalled", "True/NameTaken");
        assert_eq!(site.get("configmaps", "taken-chsink")["data"], json!({"mine": "yes"}));
        site.await_condition("later", "Ready", "True/NoPods");
        site.await_condition("later", "SchemaValid", "Unknown/NoPods");
        site.kubectl("delete chsink unreadable taken --timeout 4m");
        assert_ne!(site.get("configmaps", "taken-chsink"), Value::Null);

        for label in ["", "later/status"] {
            let refusal = admit(site, &pod("web", producer("web", label))).unwrap_err();
            assert!(refusal.contains("to the name of a ClickHouseSink"), "{refusal}");
        }
        a_rotation_refuses_no_pod(site);

        let scale =
            format!("scale deployment chsink-operator -n {} --replicas", site.operator_namespace);
        site.kubectl(&format!("{scale} 0"));
        let labelled = pod("web", producer("web", "good"));
        until(
            || admit(site, &labelled).err().unwrap_or_default(),
            |why| why.contains("failed calling"),
        );
        admit(site, &client("plain", "good", "")).unwrap();
        site.kubectl(&format!("{scale} 1"));
    });
}

fn admit(site: &Site, object: &Value) -> Result<String, String> {
    site.try_kubectl("apply --dry-run=server -f -", &object.to_string())
}

fn the_crd_refuses_what_cannot_work(site: &Site) {
    for (name, field, value, refusal) in [
        ("good", "mode", json!("Standalone"), "mode cannot be changed"),
        ("good", "spill", json!({"size": "1Mi"}), "cannot shrink"),
        ("good", "spill", json!({"type": "Ephemeral"}), "spill.type cannot be changed"),
        ("good", "replicas", json!(2), "for Standalone sinks"),
        (
            "good",
            "clickhouse",
            json!({"urls": ["http://me:pw@clickhouse"]}),
            "credentialsSecretRef",
        ),
        ("good", "tables", json!([{"name": "a"}, {"name": "a"}]), "Duplicate value"),
        ("good", "batch", json!({"maxWait": "soon"}), "spec.batch.maxWait"),
        ("good", "deadLetters", json!({"table": "events"}), "must not be one of"),
        ("open", "ingest", json!({}), "needs ingest.tokenSecretRef"),
        ("1st", "workers", json!(1), "must begin with a letter"),
    ] {
        let mut sink = sink(name, if name == "good" { "Sidecar" } else { "Standalone" });
        sink["spec"][field] = value;
        let message = admit(site, &sink).unwrap_err();
        assert!(message.contains(refusal), "{message}");
    }
}

/// Moves the certificates' dates back, twice: to when a new one is due, and to when it is served.
fn a_rotation_refuses_no_pod(site: &Site) {
    let secret = format!("secret chsink-operator --namespace {}", site.operator_namespace);
    let decoded = |object: &str, path: &str| {
        let encoded = site.kubectl(&format!("get {object} -o jsonpath={{{path}}}"));
        run("base64", ["--decode"], &encoded).unwrap()
    };
    let issued = || -> Vec<Value> {
        serde_json::from_str(&decoded(&secret, r".data.certificates\.json")).unwrap()
    };
    let store = |mut certificates: Vec<Value>, hours_old: i64| {
        certificates[0]["created"] =
            json!(Timestamp::now() - SignedDuration::from_hours(hours_old));
        let patch = json!({"stringData": {"certificates.json": json!(certificates).to_string()}});
        site.try_kubectl(&format!("patch {secret} --patch-file /dev/stdin"), &patch.to_string())
            .unwrap();
    };
    let webhook =
        format!("mutatingwebhookconfiguration chsink-operator.{}", site.operator_namespace);
    let bundle = || decoded(&webhook, ".webhooks[0].clientConfig.caBundle");
    let labelled = pod("web", producer("web", "good"));

    store(issued(), 100 * 24);
    let trusted = || {
        admit(site, &labelled).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(2));
        bundle().matches("BEGIN CERTIFICATE").count()
    };
    until_eq(trusted, 2);

    let newest = issued().split_off(1);
    store(newest.clone(), 2);
    until_eq(bundle, newest[0]["certificate"].as_str().unwrap());
    site.await_webhook();
}
