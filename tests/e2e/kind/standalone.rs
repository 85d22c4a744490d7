//! Scaling and growing a Standalone sink.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use serde_json::json;

use crate::rig::manifests::{client, list, sink};
use crate::rig::{Ledger, Site, until, until_eq};

const REPLICAS: &str = "chsink.dev/role=standalone";

/// Waits until every replica holds rows that it cannot deliver.
fn await_backlogs(site: &Site, replicas: u32) {
    for ordinal in 0..replicas {
        let pod = format!("events-chsink-{ordinal}");
        let rows = || site.report(&pod)["tables"][0]["backlog"]["rows"].as_u64();
        until(rows, |rows| *rows > Some(0));
    }
}

#[test]
#[ignore = "run by tools/e2e"]
fn scaling_down_in_an_outage_and_up_during_the_drain_loses_no_row() {
    Site::with_operator("scale", "", |site| {
        let ledger = Ledger::new(site, "events");
        site.apply(list([sink("events", "Standalone"), client("client", "events", "")]));
        site.kubectl("scale chsink events --replicas 3");
        site.await_condition("events", "Ready", "True/Accepting");
        let scale = site.get("clickhousesinks", "events/scale");
        assert_eq!(scale["status"]["replicas"], 3);
        assert_eq!(site.running(scale["status"]["selector"].as_str().unwrap()).len(), 3);
        let budget = || site.get("poddisruptionbudgets", "events-chsink")["status"].clone();
        until(budget, |status| status["currentHealthy"] == 3 && status["disruptionsAllowed"] == 1);

        site.stop_clickhouse();
        ledger.under_traffic("app=client", || {
            await_backlogs(site, 3);
            site.kubectl("scale chsink events --replicas 1");
            until_eq(|| site.drains().len(), 2);
            site.await_condition("events", "Delivering", "False/Unreachable");

            // One claim goes back to its replica, and the other stays with its drain.
            site.kubectl("scale chsink events --replicas 2");
            until_eq(|| site.running(REPLICAS).len(), 2);
            until_eq(|| site.names("jobs", "").len(), 1);
            ledger.await_traffic(&["client".into()]);
            site.start_clickhouse();
            ledger.await_stored_once();
        });
        ledger.await_stored_once();
        until_eq(|| site.names("jobs", "").len(), 0);
        until_eq(|| site.status("events")["claims"]["draining"].clone(), 0);
        assert_eq!(site.claims().len(), 3, "a replica's claim lasts as long as its set");

        let drains = site.count_events("DrainStarted");
        site.kubectl("scale chsink events --replicas 1");
        let claim = "chsink-spill-events-chsink-1";
        let record =
            || site.get("persistentvolumeclaims", claim)["metadata"]["annotations"].clone();
        until(record, |record| record["chsink.dev/last-drain"].is_string());
        assert_eq!(site.count_events("DrainStarted"), drains, "a healthy replica needs no drain");
        site.kubectl(&format!("delete pvc {claim} --timeout 4m"));
        site.await_passes(&site.leader(), 2);
        assert_eq!(site.count_events("ClaimLost"), 0);
    });
}

