//! Deleting a sink that still holds rows.

use serde_json::Value;

use crate::rig::manifests::{client, job, list, login, sink};
use crate::rig::{Ledger, Site, until_eq};

#[test]
#[ignore = "run by tools/e2e"]
fn a_sink_deleted_with_a_backlog_is_drained_though_the_operator_is_killed_meanwhile() {
    Site::with_operator("delete", ",replicaCount=2", |site| {
        let ledger = Ledger::new(site, "events");
        site.apply(list([sink("events", "Standalone"), client("client", "events", "")]));
        site.await_condition("events", "Ready", "True/Accepting");
        site.stop_clickhouse();
        for _ in 0..5 {
            ledger.send("client");
        }

        // In the foreground, the sink's children go before it does.
        site.kubectl("delete chsink events --cascade=foreground --wait=false");
        until_eq(|| site.drains().len(), 1);
        site.await_condition("events", "Ready", "False/Deleting");

        let killed = site.leader();
        let namespace = &site.operator_namespace;
        site.kubectl(&format!(
            "delete pod {killed} --force --grace-period 0 --namespace {namespace}"
        ));
        assert_ne!(site.leader(), killed);
        assert_eq!(site.claims().len(), 1);
        assert_ne!(site.get("clickhousesinks", "events"), Value::Null);

        site.start_clickhouse();
        until_eq(|| site.get("clickhousesinks", "events"), Value::Null);
        assert_eq!(site.query("SELECT count() >= 50 FROM events"), "1\n", "stored before it went");
        ledger.await_stored_once();
        site.await_nothing_left();
    });
}

#[test]
#[ignore = "run by tools/e2e"]
fn a_claim_outlasts_its_sinks_deadline_and_its_secret_and_is_then_drained() {
    Site::with_operator("orphan", ",sinks.deletionTimeoutSeconds=3", |site| {
        let ledger = Ledger::new(site, "events");
        site.kubectl("delete secret login");
        site.apply(list([sink("events", "Sidecar"), job("once", "events", &ledger.row_for_job())]));
        until_eq(|| site.get("jobs", "once")["status"]["succeeded"].clone(), 1);
        site.kubectl("delete chsink/events job/once --timeout 4m");
        site.await_event("ClaimsLeft");

        // What drains the claim now can only come from the claim's own record.
        until_eq(|| site.drains().len(), 1);
        site.kubectl("delete jobs --selector chsink.dev/role=drain");
        assert!(site.await_event("DrainWaiting").contains("Secret login"));
        assert_eq!(site.claims().len(), 1);
        assert_eq!(site.query("SELECT count() FROM events"), "0\n");

        site.apply(login("login", "writer", "secret"));
        ledger.await_stored_once();
        site.await_nothing_left();
    });
}
