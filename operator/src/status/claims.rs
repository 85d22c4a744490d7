//! What a sink's status says about its claims.

use chsink_crds::report::{Problem, Reason, Remains};
use chsink_crds::status::Claims;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Resource, ResourceExt};

use super::{MAX_NAMES, count};
use crate::claims::{Claim, ClaimState, drain_failed_message, never_bound, storage_class};
use crate::names;

/// Binding a volume, or starting a pod and draining a claim, usually takes less time than this.
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_secs(45);

/// A claim, after a pass has acted on it.
pub struct ClaimView<'a> {
    pub claim: &'a PersistentVolumeClaim,
    pub state: ClaimState,
    /// What the claim was last said to hold, if it has no pod.
    pub remains: Option<Remains>,
    /// What keeps the claim from being used or drained.
    pub problem: Option<Problem>,
}

impl ClaimView<'_> {
    /// Whether a deleted sink waits for this claim. It does not wait for dead letters, which may be
    /// kept for weeks.
    pub fn holds_up_deletion(&self) -> bool {
        !matches!(self.state, ClaimState::Retained | ClaimState::Terminating)
    }
}

pub fn count_claims(claims: &[ClaimView]) -> Claims {
    let retained = || claims.iter().filter(|view| view.state == ClaimState::Retained);
    let podless = || {
        claims.iter().filter(|view| view.state.may_hold_rows() && view.state != ClaimState::InUse)
    };
    let counted = || podless().filter_map(|view| view.remains);
    Claims {
        draining: count(claims.iter().filter(|view| view.state.needs_draining())),
        retained: count(retained()),
        retained_names: retained().take(MAX_NAMES).map(|view| view.claim.name_any()).collect(),
        waiting_rows: counted().filter_map(Remains::counted_rows).fold(0, u64::saturating_add),
        dead_letters: counted().map(|remains| remains.dead_letters).fold(0, u64::saturating_add),
        uncounted: count(
            podless().filter(|view| view.remains.and_then(Remains::counted_rows).is_none()),
        ),
    }
}

/// What keeps a claim from being used or drained.
pub fn claim_problem(claim: &Claim, now: Timestamp) -> Option<Problem> {
    let object = claim.object;
    let name = object.name_any();
    match (&claim.state, claim.job, &claim.drain_plan) {
        (ClaimState::InUse, ..) if never_bound(object) && is_overdue(object, now) => {
            let fix = match storage_class(object) {
                Some(class) => {
                    format!("check that storage class {class:?} exists and can provide one")
                }
                None => "the cluster has no default storage class".into(),
            };
            Some(Reason::ClaimUnbound.because(format!(
                "claim {name} has no volume: {fix}. Set spill.storageClassName to a class that can; \
                 kubectl describe pvc {name} has the cause"
            )))
        }
        (ClaimState::Due, _, None) => Some(Reason::DrainBlocked.because(format!(
            "claim {name} has no valid spec in its annotation {}; a valid sink will drain it",
            names::SPEC
        ))),
        (ClaimState::Due, _, Some(plan)) if plan.is_paused => Some(
            Reason::Paused.because(format!("claim {name} is not drained while its sink is paused")),
        ),
        (ClaimState::Draining, Some(job), Some(plan)) if is_overdue(job, now) => {
            let secrets: String =
                plan.secrets.iter().map(|secret| format!(" and Secret {secret}")).collect();
            Some(Reason::DrainWaiting.because(format!(
                "claim {name} is not drained yet. Its Job needs ClickHouse{secrets}; \
                 kubectl logs job/{} says what it waits for",
                job.name_any()
            )))
        }
        (ClaimState::Failed { .. }, Some(job), _) => {
            Some(Reason::DrainFailed.because(drain_failed_message(object, job)))
        }
        _ => None,
    }
}

fn is_overdue(object: &impl Resource, now: Timestamp) -> bool {
    let created = object.creation_timestamp();
    created.is_some_and(|created| now.duration_since(created.0) >= OVERDUE_AFTER)
}
