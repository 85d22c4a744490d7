//! The step that looks after a sink's claims. It carries out what [`crate::claims`] decides.

use std::collections::HashSet;

use chsink_crds::report::Reason;
use chsink_crds::spec::Size;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::PropagationPolicy;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::api::{ReconcileError, SinkApi};
use crate::claims::{self, Action, Claim, ClaimState, DrainQueue, Loss};
use crate::events::SinkEvent;
use crate::snapshot::{SinkObjects, SinkSnapshot};
use crate::status::{self, ClaimView};
use crate::{names, pods};

/// One pass over one sink's claims.
pub struct ClaimStep<'api, 'a> {
    api: &'api SinkApi,
    snapshot: &'a SinkSnapshot<'a>,
    /// The names of the claims that the cache showed as empty, and that the recheck kept.
    kept_claims: HashSet<String>,
}

impl<'api, 'a> ClaimStep<'api, 'a> {
    pub fn new(api: &'api SinkApi, snapshot: &'a SinkSnapshot<'a>) -> Self {
        Self { api, snapshot, kept_claims: HashSet::new() }
    }

    /// Creates the missing claims, acts on the existing ones, and returns their states.
    ///
    /// Errors go to `errors`, and the next action is still taken. Only the group of deletions, and that
    /// of new drains, stops at its first error. `warned_jobs` holds the uids of the Jobs that have
    /// already had a warning for being slow.
    pub async fn run(
        mut self,
        warned_jobs: &mut HashSet<String>,
        errors: &mut Vec<ReconcileError>,
    ) -> Vec<ClaimView<'a>> {
        let snapshot = self.snapshot;
        for pod in &snapshot.objects.pods {
            if let Some(claim) = claims::missing_claim(snapshot, pod) {
                errors.extend(self.api.create::<PersistentVolumeClaim>(claim).await.err());
            }
        }

