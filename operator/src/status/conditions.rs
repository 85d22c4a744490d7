//! The five conditions. Each is the first of a list of findings that holds.

use chsink_crds::report::{Problem, TableReport};
use chsink_crds::spec::{Mode, SpillType};
use chsink_crds::status::{Pods, SinkStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;

use super::Observed;
use crate::claims::State;
use crate::{names, pods};

const MAX_MESSAGE_BYTES: usize = 2048;
/// Reasons that pass by themselves, and deserve no warning.
const PROGRESS: [&str; 4] = ["Deleting", "PodsStarting", "LoadingSpec", "Validating"];

/// A condition's status, where `None` is Unknown, with its reason and message.
#[derive(Clone)]
struct Finding(Option<bool>, Problem);

fn problem(reason: &str, message: impl Into<String>) -> Problem {
    Problem { reason: reason.into(), message: message.into() }
}

fn yes(reason: &str, message: impl Into<String>) -> Finding {
    Finding(Some(true), problem(reason, message))
}

fn no(problem: Problem) -> Finding {
    Finding(Some(false), problem)
}

pub fn conditions(observed: &Observed, pods: Pods, previous: &[Condition]) -> Vec<Condition> {
    let schema = schema_valid(observed, pods);
    let progress = progress(observed, pods);
    let stalled = observed.stall.clone();
    let flag = |problem: Option<Problem>| match problem {
        Some(problem) => Finding(Some(true), problem),
        None => no(self::problem("Reconciled", "")),
    };
    let findings = [
        ("Ready", ready(observed, &schema, progress.as_ref())),
        ("SchemaValid", schema.clone()),
        ("Delivering", delivering(observed, &schema)),
        (
            "Reconciling",
            flag(progress.or_else(|| rollout(observed, pods)).filter(|_| stalled.is_none())),
        ),
        ("Stalled", flag(stalled)),
    ];
    let condition = |(type_, Finding(holds, Problem { reason, mut message })): (&str, Finding)| {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let same = previous.iter().find(|it| it.type_ == type_ && it.status == status);
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let reason = reason.to_string();
        // A reason comes from a pod, and becomes an Event's and a column's.
        let word =
            (1..=64).contains(&reason.len()) && reason.bytes().all(|b| b.is_ascii_alphanumeric());
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: if word { reason } else { "SidecarProblem".into() },
            message,
            observed_generation: observed.meta.generation,
            last_transition_time: same.map_or_else(
                // The API keeps whole seconds, and what is read back must equal what was written.
                || Time(observed.now.round(jiff::Unit::Second).unwrap_or(observed.now)),
                |same| same.last_transition_time.clone(),
            ),
        }
    };
    findings.map(condition).into()
}

