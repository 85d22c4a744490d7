//! What is remembered of a sink's claims from one pass to the next.
//!
//! A pod that ends is deleted within a second of its last status, and often before a pass has read
//! what it left. A claim that a person deletes may be gone as quickly. The watches see both as they
//! last were, and this keeps them for as long as they matter. Losing it costs drains and warnings,
//! never rows.

use std::collections::HashMap;
use std::sync::Arc;

use chsink_crds::report::{Reason, Remains};
use chsink_crds::terminal::count;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;

use super::{ClaimState, LastDrain, is_discarded, never_bound, remains};
use crate::events::SinkEvent;
use crate::names::Role;
use crate::pods;
use crate::snapshot::SinkObjects;

/// A sink's pods and claims that were deleted, as they last were, oldest first.
#[derive(Default)]
pub struct Departures {
    pub pods: Vec<Pod>,
    pub claims: Vec<PersistentVolumeClaim>,
}

#[derive(Default)]
pub struct ClaimHistory {
    /// For each claim's name, the last pod that wrote to it and is gone.
    last_writers: HashMap<String, Arc<Pod>>,
    /// The claims that may have held rows at the last pass, by uid.
    at_risk: HashMap<String, Arc<PersistentVolumeClaim>>,
}

/// A claim that was deleted although it may have held rows.
pub struct Loss {
    pub claim: Arc<PersistentVolumeClaim>,
    pub event: SinkEvent,
}

impl ClaimHistory {
    /// Takes in `departures`, and gives `objects` the departed pods that still matter.
    pub fn absorb(&mut self, departures: Departures, objects: &mut SinkObjects) {
        for pod in departures.pods.into_iter().filter(|pod| !Role::Drain.is_of(pod)) {
            objects.pods.retain(|cached| cached.metadata.uid != pod.metadata.uid);
            if let Some(claim) = pods::spill_claim(&pod) {
                self.last_writers.insert(claim.into(), Arc::new(pod));
            }
        }
        for claim in departures.claims {
            if let Some(known) = self.at_risk.get_mut(&claim.uid().unwrap_or_default()) {
                *known = Arc::new(claim);
            }
        }
        // A pod that was deleted by force never finished, and would seem to use its claim for ever.
        let finished = self.last_writers.values().filter(|pod| pods::finished(pod));
        objects.departed_pods = finished.cloned().collect();
    }

    /// Takes in the `states` of `objects.claims`, and returns the claims that are lost since the last call.
    pub fn update<'a>(
        &mut self,
        objects: &SinkObjects,
        states: impl IntoIterator<Item = &'a ClaimState>,
    ) -> Vec<Loss> {
        let mut were_at_risk = std::mem::take(&mut self.at_risk);
        let mut last_writers = std::mem::take(&mut self.last_writers);
        let mut deleted = Vec::new();
        for (claim, state) in objects.claims.iter().zip(states) {
            let uid = claim.uid().unwrap_or_default();
            if were_at_risk.remove(&uid).is_some() && *state == ClaimState::Terminating {
                deleted.push(Arc::clone(claim));
            }
            if state.may_hold_rows() && !never_bound(claim) {
                self.at_risk.insert(uid, Arc::clone(claim));
            }
            let name = claim.name_any();
            let keeps_word = match state {
                // A replica's claim is in use before its next pod exists, and that pod may never come.
                ClaimState::InUse => !objects.pods.iter().any(|pod| pods::mounts(pod, &name)),
                ClaimState::Retained | ClaimState::Idle | ClaimState::Terminating => false,
                _ => true,
            };
            if keeps_word {
                self.last_writers.extend(last_writers.remove_entry(&name));
            }
        }
        deleted.extend(were_at_risk.into_values());
        let loss = |claim: Arc<_>| Some(Loss { event: warning(&claim, objects)?, claim });
        deleted.into_iter().filter_map(loss).collect()
    }
}

