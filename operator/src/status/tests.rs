//! Pods' reports, and the status that they lead to.

use chsink_crds::report::{GuaranteeLevel, Reason};
use serde_json::{Value, json};

use super::*;
use crate::events::SinkEvent;
use crate::fixtures;

/// The status of a sink with a ready pod for each of `reports`; null is a pod that gave none.
fn observe(spec: &str, reports: &[Value], previous: &SinkStatus) -> SinkStatus {
    let spec = fixtures::spec(spec);
    let settings = fixtures::settings();
    let sink = ValidSink { name: "events", spec: &spec, settings: &settings };
    let pod = json!({
        "metadata": {"name": "web", "annotations": {names::FINGERPRINT: container::fingerprint(sink)}},
        "status": {"containerStatuses": [{"name": "chsink", "ready": true}]},
    });
    let pod = serde_json::from_value(pod).unwrap();
    let reports: Vec<Option<SidecarReport>> = serde_json::from_value(reports.into()).unwrap();
    let pods: Vec<_> =
        reports.iter().map(|report| PodView { pod: &pod, report: report.as_ref() }).collect();
    let now = if previous.conditions.is_empty() { Timestamp::now() } else { Timestamp::MAX };
    let meta = fixtures::owner();
    status(
        &ObservedSink {
            meta: &meta,
            valid_sink: Some(sink),
            stall: None,
            pods: &pods,
            uninjected_pods: &[],
            claims: &[],
            now,
        },
        previous,
    )
}

fn first_status(spec: &str, reports: &[Value]) -> SinkStatus {
    observe(spec, reports, &SinkStatus::default())
}

fn report(mut table: Value) -> Value {
    table["name"] = "events".into();
    json!({"generation": 3, "tables": [table]})
}

fn healthy() -> Value {
    report(json!({"schemaValid": true}))
}

fn failing(valid: Option<bool>, reason: &str) -> Value {
    report(json!({"schemaValid": valid, "problem": {"reason": reason, "message": "fix it"}}))
}

