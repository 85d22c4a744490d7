//! Injected sidecars, and the claims that outlive their pods.

use serde_json::json;

use crate::rig::manifests::{
    cron_job, image, job, job_running, list, pod, producer, sink, workload,
};
use crate::rig::{Ledger, Site, until, until_eq};

#[test]
#[ignore = "run by tools/e2e"]
fn a_rollout_and_a_forced_deletion_during_an_outage_lose_no_row_and_leave_no_claim() {
    Site::with_operator("rollout", ",sinks.maxDrains=2", |site| {
        let ledger = Ledger::new(site, "events");
        site.apply(list([
            sink("events", "Sidecar"),
            workload("Deployment", 2, producer("web", "events")),
        ]));
        let old = until(|| site.running("app=web"), |pods| pods.len() == 2);
        for pod in &old {
            ledger.send(pod);
        }
        ledger.await_stored_once();

        site.stop_clickhouse();
        ledger.under_traffic("app=web", || {
            ledger.await_traffic(&old);
            site.kubectl("rollout restart deployment web");
            site.kubectl("rollout status deployment web --timeout 4m");
            let new = site.running("app=web");
            assert!(new.len() == 2 && new.iter().all(|pod| !old.contains(pod)), "{new:?}");
            ledger.await_traffic(&new);

            site.kubectl(&format!("delete pod {} --force --grace-period 0", new[0]));
            ledger.await_traffic(&until(|| site.running("app=web"), |pods| pods.len() == 2));
        });
        until_eq(|| site.status("events")["claims"]["draining"].clone(), 3);
        until_eq(|| site.drains().len(), 2);
        assert_eq!(site.names("jobs", "chsink.dev/role=drain").len(), 2, "maxDrains holds");
        assert_eq!(site.claims().len(), 5);

        site.start_clickhouse();
        ledger.await_stored_once();
        until_eq(|| site.claims().len(), 2);
        site.kubectl("delete deployment web");
        site.await_nothing_left();
        ledger.await_stored_once();
    });
}

#[test]
#[ignore = "run by tools/e2e"]
fn a_job_that_writes_one_row_completes_and_the_row_is_stored_even_after_an_outage() {
    Site::with_operator("job", "", |site| {
        let ledger = Ledger::new(site, "events");
        // The example's Job sends the ledger's first row.
        assert_eq!(ledger.row_for_job(), r#"{"id":0}"#);
        let example = include_str!("../../../examples/sidecar.yaml");
        // The cluster has only the images that were built here.
        let public = example.lines().find_map(|line| line.trim().strip_prefix("image: ")).unwrap();
        site.apply(example.replace(public, &image()));
        until_eq(|| site.get("jobs", "hello")["status"]["succeeded"].clone(), 1);
        ledger.await_stored_once();
        until_eq(|| site.claims().len(), 0);

        site.stop_clickhouse();
        site.apply(cron_job("nightly", &job("nightly", "local-events", &ledger.row_for_job())));
        site.kubectl("create job tonight --from cronjob/nightly");
        until_eq(|| site.get("jobs", "tonight")["status"]["succeeded"].clone(), 1);
        until_eq(|| site.drains().len(), 1);
        site.start_clickhouse();
        ledger.await_stored_once();
        until_eq(|| site.claims().len(), 0);

        // Kubernetes keeps a deleted claim for as long as a finished pod names it.
        site.kubectl("delete jobs hello tonight");
        site.await_nothing_left();
    });
}

#[test]
#[ignore = "run by tools/e2e"]
fn stateful_and_bare_pods_get_sidecars_and_dead_letters_keep_a_claim_until_they_expire() {
    Site::with_operator("kinds", "", |site| {
        let ledger = Ledger::new(site, "events");
        let mut ephemeral = sink("fleeting", "Sidecar");
        ephemeral["spec"]["spill"] = json!({"type": "Ephemeral"});
        ephemeral["spec"]["clickhouse"] = json!({"urls": ["http://clickhouse:8123"]});
        let mut kept = sink("events", "Sidecar");
        site.apply(list([
            ephemeral,
            kept.clone(),
            pod("bare", producer("bare", "fleeting")),
            workload("StatefulSet", 1, producer("ordered", "events")),
        ]));
        ledger.send("bare");
        ledger.send("ordered-0");
        ledger.await_stored_once();
        let claims = site.claims();
        assert!(claims.len() == 1 && claims[0].starts_with("events-chsink-"), "{claims:?}");
        assert!(site.await_condition("fleeting", "Ready", "True/Accepting").contains("ephemeral"));
        let (status, _) = site.post("bare", 8124, "/v1/tables/events", r#"{"id": 0}"#);
        assert!(status >= 500, "ingest answered {status} from outside its pod");

        let (_, reply) = site.post("ordered-0", 8080, "/v1/tables/events", r#"{"id": "many"}"#);
        assert!(reply.contains(r#""rejected":1"#), "{reply}");
        site.kubectl("delete statefulset ordered");
        until_eq(|| site.status("events")["claims"]["retainedNames"].clone(), json!(claims));
        site.await_event("ClaimRetained");

        kept["spec"]["deadLetters"] = json!({"retention": "1s"});
        site.apply(kept);
        site.await_nothing_left();
    });
}

#[test]
#[ignore = "run by tools/e2e"]
fn opentelemetrys_sdk_finds_its_sidecar_and_loses_nothing_to_an_outage() {
    Site::with_operator("otlp", "", |site| {
        for table in ["otel_logs", "otel_traces"] {
            site.query(&format!(
                "CREATE TABLE IF NOT EXISTS {table} (ServiceName String, SpanId String) ENGINE = MergeTree \
                 ORDER BY () SETTINGS non_replicated_deduplication_window = 1000"
            ));
        }
        site.stop_clickhouse();
        site.apply(include_str!("../../../examples/otlp.yaml"));
        let program = include_str!("../../integration/clients/otel_sdk.py");
        site.apply(job_running("shop", "otel", json!(["python3", "-c", program, "http"])));
        until_eq(|| site.get("jobs", "shop")["status"]["succeeded"].clone(), 1);
        until_eq(|| site.drains().len(), 1);
        site.start_clickhouse();
        until_eq(|| site.claims().len(), 0);
        let count =
            |table| site.query(&format!("SELECT count() FROM {table} WHERE ServiceName = 'shop'"));
        assert_eq!(["otel_logs", "otel_traces"].map(count), ["1\n", "2\n"]);
    });
}
