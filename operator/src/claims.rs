//! Sorts a claim into a named state. This is the only place that decides that one may be deleted.
//!
//! A claim is empty if it never had a volume, or if the termination message of its last user says
//! so. Silence, an unreadable message and the record of an earlier drain prove nothing.

use chsink_crds::report::Remains;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::names::{self, Role};
use crate::pods;

/// The least time from the end of one drain to the next, unless the spec changes.
const PAUSE: SignedDuration = SignedDuration::from_mins(5);
/// How far a pod's status may lag behind its Job's.
const LAG: SignedDuration = SignedDuration::from_secs(30);

/// How a drain ended; the value of [`names::LAST_DRAIN`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastDrain {
    pub started: Timestamp,
    /// A hash of the spec that it ran with.
    pub spec: String,
    /// Absent if it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remains: Option<Remains>,
}

impl LastDrain {
    pub fn of(claim: &PersistentVolumeClaim) -> Option<Self> {
        serde_json::from_str(names::annotation(claim, names::LAST_DRAIN)?).ok()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// A pod has it, or is about to.
    InUse,
    /// It may hold rows, and nothing is draining it.
    Due,
    /// A drain has it, or is still letting go of it.
    Draining,
    /// Its Job is not the one that would be made now, and is to be replaced.
    Superseded,
    /// Its Job delivered everything, and it is to be kept.
    Drained(LastDrain),
    /// Its Job gave up, and stays for its logs until `retry`.
    Failed { drain: LastDrain, retry: bool },
    /// It holds only dead letters.
    Retained,
    /// It is drained, and its StatefulSet may want it again.
    Idle,
    /// It is proven empty, and nothing will want it again.
    Empty,
    /// It is deleted, and waits for the last pod that names it to go.
    Terminating,
}

impl State {
    /// Whether it may hold rows that no serving pod will deliver.
    pub fn draining(&self) -> bool {
        matches!(self, Self::Due | Self::Draining | Self::Superseded | Self::Failed { .. })
    }
}

/// What is known of a claim, apart from the pods.
pub struct Facts<'a> {
    pub claim: &'a PersistentVolumeClaim,
    pub job: Option<&'a Job>,
    /// The fingerprint of the Job that would be made now.
    pub job_fingerprint: &'a str,
    /// A hash of the spec that it would run with.
    pub spec_hash: &'a str,
    /// The storage class that the live sink names.
    pub class: Option<&'a str>,
    /// The replicas of its StatefulSet, while that exists or is about to.
    pub replicas: Option<u32>,
    pub now: Timestamp,
}

pub fn never_bound(claim: &PersistentVolumeClaim) -> bool {
    claim.spec.as_ref().is_some_and(|spec| spec.volume_name.as_deref().unwrap_or("").is_empty())
}

pub fn class(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec.as_ref()?.storage_class_name.as_deref()
}

pub fn classify<'a>(facts: &Facts, pods: impl IntoIterator<Item = &'a Pod>) -> State {
    let claim = facts.claim;
    if claim.metadata.deletion_timestamp.is_some() {
        return State::Terminating;
    }
    let name = claim.name_any();
    let users: Vec<_> = pods.into_iter().filter(|pod| pods::mounts(pod, &name)).collect();
    let ordinal = name.rsplit('-').next().and_then(|ordinal| ordinal.parse::<u32>().ok());
    let wanted = facts.replicas.zip(ordinal).is_some_and(|(replicas, ordinal)| ordinal < replicas);

    // A claim's class cannot be edited, so correcting the spec replaces the claim.
    if never_bound(claim) && facts.class.is_some_and(|wanted| class(claim) != Some(wanted)) {
        return State::Empty;
    }
    if wanted || users.iter().any(|pod| !Role::Drain.is_of(*pod) && !pods::finished(pod)) {
        return State::InUse;
    }
    if never_bound(claim) {
        return if facts.replicas.is_some() { State::Idle } else { State::Empty };
    }
    match facts.job {
        Some(job) => with_job(facts, job, &users),
        None if users.iter().any(|pod| !pods::finished(pod)) => State::Draining,
        None => without_job(facts, &users),
    }
}