/// The warning for a deleted claim, unless its last user or its record says that it was empty.
fn warning(claim: &PersistentVolumeClaim, objects: &SinkObjects) -> Option<SinkEvent> {
    let mut users = remains::users(claim, objects.known_pods());
    // A later pod is that of a new claim with the same name, or can never mount this one.
    if let Some(deleted) = &claim.metadata.deletion_timestamp {
        users.retain(|pod| {
            pod.creation_timestamp().is_some_and(|made| made < *deleted) || pods::finished(pod)
        });
    }
    let of_last_user = remains::last_user(&users).and_then(pods::remains);
    let recorded = LastDrain::of(claim).and_then(|drain| drain.remains);
    if of_last_user.into_iter().chain(recorded).any(Remains::is_nothing) {
        return None;
    }
    let held = match remains::last_known(claim, users) {
        Some(remains) if let Some(rows) = remains.counted_rows() => {
            format!(
                "{} and {}",
                count(rows, "waiting row"),
                count(remains.dead_letters, "dead letter")
            )
        }
        _ => "rows that were never counted".into(),
    };
    let name = claim.name_any();
    Some(if is_discarded(claim) {
        let note = format!("claim {name} was discarded, and may have held {held}");
        SinkEvent::warning(Reason::ClaimDiscarded, note)
    } else {
        let volume = claim.spec.as_ref().and_then(|spec| spec.volume_name.as_deref());
        let note = format!(
            "claim {name} was deleted before it was drained, and may have held {held}. They are lost \
             unless volume {} was retained",
            volume.unwrap_or_default()
        );
        SinkEvent::warning(Reason::ClaimLost, note)
    })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::ClaimState::*;
    use super::*;
    use crate::build::container::claim_volume;
    use crate::{fixtures, names};

    const EMPTY: &str = r#"{"waitingBatches":0,"deadLetters":0}"#;
    const ONLY_LETTERS: &str = r#"{"waitingBatches":0,"deadLetters":2}"#;
    const BACKLOG: &str = r#"{"waitingBatches":2,"waitingRows":7,"deadLetters":1}"#;

    fn claim() -> PersistentVolumeClaim {
        fixtures::claim("a", Role::Sidecar)
    }

    fn deleted(mut claim: PersistentVolumeClaim) -> PersistentVolumeClaim {
        claim.metadata.deletion_timestamp = Some(Timestamp::MAX.into());
        claim
    }

    /// A pod of the claim that has ended with `message`, or without one is still running.
    fn pod(message: Option<&str>) -> Pod {
        let exit = json!({"name": "chsink", "state": {"terminated": {"message": message}}});
        let pod = json!({
            "metadata": {"uid": "pod", "creationTimestamp": Timestamp::UNIX_EPOCH},
            "spec": {"volumes": [claim_volume("a")]},
            "status": {"phase": message.map(|_| "Succeeded"), "containerStatuses": [exit]},
        });
        serde_json::from_value(pod).unwrap()
    }

    /// One pass, with the claim in `state` or else gone. Returns what it saw, and its warnings.
    fn pass(
        history: &mut ClaimHistory,
        departures: Departures,
        state: Option<ClaimState>,
    ) -> (SinkObjects, String) {
        let claims = state.iter().map(|_| Arc::new(claim())).collect();
        let mut objects = SinkObjects { claims, ..SinkObjects::default() };
        history.absorb(departures, &mut objects);
        let losses = history.update(&objects, &state);
        let describe = |Loss { event, .. }| format!("{}: {}", event.reason, event.note);
        (objects, losses.into_iter().map(describe).collect())
    }

    fn departed(pods: impl Into<Vec<Pod>>) -> Departures {
        Departures { pods: pods.into(), claims: Vec::new() }
    }

    #[test]
    fn a_deleted_claim_is_lost_unless_it_was_shown_to_be_empty() {
        let mut discarded = deleted(claim());
        discarded.annotations_mut().insert(names::DISCARD.into(), "true".into());
        let discarded = Departures { pods: Vec::new(), claims: vec![discarded] };
        let lost = "ClaimLost: claim a was deleted before it was drained, and may have held";
        for (before, departures, after, expected) in [
            (Due, departed([]), None, format!("{lost} rows that were never counted")),
            (Retained, departed([]), Some(Terminating), lost.into()),
            (
                InUse,
                departed([pod(Some(BACKLOG))]),
                None,
                format!("{lost} 7 waiting rows and 1 dead"),
            ),
            (
                InUse,
                departed([pod(Some(ONLY_LETTERS))]),
                None,
                format!("{lost} 0 waiting rows and 2 dead letters"),
            ),
            (InUse, departed([pod(None)]), None, lost.into()),
            (InUse, departed([pod(Some(EMPTY))]), None, String::new()),
            (Due, discarded, None, "ClaimDiscarded: claim a was discarded".into()),
            (Empty, departed([]), Some(Terminating), String::new()),
            (Idle, departed([]), None, String::new()),
            // An earlier leader may have deleted it with a proof that is gone by now.
            (Terminating, departed([]), None, String::new()),
        ] {
            let mut history = ClaimHistory::default();
            assert_eq!(pass(&mut history, departed([]), Some(before.clone())).1, "");
            let (_, warnings) = pass(&mut history, departures, after);
            assert!(warnings.starts_with(&expected), "{before:?}: {warnings}");
            assert_eq!(warnings.is_empty(), expected.is_empty(), "{before:?}: {warnings}");
            assert_eq!(pass(&mut history, departed([]), None).1, "", "it is reported once");
        }
    }

    #[test]
    fn a_departed_pods_word_lasts_until_its_claim_is_used_again_or_a_later_pod_goes() {
        let words_after = |departures, state| {
            let mut history = ClaimHistory::default();
            pass(&mut history, departures, Some(state));
            pass(&mut history, departed([]), Some(Due)).0.departed_pods.len()
        };
        assert_eq!(words_after(departed([pod(Some(EMPTY))]), Empty), 1);
        assert_eq!(words_after(departed([pod(Some(EMPTY))]), InUse), 1);
        assert_eq!(words_after(departed([pod(Some(EMPTY))]), Idle), 0);
        assert_eq!(words_after(departed([pod(Some(EMPTY)), pod(None)]), Due), 0);

        let mut history = ClaimHistory::default();
        pass(&mut history, departed([pod(Some(EMPTY))]), Some(InUse));
        let pods = vec![Arc::new(pod(None))];
        let objects =
            SinkObjects { pods, claims: vec![Arc::new(claim())], ..SinkObjects::default() };
        history.update(&objects, &[InUse]);
        assert_eq!(pass(&mut history, departed([]), Some(Due)).0.departed_pods.len(), 0);
    }
}
