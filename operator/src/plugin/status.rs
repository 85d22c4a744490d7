//! `kubectl chsink status`: each sink, then a line for each of its pods and of its claims without a pod.

use chsink_crds::report::{Remains, SidecarReport, TableReport};
use chsink_crds::terminal;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::{Resource, ResourceExt};

use super::{Kubectl, fleet, in_parallel, note, say};
use crate::claims::{last_known_remains, never_bound};
use crate::names::{self, Role};
use crate::pods;
use crate::snapshot::SinkObjects;

#[derive(clap::Args)]
pub struct Args {
    /// Only the sinks of this name
    sink: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

pub fn run(kubectl: &Kubectl, args: Args) -> anyhow::Result<()> {
    let fleet = fleet::read(kubectl, args.sink.as_deref(), args.all_namespaces)?;
    if fleet.is_empty() {
        note("found no ClickHouseSink; -A looks in every namespace");
    }
    for (index, ((namespace, name), objects)) in fleet.iter().enumerate() {
        if index > 0 {
            say("");
        }
        say(format_args!("{namespace}/{name}: {}", headline(objects)));
        for remark in remarks(objects) {
            say(format_args!("  {remark}"));
        }
        show_pods(kubectl, objects);
        let is_podless = |claim: &&PersistentVolumeClaim| {
            fleet::user_of(claim, objects).is_none_or(|pod| Role::Drain.is_of(pod))
        };
        let claims = objects.claims.iter().map(|claim| &**claim).filter(is_podless);
        let rows = claims.map(|claim| claim_row(claim, objects));
        show_table(["CLAIM WITHOUT A POD", "STATE", "WAITING", "DEAD LETTERS"], rows.collect());
    }
    Ok(())
}

fn show_table<const N: usize>(heading: [&str; N], rows: Vec<[String; N]>) {
    if !rows.is_empty() {
        for line in terminal::table(heading, rows) {
            say(format_args!("  {line}"));
        }
    }
}

fn headline(objects: &SinkObjects) -> String {
    let sink = match objects.sink.as_ref().map(|sink| &sink.0) {
        None => return "deleted; its claims are drained without it, unless it was paused".into(),
        Some(Err(error)) => return format!("the spec cannot be read: {error}"),
        Some(Ok(sink)) => sink,
    };
    let status = sink.status.clone().unwrap_or_default();
    let mut words = vec![format!("{:?}", sink.spec.mode)];
    let shown = status.conditions.iter().filter(|it| matches!(&*it.type_, "Ready" | "Delivering"));
    words.extend(shown.map(|condition| format!("{}={}", condition.type_, condition.status)));
    words.extend(status.guarantee.map(|level| format!("{level:?}")));
    if status.observed_generation != sink.meta().generation {
        words.push("the operator has not seen this spec".into());
    }
    words.join(", ")
}

/// The reason and message of each condition that says more than that all is well.
fn remarks(objects: &SinkObjects) -> Vec<String> {
    let status = objects.sink.as_ref().and_then(|sink| sink.0.as_ref().ok()?.status.as_ref());
    let mut remarks = Vec::new();
    for condition in status.iter().flat_map(|status| &status.conditions) {
        let remark = format!("{}: {}", condition.reason, condition.message);
        let is_well = matches!(
            &*condition.reason,
            "Accepting" | "SchemaMatches" | "Delivering" | "Reconciled"
        );
        if !is_well && !remarks.contains(&remark) {
            remarks.push(remark);
        }
    }
    remarks
}

fn show_pods(kubectl: &Kubectl, objects: &SinkObjects) {
    let live: Vec<_> = objects
        .known_pods()
        .filter(|pod| !Role::Drain.is_of(*pod) && !pods::finished(pod))
        .collect();
    let reports = in_parallel(&live, |pod| fetch_report(kubectl, pod));
    let config_map = objects.config_map.as_deref();
    let current = config_map.and_then(|config| names::annotation(config, names::FINGERPRINT));
    let mut rows = Vec::new();
    for (pod, report) in live.iter().zip(&reports) {
        let report = report.as_ref().and_then(|report| report.as_ref().ok());
        let sum = |count: fn(&TableReport) -> u64| {
            shown(report.map(|report| report.tables.iter().map(count).fold(0, u64::saturating_add)))
        };
        let outdated =
            current.map(|current| if pods::is_current(pod, current) { "no" } else { "yes" });
        rows.push([
            pod.name_any(),
            pod_state(pod, report),
            shown(outdated),
            sum(|table| table.backlog.rows),
            sum(|table| table.dead_letters),
            shown(pods::spill_claim(pod)),
        ]);
    }
    for pod in objects.uninjected_pods.iter().filter(|pod| pods::serving(pod)) {
        rows.push([&*pod.name_any(), "NoSidecar", "-", "-", "-", "-"].map(String::from));
    }
    show_table(["POD", "STATE", "OUTDATED", "WAITING", "DEAD LETTERS", "CLAIM"], rows);
    if let Some(error) = reports.iter().flatten().find_map(|report| report.as_ref().err()) {
        note(format_args!("warning: a pod gave no report: {error:#}"));
    }
}

/// Asks the pod through the API server. `None` if its container has not started.
fn fetch_report(kubectl: &Kubectl, pod: &Pod) -> Option<anyhow::Result<SidecarReport>> {
    let port = pods::admin_address(pod)?.port();
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}:{port}/proxy/status",
        pod.namespace()?,
        pod.name_any()
    );
    let report = kubectl.run(&["get", "--request-timeout=5s", "--raw", &path], "");
    Some(report.and_then(|report| Ok(serde_json::from_str(&report)?)))
}

fn pod_state(pod: &Pod, report: Option<&SidecarReport>) -> String {
    if pod.metadata.deletion_timestamp.is_some() {
        return "Terminating".into();
    }
    let Some(report) = report else {
        let without_failure = if pods::ready(pod) { "NoReport" } else { "Starting" };
        return pods::failure(pod).unwrap_or(without_failure).into();
    };
    let of_tables = report.tables.iter().filter_map(|table| table.problem.as_ref());
    let mut problems = report.config_problem.iter().chain(&report.spill.problem).chain(of_tables);
    problems.next().map_or("Delivering".into(), |problem| problem.reason.to_string())
}

fn claim_row(claim: &PersistentVolumeClaim, objects: &SinkObjects) -> [String; 4] {
    let remains = last_known_remains(claim, objects.known_pods());
    let state = match remains {
        _ if fleet::user_of(claim, objects).is_some() => "Draining",
        _ if claim.metadata.deletion_timestamp.is_some() => "Terminating",
        _ if never_bound(claim) => "Unbound",
        Some(remains) if remains.is_nothing() => "Empty",
        Some(Remains { waiting_batches: 0, .. }) => "Retained",
        _ => "AwaitingDrain",
    };
    let waiting = remains.and_then(Remains::counted_rows);
    [claim.name_any(), state.into(), shown(waiting), shown(remains.map(|it| it.dead_letters))]
}

fn shown(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