fn with_job(facts: &Facts, job: &Job, users: &[&Pod]) -> State {
    if names::annotation(job, names::FINGERPRINT) != Some(facts.job_fingerprint) {
        return State::Superseded;
    }
    let started = job.creation_timestamp().map_or(facts.now, |time| time.0);
    let drain = |remains| LastDrain { started, spec: facts.spec_hash.into(), remains };
    let ours =
        |pod: &Pod| pod.owner_references().iter().any(|o| Some(&o.uid) == job.uid().as_ref());

    // On a tie, the pod that is not the Job's counts as the later.
    let last = users.iter().max_by_key(|pod| (pod.creation_timestamp(), !ours(pod)));
    let last = last.filter(|pod| ours(pod) && users.iter().all(|pod| pods::finished(pod)));
    if let Some(remains) =
        last.and_then(|pod| pods::remains(pod)).filter(|r| r.waiting_batches == 0)
    {
        let deletable = remains.dead_letters == 0 && facts.replicas.is_none();
        return if deletable { State::Empty } else { State::Drained(drain(Some(remains))) };
    }

    let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let ended = conditions
        .filter(|it| it.status == "True" && matches!(&*it.type_, "Complete" | "Failed"))
        .find_map(|it| it.last_transition_time.as_ref());
    match ended.map(|time| facts.now.duration_since(time.0)) {
        Some(ago) if ago >= LAG => State::Failed { drain: drain(None), retry: ago >= PAUSE },
        _ => State::Draining,
    }
}