/// The status and reason of Ready, SchemaValid, Delivering and Reconciling.
fn summary(status: &SinkStatus) -> String {
    let conditions = status.conditions[..4]
        .iter()
        .map(|condition| format!("{}/{}", condition.status, condition.reason));
    conditions.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_conditions_follow_the_pods_reports() {
    let with = |field: &str, value: Value| {
        let mut report = healthy();
        report[field] = value;
        report
    };
    let full = with("spill", json!({"problem": {"reason": "Full"}}));
    let sidecar = "mode: Sidecar";
    let schema_and_delivery = "True/SchemaMatches True/Delivering";
    let cases = [
        ("", vec![healthy()], format!("True/Accepting {schema_and_delivery} False/Reconciled")),
        (sidecar, vec![], "True/NoPods Unknown/NoPods Unknown/NoPods False/Reconciled".into()),
        ("", vec![], "False/PodsStarting Unknown/NoPods Unknown/NoPods True/PodsStarting".into()),
        (
            sidecar,
            vec![healthy(), failing(Some(false), "Column")],
            "False/Column False/Column False/Column False/Reconciled".into(),
        ),
        (
            "",
            vec![failing(Some(true), "Down")],
            "True/Accepting True/SchemaMatches False/Down False/Reconciled".into(),
        ),
        (
            "",
            vec![failing(None, "Password")],
            "False/Password Unknown/Password False/Password False/Reconciled".into(),
        ),
        (
            "",
            vec![report(json!({}))],
            "False/Validating Unknown/Validating Unknown/Validating False/Reconciled".into(),
        ),
        (
            "",
            vec![report(json!({"schemaValid": true, "replicas": [{"url": "http://ch-1"}]}))],
            "True/Accepting True/SchemaMatches True/ReplicaSkipped False/Reconciled".into(),
        ),
        ("", vec![Value::Null], "Unknown/PodsUnreachable ".repeat(3) + "False/Reconciled"),
        ("", vec![full], format!("False/Full {schema_and_delivery} False/Reconciled")),
        (
            "",
            vec![with("generation", 2.into())],
            format!("False/LoadingSpec {schema_and_delivery} True/LoadingSpec"),
        ),
        (
            "",
            vec![healthy(), healthy()],
            format!("True/Accepting {schema_and_delivery} True/RollingOut"),
        ),
    ];
    for (spec, reports, expected) in cases {
        assert_eq!(summary(&first_status(spec, &reports)), expected);
    }
}

#[test]
fn figures_are_summed_and_the_weakest_guarantee_is_shown() {
    let pod = |level: &str, rows: u64, field: &str| {
        report(json!({
            "guarantee": {"level": level, "reason": level},
            "backlog": {"rows": rows, "ageSeconds": rows},
            "deadLetters": 1,
            "unknownFields": ["both", field],
        }))
    };
    let status = first_status("", &[pod("Deduplicated", 5, "b"), pod("AtLeastOnce", 7, "a")]);
    assert_eq!(status.backlog_rows, Some(12));
    assert_eq!(status.guarantee, Some(GuaranteeLevel::AtLeastOnce));
    let table = &status.tables[0];
    assert_eq!(table.backlog.age_seconds, 7);
    assert_eq!(table.dead_letters, 2);
    assert_eq!(table.unknown_fields, ["a", "b", "both"]);
}

#[test]
fn the_same_facts_give_the_same_status_and_no_event_however_much_later() {
    let written = first_status("", &[healthy()]);
    let read_back = serde_json::from_value(json!(written)).unwrap();
    let later = observe("", &[healthy()], &read_back);
    assert_eq!(later, read_back);
    assert_eq!(written, read_back);
    assert!(transitions(&written, &later).is_empty());
}

#[test]
fn a_growing_backlog_is_only_a_figure_and_a_new_fault_is_one_warning() {
    let before = first_status("", &[healthy()]);
    let grown =
        observe("", &[report(json!({"schemaValid": true, "backlog": {"rows": 9}}))], &before);
    assert!(grown != before && differ_only_in_figures(&grown, &before));

    let broken = observe("", &[failing(Some(false), "Column")], &before);
    assert!(!differ_only_in_figures(&broken, &before));
    let warning = SinkEvent::warning(Reason::Other("Column".into()), "table events: fix it".into());
    assert_eq!(transitions(&before, &broken), [warning]);
}

#[test]
fn a_pod_cannot_put_just_anything_in_a_condition() {
    let problem = json!({"reason": "not a word", "message": "é".repeat(5000)});
    let status = first_status("", &[report(json!({"problem": problem}))]);
    assert_eq!(status.conditions[0].reason, "SidecarProblem");
    assert!(status.conditions[0].message.len() <= 2048);
}

#[test]
fn ready_warns_of_an_ephemeral_spill() {
    let status = first_status("spill: {type: Ephemeral}", &[healthy()]);
    assert!(status.conditions[0].message.contains("lost with their pod"));
}

/// The status of a Sidecar sink with these pods, claims and pods without a sidecar.
fn status_of(pods: &[PodView], claims: &[ClaimView], uninjected_pods: &[Arc<Pod>]) -> SinkStatus {
    let spec = &fixtures::spec("mode: Sidecar");
    let valid_sink = Some(ValidSink { name: "events", spec, settings: &fixtures::settings() });
    let meta = &fixtures::owner();
    let now = Timestamp::now();
    let observed =
        ObservedSink { meta, valid_sink, stall: None, pods, uninjected_pods, claims, now };
    status(&observed, &SinkStatus::default())
}

#[test]
fn a_new_pod_that_fails_is_named_before_the_outdated_one_that_works() {
    let spec = &fixtures::spec("mode: Sidecar");
    let current =
        container::fingerprint(ValidSink { name: "events", spec, settings: &fixtures::settings() });
    let pod = |name: &str, fingerprint: &str, state: Value| -> Pod {
        let metadata = json!({"name": name, "annotations": {names::FINGERPRINT: fingerprint}});
        let status = json!({"initContainerStatuses": [{"name": "chsink", "state": state}]});
        serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
    };
    let refusing = |reason: Reason| SidecarReport {
        config_problem: Some(reason.because("")),
        ..SidecarReport::default()
    };
    let old = pod("old", "earlier", json!({"running": {}}));
    let lacks_secret = refusing(Reason::SecretMissing);
    for (state, report, expected) in [
        (json!({"waiting": {"reason": "CrashLoopBackOff"}}), None, "PodFailing"),
        (json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}}), None, "PodFailing"),
        (json!({"running": {}}), Some(refusing(Reason::InvalidConfig)), "InvalidConfig"),
    ] {
        let new = pod("new", &current, state);
        let pods = [
            PodView { pod: &old, report: Some(&lacks_secret) },
            PodView { pod: &new, report: report.as_ref() },
        ];
        let ready = &status_of(&pods, &[], &[]).conditions[0];
        assert_eq!(ready.reason, expected);
        assert!(ready.message.contains("pod new"), "{}", ready.message);
    }
}