        let mut claims: Vec<_> =
            snapshot.objects.claims.iter().map(|claim| claims::assess(snapshot, claim)).collect();
        let max_drains = snapshot.settings.max_drains.into();
        for action in claims::actions(&claims, snapshot.valid_sink, max_drains) {
            errors.extend(self.perform(action).await.err());
        }
        for claim in &mut claims {
            if self.kept_claims.contains(&claim.object.name_any()) {
                claim.state = ClaimState::Draining;
            }
        }
        self.review(claims, warned_jobs).await
    }

    async fn perform(&mut self, action: Action<'_>) -> Result<(), ReconcileError> {
        match action {
            Action::Annotate { claim, changes, event } => {
                let patch = json!({"metadata": {"annotations": changes}});
                let merged = self.api.merge(claim, patch).await?;
                if merged && let Some(event) = event {
                    self.publish(claim, event).await;
                }
                Ok(())
            }
            Action::DeleteJob(job) => {
                self.api.delete(job, PropagationPolicy::Background).await.map(drop)
            }
            Action::LiftDeadline(job) => {
                let patch = json!({"spec": {"activeDeadlineSeconds": null}});
                self.api.merge(job, patch).await.map(drop)
            }
            Action::Grow { claim, size } => self.grow(claim, size).await,
            Action::DeleteIfStillEmpty(claims) => self.delete_if_still_empty(&claims).await,
            Action::StartDrains(queue) => self.start_drains(&queue).await,
        }
    }

    async fn grow(&self, claim: &PersistentVolumeClaim, size: Size) -> Result<(), ReconcileError> {
        let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
        match self.api.merge(claim, patch).await {
            Err(ReconcileError::Stalled(refusal)) => {
                let message = format!(
                    "claim {} cannot grow to {size}; set allowVolumeExpansion on its storage \
                     class. {}",
                    claim.name_any(),
                    refusal.message
                );
                Err(ReconcileError::Stalled(Reason::ClaimNotExpanded.because(message)))
            }
            other => other.map(drop),
        }
    }

    /// Reads the StatefulSet and the pods past the cache, and deletes the claims that are empty by
    /// those too. Stops at the first error.
    async fn delete_if_still_empty(&mut self, empty: &[&Claim<'_>]) -> Result<(), ReconcileError> {
        let claim_names: Vec<_> = empty.iter().map(|claim| claim.object.name_any()).collect();
        let stateful_set = self.api.get::<StatefulSet>(&names::child(self.snapshot.name)).await?;
        let pods = self.list_pods_mounting(&claim_names).await?;
        for claim in empty {
            let name = claim.object.name_any();
            if !claims::is_still_empty(self.snapshot, claim, stateful_set.as_ref(), &pods) {
                self.kept_claims.insert(name);
            } else if self.api.delete(claim.object, PropagationPolicy::Background).await? {
                let note = format!("claim {name} is empty, and was deleted");
                self.publish(claim.object, SinkEvent::normal(Reason::ClaimDeleted, note)).await;
            }
        }
        Ok(())
    }

    /// Asks the API for every pod of the namespace, labelled or not, that mounts one of the claims.
    async fn list_pods_mounting(&self, claim_names: &[String]) -> Result<Vec<Pod>, ReconcileError> {
        let mounts_one = |pod: &Pod| claim_names.iter().any(|name| pods::mounts(pod, name));
        let pods = pods::list(&self.api.of(), "", |pod| mounts_one(&pod).then_some(pod)).await;
        pods.map_err(|error| ReconcileError::of::<Pod>("list", "objects", error))
    }

    /// Stops at the first error.
    async fn start_drains(&self, queue: &DrainQueue<'_>) -> Result<(), ReconcileError> {
        for drain in queue.to_start(self.kept_claims.len()) {
            if self.api.create::<Job>(drain.job.clone()).await? {
                let name = drain.claim.name_any();
                let job = names::drain_job(self.snapshot.name, &name);
                let note = format!("claim {name} has no pod; Job {job} is draining it");
                self.publish(drain.claim, SinkEvent::normal(Reason::DrainStarted, note)).await;
            }
        }
        Ok(())
    }

    /// Finds each claim's problem, and warns once about each Job that is slow.
    async fn review(
        &self,
        claims: Vec<Claim<'a>>,
        warned_jobs: &mut HashSet<String>,
    ) -> Vec<ClaimView<'a>> {
        let jobs = &self.snapshot.objects.jobs;
        warned_jobs.retain(|uid| jobs.iter().any(|job| job.uid().as_ref() == Some(uid)));
        let mut views = Vec::new();
        for claim in claims {
            let problem = status::claim_problem(&claim, self.snapshot.now);
            if claim.state == ClaimState::Draining
                && let Some(problem) = &problem
                && let Some(job_uid) = claim.job.and_then(ResourceExt::uid)
                && warned_jobs.insert(job_uid)
            {
                let event = SinkEvent::warning(problem.reason.clone(), problem.message.clone());
                self.publish(claim.object, event).await;
            }
            views.push(ClaimView {
                claim: claim.object,
                state: claim.state,
                remains: claim.remains,
                problem,
            });
        }
        views
    }

    async fn publish(&self, claim: &PersistentVolumeClaim, event: SinkEvent) {
        publish(self.api, self.snapshot.objects, claim, event).await;
    }
}

/// Warns of each loss, and counts those that nobody asked for.
pub async fn report_losses(api: &SinkApi, objects: &SinkObjects, losses: Vec<Loss>) {
    for Loss { claim, event } in losses {
        if event.reason == Reason::ClaimLost {
            let labels = [&api.key.namespace, &api.key.name];
            api.context.metrics.claims_lost.with_label_values(&labels).inc();
        }
        publish(api, objects, &claim, event).await;
    }
}

/// Publishes an Event on the sink or, when the sink is gone, on the claim.
async fn publish(
    api: &SinkApi,
    objects: &SinkObjects,
    claim: &PersistentVolumeClaim,
    event: SinkEvent,
) {
    let claim = claim.object_ref(&());
    match &objects.sink {
        Some(sink) => api.publish(&sink.object_ref(&()), Some(claim), event).await,
        None => api.publish(&claim, None, event).await,
    }
}
