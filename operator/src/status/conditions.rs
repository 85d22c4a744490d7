//! Works out a sink's five conditions, and the Events for their changes.
//!
//! Where several problems hold at once, a condition names the first in its own fixed order.

use chsink_crds::report::{Problem, Reason, TableReport};
use chsink_crds::spec::{Mode, SpillType};
use chsink_crds::status::{Pods, SinkStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;

use super::{ObservedSink, PodView};
use crate::build::ValidSink;
use crate::claims::ClaimState;
use crate::events::SinkEvent;
use crate::{names, pods};

const MAX_MESSAGE_BYTES: usize = 2048;
const MAX_REASON_BYTES: usize = 64;

/// A condition without its type and times.
#[derive(Clone)]
struct ConditionValue {
    /// `None` is Unknown.
    holds: Option<bool>,
    /// The reason and the message, which need not be bad news.
    cause: Problem,
}

fn yes(cause: Problem) -> ConditionValue {
    ConditionValue { holds: Some(true), cause }
}

fn no(cause: Problem) -> ConditionValue {
    ConditionValue { holds: Some(false), cause }
}

fn unknown(cause: Problem) -> ConditionValue {
    ConditionValue { holds: None, cause }
}

/// A condition that is true while it has a cause.
fn true_while(cause: Option<Problem>) -> ConditionValue {
    cause.map_or_else(|| no(Reason::Reconciled.because("")), yes)
}

pub fn conditions(observed: &ObservedSink, pods: Pods, previous: &SinkStatus) -> Vec<Condition> {
    let schema = schema_valid(observed, pods);
    let progress = progress(observed, pods);
    let reconciling = match observed.stall {
        Some(_) => None,
        None => progress.clone().or_else(|| rollout(observed, pods)),
    };
    let values = [
        ("Ready", ready(observed, &schema, progress)),
        ("SchemaValid", schema.clone()),
        ("Delivering", delivering(observed, &schema, previous)),
        ("Reconciling", true_while(reconciling)),
        ("Stalled", true_while(observed.stall.clone())),
    ];
    values.map(|(type_, value)| to_condition(type_, value, observed, &previous.conditions)).into()
}

fn to_condition(
    type_: &str,
    value: ConditionValue,
    observed: &ObservedSink,
    previous: &[Condition],
) -> Condition {
    let status = match value.holds {
        Some(true) => "True",
        Some(false) => "False",
        None => "Unknown",
    };
    let unchanged = previous.iter().find(|before| before.type_ == type_ && before.status == status);
    let last_transition_time = match unchanged {
        Some(before) => before.last_transition_time.clone(),
        // The API keeps whole seconds, and what is read back must equal what was written.
        None => Time(observed.now.round(jiff::Unit::Second).unwrap_or(observed.now)),
    };
    let Problem { reason, mut message } = value.cause;
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    Condition {
        type_: type_.into(),
        status: status.into(),
        reason: safe_word(&reason),
        message,
        observed_generation: observed.meta.generation,
        last_transition_time,
    }
}

/// The reason as one short word. A pod can report any text as a reason, and a condition's reason
/// goes on into Events and a column of `kubectl get`.
fn safe_word(reason: &Reason) -> String {
    let word = reason.to_string();
    let is_safe = (1..=MAX_REASON_BYTES).contains(&word.len())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if is_safe { word } else { Reason::SidecarProblem.to_string() }
}

fn ready(
    observed: &ObservedSink,
    schema: &ConditionValue,
    progress: Option<Problem>,
) -> ConditionValue {
    let schema_blocks = match schema.cause.reason {
        Reason::NoPods | Reason::PodsUnreachable => false,
        // A producer's pod that is starting says nothing about its sink.
        Reason::Validating => standalone_replicas(observed).is_some(),
        _ => schema.holds != Some(true),
    };
    let schema_problem = schema_blocks.then(|| schema.cause.clone());
    let deleting = progress.clone().filter(|progress| progress.reason == Reason::Deleting);
    let problem = deleting
        .or_else(|| observed.stall.clone())
        .or_else(|| pod_problem(observed))
        .or_else(|| config_problem(observed))
        .or_else(|| spill_problem(observed))
        .or_else(|| problem_of_claims(observed, |state| *state == ClaimState::InUse))
        .or_else(|| uninjected_problem(observed))
        // A fault in the schema says more than progress does, and Validating says less.
        .or_else(|| schema_problem.clone().filter(|problem| problem.reason != Reason::Validating))
        .or(progress)
        .or(schema_problem);
    if let Some(problem) = problem {
        return no(problem);
    }

    let spill_type = observed.valid_sink.map(|sink| sink.spec.spill.r#type);
    let caveat = if spill_type == Some(SpillType::Ephemeral) {
        ". The spill is ephemeral: rows that wait are lost with their pod"
    } else {
        ""
    };
    match schema.cause.reason {
        Reason::PodsUnreachable => schema.clone(),
        Reason::NoPods => yes(Reason::NoPods.because(format!("{}{caveat}", schema.cause.message))),
        _ => yes(Reason::Accepting.because(format!("the sink accepts rows{caveat}"))),
    }
}

fn schema_valid(observed: &ObservedSink, pods: Pods) -> ConditionValue {
    let Some(sink) = observed.valid_sink else {
        return unknown(Reason::InvalidSpec.because("the spec is invalid"));
    };
    let is_in_spec = |name: &str| sink.spec.tables.iter().any(|table| table.name == name);
    let listed_tables = || observed.tables().filter(|table| is_in_spec(&table.name));
    if let Some(table) = listed_tables().find(|table| table.schema_valid == Some(false)) {
        let mismatch =
            || Reason::SchemaMismatch.because(format!("table {} does not match", table.name));
        return no(table_problem(table).unwrap_or_else(mismatch));
    }
    // One pod's word is enough, since all pods write to the same tables.
    let is_proven = |name: &str| {
        observed.tables().any(|table| table.name == name && table.schema_valid == Some(true))
    };
    if sink.spec.tables.iter().all(|table| is_proven(&table.name)) {
        return yes(Reason::SchemaMatches.because("every table matches the spec"));
    }
    let problem = listed_tables()
        .filter(|table| !is_proven(&table.name))
        .filter_map(table_problem)
        .find(|problem| problem.reason != Reason::Paused);
    unknown(problem.unwrap_or_else(|| why_schema_is_unchecked(observed, sink, pods)))
}

/// Why a table is unproven although no pod reports a problem with it.
fn why_schema_is_unchecked(observed: &ObservedSink, sink: ValidSink, pods: Pods) -> Problem {
    if pods.total == 0 {
        return Reason::NoPods.because(match sink.spec.mode {
            Mode::Sidecar if pods.uninjected > 0 => "no pod has a sidecar".into(),
            Mode::Standalone => "the sink has no pods".into(),
            Mode::Sidecar => format!("no pod has the label {}={}", names::SINK_LABEL, sink.name),
        });
    }
    let is_unreachable = |view: &PodView| view.report.is_none() && pods::ready(view.pod);
    if observed.pods.iter().all(is_unreachable) {
        let port = sink.spec.ingest.admin_port;
        return Reason::PodsUnreachable.because(format!(
            "the operator cannot reach port {port} of the sink's pods; allow it in their \
             NetworkPolicy"
        ));
    }
    Reason::Validating.because("no pod has checked every table yet")
}

fn delivering(
    observed: &ObservedSink,
    schema: &ConditionValue,
    previous: &SinkStatus,
) -> ConditionValue {
    if observed.valid_sink.is_some_and(|sink| sink.spec.paused) {
        let lagging =
            observed.reports().find(|(_, report)| report.generation != observed.meta.generation);
        return no(Reason::Paused.because(match lagging {
            Some((pod, _)) => {
                format!("pod {} has not loaded this spec, and may still insert", pod.name_any())
            }
            None => "rows are accepted, and wait until spec.paused is false".into(),
        }));
    }
    let problem = observed
        .tables()
        .find_map(table_problem)
        .or_else(|| config_problem(observed).filter(|_| schema.holds.is_none()))
        .or_else(|| problem_of_claims(observed, ClaimState::needs_draining));
    if let Some(problem) = problem {
        return no(problem);
    }
    if schema.holds != Some(true) {
        return schema.clone();
    }
    let mut tables = observed.valid_sink.iter().flat_map(|sink| &sink.spec.tables);
    let rate_warning = tables.find_map(|table| {
        Some(about(format!("table {}", table.name), &observed.rate_warning(&table.name, previous)?))
    });
    let pods_warning = observed
        .tables()
        .find_map(|table| Some(about(format!("table {}", table.name), table.warnings.first()?)));
    if let Some(warning) = pods_warning.or(rate_warning) {
        return yes(warning);
    }
    yes(match observed.tables().find_map(skipped_replica) {
        Some(why) => {
            Reason::ReplicaSkipped.because(format!("other replicas take the rows of {why}"))
        }
        None => Reason::Delivering.because("ClickHouse stores what the sink accepts"),
    })
}

/// The work under way that keeps the sink from being ready, if there is any.
fn progress(observed: &ObservedSink, pods: Pods) -> Option<Problem> {
    if observed.meta.deletion_timestamp.is_some() {
        let waiting = observed.claims.iter().filter(|claim| claim.holds_up_deletion());
        let in_use = waiting.clone().filter(|claim| claim.state == ClaimState::InUse).count();
        return Some(Reason::Deleting.because(format!(
            "waiting for {} claims to be drained, {in_use} of them still used by a pod",
            waiting.count()
        )));
    }
    if let Some(replicas) = standalone_replicas(observed)
        && pods.ready < replicas
    {
        let set = names::child(observed.meta.name.as_deref().unwrap_or_default());
        return Some(Reason::PodsStarting.because(format!(
            "{} of {replicas} pods are ready; if this lasts, see kubectl describe statefulset {set} \
             and its pods",
            pods.ready
        )));
    }
    let (pod, _) = observed.reports().find(|(_, report)| {
        report.generation != observed.meta.generation && report.config_problem.is_none()
    })?;
    let message = format!("pod {} has yet to load the new spec", pod.name_any());
    Some(Reason::LoadingSpec.because(message))
}

/// Only a Standalone sink rolls out, because the operator does not replace producers' pods.
fn rollout(observed: &ObservedSink, pods: Pods) -> Option<Problem> {
    let surplus = pods.total.saturating_sub(standalone_replicas(observed)?);
    let left = pods.outdated.max(surplus);
    if left == 0 {
        return None;
    }
    Some(Reason::RollingOut.because(format!("{left} pods have yet to be replaced or removed")))
}

/// `None` unless the sink is valid and Standalone.
fn standalone_replicas(observed: &ObservedSink) -> Option<u32> {
    let spec = observed.valid_sink?.spec;
    (spec.mode == Mode::Standalone).then_some(spec.replicas)
}

/// The problem, with `subject` at the start of its message.
fn about(subject: String, Problem { reason, message }: &Problem) -> Problem {
    reason.clone().because(format!("{subject}: {message}"))
}

fn table_problem(table: &TableReport) -> Option<Problem> {
    Some(about(format!("table {}", table.name), table.problem.as_ref()?))
}

/// Why one of the table's ClickHouse replicas is passed over, if one is.
fn skipped_replica(table: &TableReport) -> Option<String> {
    Some(format!("table {}: {}", table.name, table.replicas.first()?.problem.message))
}

/// A current pod's problem comes first, since replacing an outdated pod would only lead to it.
fn config_problem(observed: &ObservedSink) -> Option<Problem> {
    let is_outdated = observed.outdated_test();
    let problems =
        observed.reports().filter_map(|(pod, report)| Some((pod, report.config_problem.as_ref()?)));
    let (pod, problem) = problems.min_by_key(|(pod, _)| is_outdated(pod))?;
    let mut problem = about(format!("pod {}", pod.name_any()), problem);
    if is_outdated(pod) && problem.reason == Reason::SecretMissing {
        problem.message += ". The pod is outdated, and only a new pod mounts a newly named Secret";
    }
    Some(problem)
}

fn uninjected_problem(observed: &ObservedSink) -> Option<Problem> {
    let name = observed.uninjected().next()?.name_any();
    Some(Reason::PodsUninjected.because(format!(
        "pod {name} has the sink's label but no sidecar, since it was made or labelled without the \
         webhook; replace the pods that kubectl get pods -l '{}' lists",
        names::UNINJECTED_SELECTOR
    )))
}

fn spill_problem(observed: &ObservedSink) -> Option<Problem> {
    observed.reports().find_map(|(pod, report)| {
        Some(about(format!("pod {}", pod.name_any()), report.spill.problem.as_ref()?))
    })
}

/// The first problem among the claims whose state `is_relevant`.
fn problem_of_claims(
    observed: &ObservedSink,
    is_relevant: fn(&ClaimState) -> bool,
) -> Option<Problem> {
    let mut claims = observed.claims.iter().filter(|claim| is_relevant(&claim.state));
    claims.find_map(|claim| claim.problem.clone())
}

fn pod_problem(observed: &ObservedSink) -> Option<Problem> {
    observed.pods.iter().find_map(|view| {
        let why = pods::failure(view.pod)?;
        let name = view.pod.name_any();
        Some(Reason::PodFailing.because(format!(
            "the chsink container of pod {name} is in {why}; see kubectl describe pod {name}"
        )))
    })
}

pub fn is_ready(status: &SinkStatus) -> bool {
    let mut conditions = status.conditions.iter();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// The Events for a change of status: one for each reason that is new to a condition.
pub fn transitions(before: &SinkStatus, after: &SinkStatus) -> Vec<SinkEvent> {
    let mut events: Vec<SinkEvent> = Vec::new();
    for condition in &after.conditions {
        // Stalled and Reconciling need no Events: a stall, and any progress that matters, is also
        // the reason of Ready.
        let is_notable = match condition.type_.as_str() {
            "Ready" => true,
            "SchemaValid" | "Delivering" => condition.status != "Unknown",
            _ => false,
        };
        let reason = reason_of(condition);
        let is_same = |old: &Condition| old.type_ == condition.type_ && reason_of(old) == reason;
        let is_new = !before.conditions.iter().any(is_same);
        let has_event = events.iter().any(|event| event.reason == reason);
        if !is_notable || !is_new || has_event {
            continue;
        }
        let note = condition.message.clone();
        let is_warning = matches!(
            reason,
            Reason::TooManyInserts
                | Reason::WindowTooShort
                | Reason::LogStartedAgain
                | Reason::SeveralSources
        );
        if (condition.status == "True" && !is_warning) || is_expected(&reason) {
            events.push(SinkEvent::normal(reason, note));
        } else {
            events.push(SinkEvent::warning(reason, note));
        }
    }
    events
}

fn reason_of(condition: &Condition) -> Reason {
    Reason::from(condition.reason.as_str())
}

pub fn reason_of_delivering(status: &SinkStatus) -> Option<Reason> {
    status.conditions.iter().find(|condition| condition.type_ == "Delivering").map(reason_of)
}

/// Whether the reason passes by itself, or was asked for.
fn is_expected(reason: &Reason) -> bool {
    matches!(
        reason,
        Reason::Deleting
            | Reason::PodsStarting
            | Reason::LoadingSpec
            | Reason::Validating
            | Reason::Paused
    )
}