#[test]
fn a_running_pod_without_its_sidecar_makes_the_sink_unready() {
    let pod =
        |phase| Arc::new(serde_json::from_value(json!({"status": {"phase": phase}})).unwrap());
    let status = status_of(&[], &[], &[pod("Running"), pod("Succeeded")]);
    assert_eq!(status.pods.uninjected, 1);
    assert!(summary(&status).starts_with("False/PodsUninjected"), "{}", summary(&status));
}

#[test]
fn what_is_on_claims_without_a_pod_is_counted_as_far_as_it_is_known() {
    use crate::claims::ClaimState::{Draining, Due, InUse, Retained, Terminating};
    let claim = &fixtures::claim("a", Role::Sidecar);
    let view = |state, remains: Value| ClaimView {
        claim,
        state,
        remains: serde_json::from_value(remains).unwrap(),
        problem: None,
    };
    let backlog = || json!({"waitingBatches": 1, "waitingRows": 10, "deadLetters": 1});
    let claims = [
        view(Due, backlog()),
        view(Draining, backlog()),
        view(Retained, json!({"waitingBatches": 0, "deadLetters": 5})),
        view(Due, json!({"waitingBatches": 1, "deadLetters": 0})),
        view(Due, Value::Null),
        view(InUse, Value::Null),
        view(Terminating, backlog()),
    ];
    let status = status_of(&[], &claims, &[]);
    assert_eq!(
        (status.claims.waiting_rows, status.claims.dead_letters, status.claims.uncounted),
        (20, 7, 2)
    );
    assert_eq!((status.backlog_rows, status.dead_letters), (Some(20), Some(7)));
}

#[test]
fn a_window_that_the_fleet_outruns_is_a_warning_and_lowers_the_guarantee() {
    let busy = report(json!({
        "schemaValid": true,
        "guarantee": {"level": "Deduplicated", "reason": ""},
        "windowParts": 1000,
        "insertsPerSecond": {"": 1.0},
    }));
    let few = first_status("mode: Sidecar", &vec![busy.clone(); 3]);
    assert_eq!(few.guarantee, Some(GuaranteeLevel::Deduplicated));
    let many = observe("mode: Sidecar", &vec![busy; 300], &few);
    assert_eq!(many.guarantee, Some(GuaranteeLevel::AtLeastOnce));
    let [event] = &transitions(&few, &many)[..] else { panic!("{}", summary(&many)) };
    assert_eq!(*event, SinkEvent::warning(Reason::WindowTooShort, event.note.clone()));
}

#[test]
fn a_pods_warning_about_a_table_is_a_warning_of_the_sink() {
    let warnings = json!([{"reason": "LogStartedAgain", "message": "fix it"}]);
    let status = first_status("", &[report(json!({"schemaValid": true, "warnings": warnings}))]);
    assert!(summary(&status).starts_with("True/Accepting True/SchemaMatches True/LogStartedAgain"));
    let warning = SinkEvent::warning(Reason::LogStartedAgain, "table events: fix it".to_owned());
    assert!(conditions::transitions(&SinkStatus::default(), &status).contains(&warning));
}

#[test]
fn a_paused_sink_is_ready_and_not_delivering() {
    let status = first_status("paused: true", &[failing(Some(true), "Paused")]);
    assert_eq!(summary(&status), "True/Accepting True/SchemaMatches False/Paused False/Reconciled");
    let lagging = first_status("paused: true", &[json!({"generation": 2})]);
    assert!(lagging.conditions[2].message.contains("may still insert"));
}

#[test]
fn each_added_column_gets_one_event_however_many_pods_report_it_or_none() {
    let pod = |columns: Value| report(json!({"schemaValid": true, "addedColumns": columns}));
    let mut status = SinkStatus::default();
    let mut notes = Vec::new();
    for reports in [
        vec![pod(json!({"a": "Bool"})), pod(json!({"a": "Bool"}))],
        vec![],
        vec![failing(None, "Unreachable")],
        vec![pod(json!({"a": "Bool"})), pod(json!({"a": "Bool", "b": "Date32"}))],
    ] {
        let next = observe("", &reports, &status);
        notes.extend(new_columns(&status, &next).into_iter().map(|event| event.note));
        status = next;
    }
    let expected = [r#""a" Bool"#, r#""b" Date32"#];
    assert_eq!(notes, expected.map(|column| format!("table events has the new column {column}")));
}
