//! What status and Events say about claims.

use chsink_crds::report::Problem;
use chsink_crds::status::Claims;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Resource, ResourceExt};

use super::{MAX_NAMES, count};
use crate::claims::{State, class, never_bound};
use crate::names;

/// Binding a volume, or starting a pod and draining one, usually takes less.
const PATIENCE: SignedDuration = SignedDuration::from_secs(45);

pub struct ClaimView<'a> {
    pub claim: &'a PersistentVolumeClaim,
    pub state: State,
    pub trouble: Option<Problem>,
}

impl ClaimView<'_> {
    /// Dead letters do not: they may be kept for weeks.
    pub fn holds_up_deletion(&self) -> bool {
        !matches!(self.state, State::Retained | State::Terminating)
    }
}

pub fn claims(claims: &[ClaimView]) -> Claims {
    let retained = || claims.iter().filter(|it| it.state == State::Retained);
    Claims {
        draining: count(claims.iter().filter(|it| it.state.draining())),
        retained: count(retained()),
        retained_names: retained().take(MAX_NAMES).map(|it| it.claim.name_any()).collect(),
    }
}

/// What keeps a claim from being used or drained. `secrets` are those that its drain needs, and
/// are absent if it has no spec to be drained with.
pub fn claim_trouble(
    claim: &PersistentVolumeClaim,
    state: &State,
    job: Option<&Job>,
    secrets: Option<&[String]>,
    now: Timestamp,
) -> Option<Problem> {
    let name = claim.name_any();
    let (reason, message) = match (state, job, secrets) {
        (State::InUse, ..) if never_bound(claim) && overdue(claim, now) => {
            let fix = match class(claim) {
                Some(class) => {
                    format!("check that storage class {class:?} exists and can provide one")
                }
                None => "the cluster has no default storage class".into(),
            };
            let message = format!(
                "claim {name} has no volume: {fix}. Set spill.storageClassName to a class that can; \
                 kubectl describe pvc {name} has the cause"
            );
            ("ClaimUnbound", message)
        }
        (State::Due, _, None) => {
            let message = format!(
                "claim {name} has no valid spec in its annotation {}; a valid sink will drain it",
                names::SPEC
            );
            ("DrainBlocked", message)
        }
        (State::Draining, Some(job), Some(secrets)) if overdue(job, now) => {
            let secrets: String = secrets.iter().map(|it| format!(" and Secret {it}")).collect();
            let message = format!(
                "claim {name} is not drained yet. Its Job needs ClickHouse{secrets}; \
                 kubectl logs job/{} says what it waits for",
                job.name_any()
            );
            ("DrainWaiting", message)
        }
        (State::Failed { .. }, Some(job), _) => ("DrainFailed", drain_failed(claim, job)),
        _ => return None,
    };
    Some(Problem { reason: reason.into(), message })
}

pub fn drain_failed(claim: &PersistentVolumeClaim, job: &Job) -> String {
    format!(
        "claim {} could not be drained; it is kept and tried again. See kubectl describe job/{} \
         and its logs",
        claim.name_any(),
        job.name_any()
    )
}

fn overdue(object: &impl Resource, now: Timestamp) -> bool {
    object.creation_timestamp().is_some_and(|created| now.duration_since(created.0) >= PATIENCE)
}
