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