fn ready(observed: &Observed, schema: &Finding, progress: Option<&Problem>) -> Finding {
    let standalone = replicas(observed).is_some();
    let Finding(valid, cause) = schema;
    let deleting = || progress.filter(|it| it.reason == "Deleting".into()).cloned();
    // A producer's pod that is starting says nothing about its sink.
    let unproven = match cause.reason.to_string().as_str() {
        "NoPods" | "PodsUnreachable" => false,
        "Validating" => standalone,
        _ => *valid != Some(true),
    };
    let fault = deleting()
        .or_else(|| observed.stall.clone())
        .or_else(|| config_problem(observed))
        .or_else(|| spill_problem(observed))
        .or_else(|| claim_problem(observed, |state| *state == State::InUse))
        .or_else(|| pod_problem(observed))
        .or_else(|| (unproven && cause.reason != "Validating".into()).then(|| cause.clone()))
        .or_else(|| progress.cloned())
        .or_else(|| unproven.then(|| cause.clone()));
    let ephemeral = observed.live.is_some_and(|it| it.spec.spill.r#type == SpillType::Ephemeral);
    let caveat = if ephemeral {
        ". The spill is ephemeral: rows that wait are lost with their pod"
    } else {
        ""
    };
    match (fault, cause.reason.to_string().as_str()) {
        (Some(fault), _) => no(fault),
        (None, "PodsUnreachable") => schema.clone(),
        (None, "NoPods") => yes("NoPods", format!("{}{caveat}", cause.message)),
        (None, _) => yes("Accepting", format!("the sink accepts rows{caveat}")),
    }
}

fn schema_valid(observed: &Observed, pods: Pods) -> Finding {
    let unknown = |problem| Finding(None, problem);
    let Some(sink) = observed.live else {
        return unknown(problem("InvalidSpec", "the spec is invalid"));
    };
    let listed = |table: &&TableReport| sink.spec.tables.iter().any(|it| it.name == table.name);
    if let Some(table) = observed.tables().filter(listed).find(|it| it.schema_valid == Some(false))
    {
        let mismatch = || problem("SchemaMismatch", format!("table {} does not match", table.name));
        return no(table_problem(table).unwrap_or_else(mismatch));
    }
    let valid = |name: &String| {
        observed.tables().any(|table| table.name == *name && table.schema_valid == Some(true))
    };
    if sink.spec.tables.iter().all(|table| valid(&table.name)) {
        return yes("SchemaMatches", "every table matches the spec");
    }
    let unproven = observed.tables().filter(listed).filter(|table| !valid(&table.name));
    if let Some(cause) = unproven.filter_map(table_problem).next() {
        return unknown(cause);
    }
    let answering = |view: &super::PodView| view.report.is_some() || !pods::ready(view.pod);
    unknown(if pods.total == 0 {
        match sink.spec.mode {
            Mode::Standalone => problem("NoPods", "the sink has no pods"),
            Mode::Sidecar => problem(
                "NoPods",
                format!("no pod has the label {}={}", names::SINK_LABEL, sink.name),
            ),
        }
    } else if observed.pods.iter().any(answering) {
        problem("Validating", "no pod has checked every table yet")
    } else {
        let port = sink.spec.ingest.admin_port;
        let message = format!(
            "the operator cannot reach port {port} of the sink's pods; allow it in their NetworkPolicy"
        );
        problem("PodsUnreachable", message)
    })
}

fn delivering(observed: &Observed, Finding(valid, cause): &Finding) -> Finding {
    let fault = observed
        .tables()
        .find_map(table_problem)
        .or_else(|| config_problem(observed).filter(|_| valid.is_none()))
        .or_else(|| claim_problem(observed, State::draining));
    match (fault, valid) {
        (Some(fault), _) => no(fault),
        (None, Some(true)) => match observed.tables().find_map(replica_problem) {
            Some(why) => yes("ReplicaSkipped", format!("other replicas take the rows of {why}")),
            None => yes("Delivering", "ClickHouse stores what the sink accepts"),
        },
        (None, _) => Finding(*valid, cause.clone()),
    }
}

/// Work in hand that keeps the sink from being ready.
fn progress(observed: &Observed, pods: Pods) -> Option<Problem> {
    if observed.meta.deletion_timestamp.is_some() {
        let waiting = observed.claims.iter().filter(|it| it.holds_up_deletion());
        let used = waiting.clone().filter(|it| it.state == State::InUse).count();
        let message = format!(
            "waiting for {} claims to be drained, {used} of them still used by a pod",
            waiting.count()
        );
        return Some(problem("Deleting", message));
    }
    if let Some(replicas) = replicas(observed).filter(|replicas| pods.ready < *replicas) {
        let set = names::child(observed.meta.name.as_deref().unwrap_or_default());
        let message = format!(
            "{} of {replicas} pods are ready; if this lasts, see kubectl describe statefulset {set} \
             and its pods",
            pods.ready
        );
        return Some(problem("PodsStarting", message));
    }
    let (pod, _) = observed.reports().find(|(_, report)| {
        report.generation != observed.meta.generation && report.config_problem.is_none()
    })?;
    Some(problem("LoadingSpec", format!("pod {} has yet to load the new spec", pod.name_any())))
}

/// Producers' pods are theirs to replace, so only a Standalone sink rolls out.
fn rollout(observed: &Observed, pods: Pods) -> Option<Problem> {
    let replicas = replicas(observed)?;
    let left = pods.outdated.max(pods.total.saturating_sub(replicas));
    (left > 0)
        .then(|| problem("RollingOut", format!("{left} pods have yet to be replaced or removed")))
}

fn replicas(observed: &Observed) -> Option<u32> {
    observed.live.filter(|sink| sink.spec.mode == Mode::Standalone).map(|sink| sink.spec.replicas)
}

fn about(subject: String, Problem { reason, message }: &Problem) -> Problem {
    reason.clone().because(format!("{subject}: {message}"))
}

fn table_problem(table: &TableReport) -> Option<Problem> {
    Some(about(format!("table {}", table.name), table.problem.as_ref()?))
}

fn replica_problem(table: &TableReport) -> Option<String> {
    Some(format!("table {}: {}", table.name, table.replicas.first()?.problem.message))
}

fn config_problem(observed: &Observed) -> Option<Problem> {
    observed.reports().find_map(|(pod, report)| {
        let mut problem = about(format!("pod {}", pod.name_any()), report.config_problem.as_ref()?);
        if observed.outdated()(pod) {
            problem.message +=
                ". The pod is outdated, and only a new pod mounts a newly named Secret";
        }
        Some(problem)
    })
}

fn spill_problem(observed: &Observed) -> Option<Problem> {
    observed.reports().find_map(|(pod, report)| {
        Some(about(format!("pod {}", pod.name_any()), report.spill.problem.as_ref()?))
    })
}

fn claim_problem(observed: &Observed, state: fn(&State) -> bool) -> Option<Problem> {
    observed.claims.iter().filter(|it| state(&it.state)).find_map(|it| it.trouble.clone())
}

fn pod_problem(observed: &Observed) -> Option<Problem> {
    observed.pods.iter().find_map(|view| {
        let (name, why) = (view.pod.name_any(), pods::failure(view.pod)?);
        let message = format!(
            "the chsink container of pod {name} is in {why}; see kubectl describe pod {name}"
        );
        Some(problem("PodFailing", message))
    })
}

pub fn is_ready(status: &SinkStatus) -> bool {
    status.conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True")
}

/// The conditions that deserve an Event, one for each new reason, and whether it is a warning.
pub fn transitions<'a>(before: &SinkStatus, after: &'a SinkStatus) -> Vec<(bool, &'a Condition)> {
    let mut events: Vec<(bool, &Condition)> = Vec::new();
    for now in &after.conditions {
        let same = |it: &Condition| it.type_ == now.type_ && it.reason == now.reason;
        let told = events.iter().any(|(_, told)| told.reason == now.reason);
        // A stall, and progress that matters, are also Ready's reason.
        let notable = match now.type_.as_str() {
            "Ready" => true,
            "SchemaValid" | "Delivering" => now.status != "Unknown",
            _ => false,
        };
        if notable && !told && !before.conditions.iter().any(same) {
            events.push((now.status != "True" && !PROGRESS.contains(&&*now.reason), now));
        }
    }
    events
}
