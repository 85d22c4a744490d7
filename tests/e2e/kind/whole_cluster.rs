//! The two ways to install, with their defaults. This test needs the cluster to itself, so the
//! module's name sorts last: no other test then queues behind it.

use crate::monitoring::assert_chart_names_real_metrics;
use crate::operator::assert_reads_no_secret;
use crate::rig::manifests::{client, list};
use crate::rig::{IMAGE_TAG, Ledger, Site, run, squeeze, until};

const EXAMPLE: &str = include_str!("../../../examples/standalone.yaml");

#[test]
#[ignore = "run by tools/e2e"]
fn rows_flow_from_helm_install_through_uninstall_and_the_plain_manifest_back_to_helm() {
    Site::alone("install", |site| {
        let ledger = Ledger::new(site, "events");
        let folder = env!("CARGO_TARGET_TMPDIR");
        let version = env!("CARGO_PKG_VERSION");
        let package = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/package-chart");
        run(package, ["localhost/chsink", IMAGE_TAG, folder], "").unwrap();
        // Another test may have applied the CRD.
        site.helm(&format!("install chsink {folder}/chsink-{version}.tgz --take-ownership --wait"));
        site.kubectl("apply --dry-run=server --validate=strict -f examples");
        site.create_table("events");
        site.apply(EXAMPLE);
        site.apply(list([
            client("client", "events", "change-me"),
            client("stranger", "events", "guess"),
        ]));
        site.kubectl("wait chsink/events --for condition=Ready --timeout 4m");
        ledger.send("client");
        ledger.await_stored_once();
        until(|| ledger.try_send("stranger", "row"), |status| *status == 401);
        assert_eq!(
            site.status("events")["url"],
            format!("http://events-chsink.{}.svc:8124", site.namespace)
        );
        let glance = || squeeze(&site.kubectl("get chsink"));
        let expected = "NAME MODE READY DELIVERING PODS BACKLOG DRAINING GUARANTEE AGE \
                        events Standalone True True 1 0 0 Deduplicated";
        until(glance, |glance| glance.starts_with(expected));
        assert_reads_no_secret(site);
        assert_chart_names_real_metrics(site, "events-chsink-0");

        site.apply(EXAMPLE.replace("columns:\n", "columns:\n        - {name: colour}\n"));
        let message = site.await_condition("events", "SchemaValid", "False/SchemaMismatch");
        site.await_condition("events", "Ready", "False/SchemaMismatch");
        let described = site.kubectl("describe chsink events");
        assert!(message.contains("colour") && described.contains("SchemaMismatch"), "{described}");
        assert!(described.split_once("\nStatus:").unwrap().1.contains("colour"), "{described}");
        ledger.send("client");
        site.query("ALTER TABLE events ADD COLUMN IF NOT EXISTS colour String");
        site.kubectl("wait chsink/events --for condition=Ready --timeout 4m");
        ledger.await_stored_once();

        site.helm("uninstall chsink --wait");
        let claims = site.claims();
        ledger.send("client");
        ledger.await_stored_once();

        let manifest = std::fs::read_to_string(format!("{folder}/chsink.yaml")).unwrap();
        // Where the test's own operator was, so that it is removed in the same way.
        let manifest = manifest.replace("chsink-system", &site.operator_namespace);
        run("kubectl", ["apply", "-f", "-"], &manifest).unwrap();
        site.apply(EXAMPLE);
        site.await_condition("events", "Ready", "True/Accepting");
        site.await_webhook();
        assert_reads_no_secret(site);
        assert!(claims.len() == 1 && site.claims() == claims, "{claims:?}");

        // The chart takes the plain manifest's objects over, and no sink notices.
        let pod = || site.get("pods", "events-chsink-0")["metadata"]["uid"].clone();
        let before = pod();
        site.helm(&format!(
            "install chsink charts/chsink --set image.tag={IMAGE_TAG} --take-ownership \
             --force-conflicts --wait"
        ));
        site.await_webhook();
        ledger.send("client");
        ledger.await_stored_once();
        assert_eq!(pod(), before);
    });
}