#[test]
#[ignore = "run by tools/e2e"]
fn a_full_spill_pushes_back_and_grows_without_a_restart_once_its_class_allows() {
    Site::with_operator("grow", "", |site| {
        let allow_expansion = |allow: bool| {
            let patch = json!({"allowVolumeExpansion": allow});
            site.kubectl(&format!("patch storageclass standard --patch {patch}"));
        };
        allow_expansion(false);
        let ledger = Ledger::new(site, "events");
        let mut sink = sink("events", "Standalone");
        sink["spec"]["spill"] = json!({"size": "1Mi"});
        site.apply(list([sink.clone(), client("client", "events", "")]));
        site.await_condition("events", "Ready", "True/Accepting");
        let uid = |plural, name| site.get(plural, name)["metadata"]["uid"].clone();
        let pod = uid("pods", "events-chsink-0");

        site.stop_clickhouse();
        let mut random = fastrand::Rng::with_seed(1);
        let fill = || {
            // Packing would shrink a message that repeats itself.
            let message: String =
                std::iter::repeat_with(|| random.alphanumeric()).take(20_000).collect();
            ledger.try_send("client", &message);
            site.status("events")["conditions"][0]["reason"].clone()
        };
        until_eq(fill, "SpillFull");
        let message = site.await_condition("events", "Ready", "False/SpillFull");
        assert!(message.contains("spill.size"), "{message}");

        sink["spec"]["spill"]["size"] = "64Mi".into();
        site.apply(sink);
        let message = site.await_condition("events", "Stalled", "True/ClaimNotExpanded");
        assert!(message.contains("allowVolumeExpansion"), "{message}");
        let undo = r#"patch chsink events --dry-run=server --type merge -p {"spec":{"spill":{"size":"1Mi"}}}"#;
        site.kubectl(undo);
        allow_expansion(true);
        site.await_condition("events", "Ready", "True/Accepting");
        assert!(site.try_kubectl(undo, "").unwrap_err().contains("cannot shrink"));
        ledger.send("client");

        let size =
            |claim: &serde_json::Value| claim["spec"]["resources"]["requests"]["storage"].clone();
        assert_eq!(size(&site.get("persistentvolumeclaims", &site.claims()[0])), "64Mi");
        let template =
            || size(&site.get("statefulsets", "events-chsink")["spec"]["volumeClaimTemplates"][0]);
        until_eq(template, "64Mi");
        let owner =
            || site.get("pods", "events-chsink-0")["metadata"]["ownerReferences"][0]["uid"].clone();
        until_eq(owner, uid("statefulsets", "events-chsink"));
        assert_eq!(uid("pods", "events-chsink-0"), pod);
        site.start_clickhouse();
        ledger.await_stored_once();
    });
}

#[test]
#[ignore = "run by tools/e2e"]
fn resends_through_the_service_are_stored_once_although_a_replica_is_killed() {
    Site::with_operator("keys", "", |site| {
        let mut sink = sink("events", "Standalone");
        sink["spec"]["replicas"] = 3.into();
        site.apply(list([sink, client("client", "events", "")]));
        site.await_condition("events", "Ready", "True/Accepting");
        until_eq(|| site.running(REPLICAS).len(), 3);
        let ledger = Ledger::new(site, "events");
        let sent = AtomicU64::new(0);
        let send = || {
            sent.fetch_add(1, SeqCst);
            ledger.send_twice_under_a_key("client");
        };
        (0..20).for_each(|_| send());

        let is_over = AtomicBool::new(false);
        let produce = || (0..10_000).take_while(|_| !is_over.load(SeqCst)).for_each(|_| send());
        let kill = || site.kubectl("delete pod events-chsink-1 --force --grace-period 0");
        std::thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(produce)));
            // The new pod may start while the old one still serves, and take over before a request misses it.
            kill();
            until_eq(|| site.running(REPLICAS).len(), 3);

            // So the next pod is held back until a request has found its key's owner gone.
            site.kubectl("create quota no-pods --hard pods=0");
            until_eq(
                || site.get("resourcequotas", "no-pods")["status"]["hard"]["pods"].clone(),
                "0",
            );
            ledger.take_failures("client");
            kill();
            let is_missed = |it: &String| it.starts_with("503") && it.contains("replica 1 owns");
            until(|| ledger.take_failures("client"), |failures| failures.iter().any(is_missed));
            site.kubectl("delete quota no-pods");
            is_over.store(true, SeqCst);
        });
        ledger.await_stored_once();
        let keys = || site.status("events")["keys"].clone();
        until_eq(keys, json!({"count": sent.load(SeqCst), "windowSeconds": 3600}));
    });
}