fn without_job(facts: &Facts, users: &[&Pod]) -> State {
    let empty = |remains: Remains| remains.waiting_batches == 0 && remains.dead_letters == 0;
    match LastDrain::of(facts.claim) {
        Some(LastDrain { remains: Some(remains), .. }) if empty(remains) => {
            if facts.replicas.is_some() { State::Idle } else { State::Due }
        }
        Some(LastDrain { remains: Some(remains), spec, started }) if spec == facts.spec_hash => {
            let expired = remains.dead_letters_expire.is_none_or(|expiry| expiry <= facts.now);
            let paused = facts.now.duration_since(started) < PAUSE;
            if expired && !paused { State::Due } else { State::Retained }
        }
        Some(_) => State::Due,
        // A replica's claim has had other pods, so only a per-pod claim has a certain last user.
        None => match users {
            [only] if Role::Sidecar.is_of(*only) && pods::remains(only).is_some_and(empty) => {
                if facts.replicas.is_some() {
                    State::Due
                } else {
                    State::Empty
                }
            }
            _ => State::Due,
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures;

    const NAME: &str = "chsink-spill-events-chsink-1";
    const EMPTY: &str = r#"{"waitingBatches":0,"deadLetters":0}"#;
    const BACKLOG: &str = r#"{"waitingBatches":2,"deadLetters":0}"#;
    const LETTERS: &str =
        r#"{"waitingBatches":0,"deadLetters":3,"deadLettersExpire":"2030-01-02T00:00:00Z"}"#;

    fn at(time: &str) -> Timestamp {
        format!("2030-01-{time}:00Z").parse().unwrap()
    }

    struct Case {
        claim: PersistentVolumeClaim,
        job: Option<Job>,
        pods: Vec<Pod>,
        class: Option<&'static str>,
        replicas: Option<u32>,
        now: Timestamp,
    }

    fn case() -> Case {
        let claim = fixtures::claim(NAME, Role::Sidecar);
        Case { claim, job: None, pods: vec![], class: None, replicas: None, now: at("01T01:00") }
    }

    impl Case {
        fn pod(mut self, role: Role, phase: &str, status: Value) -> Self {
            let mut status = status;
            status["name"] = "chsink".into();
            let owner = if role == Role::Drain { "job" } else { "other" };
            let pod = json!({
                "metadata": {
                    "labels": role.labels("events"),
                    "creationTimestamp": at(&format!("01T00:0{}", self.pods.len())),
                    "ownerReferences": [{"uid": owner}],
                },
                "spec": {"volumes": [crate::build::container::claim_volume(NAME)]},
                "status": {"phase": phase, "containerStatuses": [status]},
            });
            self.pods.push(serde_json::from_value(pod).unwrap());
            self
        }

        fn exited(self, role: Role, message: &str) -> Self {
            self.pod(role, "Succeeded", json!({"state": {"terminated": {"message": message}}}))
        }

        fn job(mut self, uid: &str, fingerprint: &str, failed: Option<&str>) -> Self {
            let failed = failed.map(|t| {
                [json!({"type": "Failed", "status": "True", "lastTransitionTime": at(t)})]
            });
            let job = json!({
                "metadata": {
                    "uid": uid,
                    "creationTimestamp": at("01T00:00"),
                    "annotations": {names::FINGERPRINT: fingerprint},
                },
                "status": {"conditions": failed},
            });
            self.job = serde_json::from_value(job).unwrap();
            self
        }

        fn drained(self, message: &str) -> Self {
            self.job("job", "current", None).exited(Role::Drain, message)
        }

        fn recorded(mut self, message: &str, spec: &str) -> Self {
            let drain = LastDrain { spec: spec.into(), ..drain(Some(message)) };
            self.claim.annotations_mut().insert(names::LAST_DRAIN.into(), json!(drain).to_string());
            self
        }

        fn unbound(mut self) -> Self {
            self.claim.spec.as_mut().unwrap().volume_name = None;
            self
        }

        fn replicas(self, replicas: u32) -> Self {
            Self { replicas: Some(replicas), ..self }
        }

        fn state(self) -> State {
            let facts = Facts {
                claim: &self.claim,
                job: self.job.as_ref(),
                job_fingerprint: "current",
                spec_hash: "current",
                class: self.class,
                replicas: self.replicas,
                now: self.now,
            };
            classify(&facts, &self.pods)
        }
    }

    fn drain(message: Option<&str>) -> LastDrain {
        let remains = message.map(|message| serde_json::from_str(message).unwrap());
        LastDrain { started: at("01T00:00"), spec: "current".into(), remains }
    }

    #[test]
    fn a_claim_is_empty_when_its_last_user_says_so() {
        assert_eq!(case().exited(Role::Sidecar, EMPTY).state(), State::Empty);
        assert_eq!(case().drained(EMPTY).state(), State::Empty);
        assert_eq!(case().exited(Role::Sidecar, BACKLOG).drained(EMPTY).state(), State::Empty);
    }

    #[test]
    fn silence_a_backlog_and_an_unreadable_message_prove_nothing() {
        assert_eq!(case().state(), State::Due);
        for message in ["", "{}", "killed", r#"{"waitingBatches":0}"#, BACKLOG] {
            assert_eq!(case().exited(Role::Sidecar, message).state(), State::Due, "{message}");
            assert_eq!(case().drained(message).state(), State::Draining, "{message}");
        }
    }

    #[test]
    fn the_message_of_a_process_that_was_or_may_be_restarted_proves_nothing() {
        let exit = json!({"terminated": {"message": EMPTY}});
        let replaced = case().pod(Role::Sidecar, "Failed", json!({"lastState": exit}));
        assert_eq!(replaced.state(), State::Due);
        let restarting = case().pod(Role::Sidecar, "Running", json!({"state": exit}));
        assert_eq!(restarting.state(), State::InUse);
    }

    #[test]
    fn the_message_of_an_earlier_user_proves_nothing() {
        assert_eq!(case().drained(EMPTY).exited(Role::Sidecar, BACKLOG).state(), State::Draining);
        assert_eq!(
            case().exited(Role::Sidecar, EMPTY).exited(Role::Sidecar, "").state(),
            State::Due
        );
        assert_eq!(case().exited(Role::Standalone, EMPTY).state(), State::Due);
        assert_eq!(case().exited(Role::Drain, EMPTY).state(), State::Due);
        assert_eq!(case().drained(EMPTY).job("later", "current", None).state(), State::Draining);
        assert_eq!(case().drained(EMPTY).job("job", "earlier", None).state(), State::Superseded);
        assert_eq!(case().recorded(EMPTY, "current").state(), State::Due);
    }

    #[test]
    fn any_running_pod_that_mounts_a_claim_keeps_it() {
        let mut case = case().drained(EMPTY).pod(Role::Sidecar, "Running", json!({}));
        case.pods[1].metadata.labels = None;
        assert_eq!(case.state(), State::InUse);
    }

    #[test]
    fn a_replicas_claim_is_drained_but_kept_while_its_set_exists() {
        assert_eq!(case().replicas(2).drained(EMPTY).state(), State::InUse);
        assert_eq!(case().replicas(1).state(), State::Due);
        assert_eq!(case().replicas(1).drained(EMPTY).state(), State::Drained(drain(Some(EMPTY))));
        assert_eq!(case().replicas(1).recorded(EMPTY, "earlier").state(), State::Idle);
    }

    #[test]
    fn dead_letters_keep_a_claim_until_they_expire_or_the_spec_changes() {
        assert_eq!(case().exited(Role::Sidecar, LETTERS).state(), State::Due);
        assert_eq!(case().drained(LETTERS).state(), State::Drained(drain(Some(LETTERS))));
        assert_eq!(case().recorded(LETTERS, "current").state(), State::Retained);
        assert_eq!(case().recorded(LETTERS, "earlier").state(), State::Due);
        let later = Case { now: at("02T00:00"), ..case() };
        assert_eq!(later.recorded(LETTERS, "current").state(), State::Due);
    }

    #[test]
    fn a_failed_drain_is_tried_again_after_a_pause() {
        let failed = |time| case().job("job", "current", Some(time)).state();
        assert_eq!(failed("01T00:58"), State::Failed { drain: drain(None), retry: false });
        assert_eq!(failed("01T00:55"), State::Failed { drain: drain(None), retry: true });
    }

    #[test]
    fn a_claim_that_never_had_a_volume_goes_with_its_pod_or_its_class() {
        let waiting = || case().pod(Role::Sidecar, "Pending", json!({}));
        assert_eq!(case().unbound().state(), State::Empty);
        assert_eq!(waiting().unbound().state(), State::InUse);
        assert_eq!(Case { class: Some("fast"), ..waiting().unbound() }.state(), State::Empty);
        assert_eq!(Case { class: Some("fast"), ..waiting() }.state(), State::InUse);
    }
}
