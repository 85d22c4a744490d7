//! Changes that reach running sidecars.

use serde_json::{Value, json};

use crate::rig::manifests::{client, list, login, producer, sink, workload};
use crate::rig::{IMAGE_TAG, Ledger, Site, until, until_eq};

/// Each producer's pod, and every container that it has ever started.
fn processes(site: &Site) -> Vec<Value> {
    let describe = |pod: &Value| {
        let lists = ["initContainerStatuses", "containerStatuses"];
        let statuses = lists.iter().filter_map(|list| pod["status"][list].as_array()).flatten();
        let containers =
            statuses.map(|status| json!([status["containerID"], status["restartCount"]]));
        json!([pod["metadata"]["uid"], Value::from_iter(containers)])
    };
    site.list("pods", "app=web").iter().map(describe).collect()
}

#[test]
#[ignore = "run by tools/e2e"]
fn a_new_password_a_new_table_and_a_chart_upgrade_restart_no_producer() {
    Site::with_operator("changes", ",replicaCount=2", |site| {
        let events = Ledger::new(site, "events");
        let clicks = Ledger::new(site, "clicks");
        let mut sidecar = sink("events", "Sidecar");
        site.apply(list([
            sidecar.clone(),
            sink("shared", "Standalone"),
            workload("Deployment", 2, producer("web", "events")),
            client("client", "shared", ""),
        ]));
        let producers = until(|| site.running("app=web"), |pods| pods.len() == 2);
        let everyone = [&producers[..], &["client".into()]].concat();
        let before = processes(site);

        events.under_traffic("app+in+(web,client)", || {
            events.await_traffic(&everyone);
            events.await_stored_once();

            site.change_password("rotated");
            site.await_condition("events", "Delivering", "False/AuthenticationFailed");
            site.apply(login("login", "writer", "rotated"));
            events.await_traffic(&everyone);
            events.await_stored_once();

            site.create_table("clicks");
            assert_eq!(clicks.try_send(&producers[0], "early"), 404);
            sidecar["spec"]["tables"] = json!([{"name": "events"}, {"name": "clicks"}]);
            site.apply(&sidecar);
            site.await_condition("events", "Ready", "True/Accepting");
            site.await_condition("events", "SchemaValid", "True/SchemaMatches");
            for pod in &producers {
                clicks.send(pod);
            }
            clicks.await_stored_once();

            let next = format!("{IMAGE_TAG}-next");
            site.helm(&format!(
                "upgrade chsink charts/chsink --reuse-values --set image.tag={next}"
            ));
            site.await_operator();
            until_eq(
                || site.status("events")["pods"].clone(),
                json!({"total": 2, "ready": 2, "outdated": 2}),
            );
            let image =
                || site.get("pods", "shared-chsink-0")["spec"]["containers"][0]["image"].clone();
            until_eq(image, format!("localhost/chsink:{next}"));
            site.await_condition("shared", "Ready", "True/Accepting");
            events.await_traffic(&everyone);
        });
        events.await_stored_once();
        site.await_condition("events", "Delivering", "True/Delivering");
        assert_eq!(processes(site), before);
    });
}
