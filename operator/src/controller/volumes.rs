//! Looks after a sink's claims: creates them, keeps their records, and acts on their states.

use std::borrow::Cow;
use std::collections::HashSet;

use chsink_crds::spec::{Mode, SinkSpec, Size};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{ListParams, PropagationPolicy};
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};
use serde_json::{Map, Value, json};

use super::api::{Api, Failure};
use super::cache::Objects;
use crate::build::claim::Identity;
use crate::build::{self, Sink};
use crate::claims::{self, Facts, LastDrain, State};
use crate::names::{self, Role};
use crate::status::ClaimView;
use crate::{pods, status};

/// One pass over one sink's claims.
pub struct Volumes<'a> {
    pub api: &'a Api,
    pub objects: &'a Objects,
    /// The sink, if it exists and is valid.
    pub live: Option<Sink<'a>>,
    pub now: Timestamp,
}

/// A claim, the Job that would drain it, and its state.
struct Claim<'a> {
    claim: &'a PersistentVolumeClaim,
    job: Option<&'a Job>,
    /// Absent if there is neither a live spec nor a readable record of one.
    plan: Option<Plan>,
    state: State,
}

struct Plan {
    job: Value,
    spec_hash: String,
    secrets: Vec<String>,
}

impl<'a> Volumes<'a> {
    /// One claim's failure does not hold up the others. `slow` holds the Jobs already warned about.
    pub async fn run(
        &self,
        slow: &mut HashSet<String>,
        failures: &mut Vec<Failure>,
    ) -> Vec<ClaimView<'a>> {
        for pod in &self.objects.pods {
            failures.extend(self.create_for(pod).await.err());
        }
        let mut all: Vec<_> = self.objects.claims.iter().map(|it| self.classify(it)).collect();
        for claim in &all {
            failures.extend(self.record(claim).await.err());
            failures.extend(self.settle_job(claim).await.err());
            failures.extend(self.grow(claim).await.err());
        }
        failures.extend(self.delete_empty(&mut all).await.err());
        failures.extend(self.start_drains(&all).await.err());

        slow.retain(|uid| self.objects.jobs.iter().any(|job| job.uid().as_ref() == Some(uid)));
        let mut views = Vec::new();
        for Claim { claim, job, plan, state } in all {
            let secrets = plan.as_ref().map(|plan| &plan.secrets[..]);
            let trouble = status::claim_trouble(claim, &state, job, secrets, self.now);
            if let (Some(trouble), Some(uid)) = (&trouble, job.and_then(ResourceExt::uid))
                && state == State::Draining
                && slow.insert(uid)
            {
                self.event(
                    claim,
                    EventType::Warning,
                    &trouble.reason.to_string(),
                    &trouble.message,
                )
                .await;
            }
            views.push(ClaimView { claim, state, trouble });
        }
        views
    }

    async fn create_for(&self, pod: &Pod) -> Result<(), Failure> {
        let waiting =
            Role::Sidecar.is_of(pod) && pods::serving(pod) && pods::phase(pod) == "Pending";
        let (true, Some(sink), Some(name)) = (waiting, self.live, pods::spill_claim(pod)) else {
            return Ok(());
        };
        if self.objects.claims.iter().all(|claim| claim.metadata.name.as_deref() != Some(name)) {
            self.api
                .create::<PersistentVolumeClaim>(build::claim::for_pod(sink, name, pod))
                .await?;
        }
        Ok(())
    }

    /// The replicas of the claim's StatefulSet, while that exists or is about to.
    fn replicas(&self, claim: &PersistentVolumeClaim) -> Option<u32> {
        let current = self.objects.set.as_ref().and_then(|set| set.spec.as_ref()?.replicas);
        let sink = self.objects.sink.as_ref().filter(|it| it.meta().deletion_timestamp.is_none());
        let desired = sink.and_then(|_| match self.live {
            Some(sink) => (sink.spec.mode == Mode::Standalone).then_some(sink.spec.replicas),
            None => Some(0),
        });
        desired.max(current.map(i32::unsigned_abs)).filter(|_| Role::Standalone.is_of(claim))
    }

    fn plan(&self, claim: &PersistentVolumeClaim) -> Option<Plan> {
        let spec: Cow<SinkSpec> = match self.live {
            Some(sink) => Cow::Borrowed(sink.spec),
            None => Cow::Owned(serde_json::from_str(names::annotation(claim, names::SPEC)?).ok()?),
        };
        spec.validate().ok()?;
        let sink =
            Sink { name: &self.api.key.name, spec: &spec, settings: &self.api.shared.settings };
        let recorded = names::annotation(claim, names::IDENTITY);
        let identity = recorded.and_then(|identity| serde_json::from_str(identity).ok());
        let identity = identity.unwrap_or_else(|| Identity::of_standalone(sink));
        let secrets = [&spec.clickhouse.credentials_secret_ref, &spec.clickhouse.tls_secret_ref];
        Some(Plan {
            job: build::drain::job(sink, claim, &identity, self.replicas(claim).is_none()),
            spec_hash: names::hash(&build::recorded_spec(&spec).to_string()),
            secrets: secrets.into_iter().flatten().map(|secret| secret.name.clone()).collect(),
        })
    }

    fn classify(&self, claim: &'a PersistentVolumeClaim) -> Claim<'a> {
        let name = names::drain_job(&self.api.key.name, &claim.name_any());
        let job = self.objects.jobs.iter().find(|job| job.metadata.name.as_ref() == Some(&name));
        let mut claim =
            Claim { claim, job: job.map(|job| &**job), plan: None, state: State::InUse };
        let pods = || self.objects.pods.iter().map(|pod| &**pod);
        // Most claims are in use, and need no Job built.
        claim.state = self.state(&claim, pods());
        if claim.state != State::InUse {
            claim.plan = self.plan(claim.claim);
            claim.state = self.state(&claim, pods());
        }
        claim
    }

    fn state<'p>(&self, claim: &Claim, pods: impl Iterator<Item = &'p Pod>) -> State {
        let plan = claim.plan.as_ref();
        let fingerprint = plan.map(|plan| &plan.job["metadata"]["annotations"][names::FINGERPRINT]);
        let facts = Facts {
            claim: claim.claim,
            job: claim.job,
            job_fingerprint: fingerprint.and_then(Value::as_str).unwrap_or_default(),
            spec_hash: plan.map_or("", |plan| &plan.spec_hash),
            class: self.live.and_then(|sink| sink.spec.spill.storage_class_name.as_deref()),
            replicas: self.replicas(claim.claim),
            now: self.now,
        };
        claims::classify(&facts, pods)
    }

    /// Brings the claim's annotations up to date.
    async fn record(&self, Claim { claim, job, state, .. }: &Claim<'_>) -> Result<(), Failure> {
        let mut wanted = Vec::new();
        match state {
            State::Empty | State::Terminating => return Ok(()),
            State::InUse => wanted.push((names::LAST_DRAIN, None)),
            State::Drained(drain) | State::Failed { drain, .. } => {
                wanted.push((names::LAST_DRAIN, Some(json!(drain).to_string())));
            }
            _ => {}
        }
        if let Some(sink) = self.live {
            wanted.push((names::SPEC, Some(build::recorded_spec(sink.spec).to_string())));
            if Role::Standalone.is_of(*claim) {
                wanted.push((names::IDENTITY, Some(Identity::of_standalone(sink).annotation())));
            }
        }
        wanted.retain(|(key, value)| names::annotation(*claim, key) != value.as_deref());
        let changes: Map<_, _> = wanted.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        let patch = json!({"metadata": {"annotations": changes}});
        if changes.is_empty() || !self.api.merge(*claim, patch).await? {
            return Ok(());
        }
        let ended = job.filter(|_| changes.contains_key(names::LAST_DRAIN));
        if let Some((type_, reason, note)) = ended.and_then(|job| outcome(claim, job, state)) {
            self.event(claim, type_, reason, &note).await;
        }
        Ok(())
    }

    /// Deletes a Job that has served its purpose. Its pod would keep the claim from going.
    async fn settle_job(&self, Claim { claim, job, state, .. }: &Claim<'_>) -> Result<(), Failure> {
        let spent = match state {
            State::InUse | State::Superseded | State::Terminating | State::Idle => true,
            // Only once the cache holds the record, or the claim would look as if never drained.
            State::Drained(drain) | State::Failed { drain, retry: true } => {
                LastDrain::of(claim).as_ref() == Some(drain)
            }
            _ => false,
        };
        if let (true, Some(job)) = (spent, job) {
            self.api.delete(*job, PropagationPolicy::Background).await?;
        }
        Ok(())
    }

    async fn grow(&self, Claim { claim, state, .. }: &Claim<'_>) -> Result<(), Failure> {
        let requested =
            || claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage");
        let requested = requested().and_then(|size| size.0.parse::<Size>().ok());
        let (Some(sink), Some(requested)) = (self.live, requested) else { return Ok(()) };
        let size = sink.spec.spill.size;
        if *state != State::InUse || claims::never_bound(claim) || requested >= size {
            return Ok(());
        }
        let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
        match self.api.merge(*claim, patch).await {
            Err(Failure::Stalled(refusal)) => Err(Failure::stalled(
                "ClaimNotExpanded",
                format!(
                    "claim {} cannot grow to {size}; set allowVolumeExpansion on its storage \
                     class. {}",
                    claim.name_any(),
                    refusal.message
                ),
            )),
            other => other.map(drop),
        }
    }

    /// Deletes the claims that are still empty by the API's own list of pods, labelled or not.
    async fn delete_empty(&self, all: &mut [Claim<'_>]) -> Result<(), Failure> {
        let mut empty: Vec<_> = all.iter_mut().filter(|it| it.state == State::Empty).collect();
        if empty.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = empty.iter().map(|it| it.claim.name_any()).collect();
        let set = self.api.get::<StatefulSet>(&names::child(&self.api.key.name)).await?;
        let users = self.live_users(&names).await?;
        for claim in &mut empty {
            let reusable = set.is_some() && Role::Standalone.is_of(claim.claim);
            if self.state(claim, users.iter()) != State::Empty
                || (reusable && !claims::never_bound(claim.claim))
            {
                claim.state = State::Draining;
            } else if self.api.delete(claim.claim, PropagationPolicy::Background).await? {
                let note = format!("claim {} is empty, and was deleted", claim.claim.name_any());
                self.event(claim.claim, EventType::Normal, "ClaimDeleted", &note).await;
            }
        }
        Ok(())
    }

    async fn live_users(&self, claims: &[String]) -> Result<Vec<Pod>, Failure> {
        let (mut users, mut params) = (Vec::new(), ListParams::default().limit(50));
        loop {
            let page = self.api.of::<Pod>().list(&params).await;
            let page = page.map_err(|error| Failure::of::<Pod>("list", "objects", error))?;
            let uses = |pod: &Pod| claims.iter().any(|claim| pods::mounts(pod, claim));
            users.extend(page.items.into_iter().filter(uses));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(users);
            }
        }
    }

    /// Claims that have not had a turn go first, so that a few stuck ones cannot starve the rest.
    async fn start_drains(&self, all: &[Claim<'_>]) -> Result<(), Failure> {
        let running =
            all.iter().filter(|it| matches!(it.state, State::Draining | State::Superseded));
        let free = usize::from(self.api.shared.settings.max_drains).saturating_sub(running.count());
        let due = all.iter().filter(|it| it.state == State::Due);
        let mut due: Vec<_> = due.filter_map(|it| Some((it.claim, it.plan.as_ref()?))).collect();
        due.sort_by_cached_key(|(claim, _)| {
            (LastDrain::of(claim).map(|drain| drain.started), claim.creation_timestamp())
        });
        for (claim, plan) in due.into_iter().take(free) {
            if self.api.create::<Job>(plan.job.clone()).await? {
                let name = claim.name_any();
                let job = names::drain_job(&self.api.key.name, &name);
                let note = format!("claim {name} has no pod; Job {job} is draining it");
                self.event(claim, EventType::Normal, "DrainStarted", &note).await;
            }
        }
        Ok(())
    }

    /// An Event on the sink or, when that is gone, on the claim.
    async fn event(
        &self,
        claim: &PersistentVolumeClaim,
        type_: EventType,
        reason: &str,
        note: &str,
    ) {
        let claim = claim.object_ref(&());
        match &self.objects.sink {
            Some(sink) => {
                self.api.event(&sink.object_ref(&()), Some(claim), type_, reason, note).await
            }
            None => self.api.event(&claim, None, type_, reason, note).await,
        }
    }
}

/// The Event for a drain that has ended and leaves its claim in place.
fn outcome(
    claim: &PersistentVolumeClaim,
    job: &Job,
    state: &State,
) -> Option<(EventType, &'static str, String)> {
    let name = claim.name_any();
    Some(match state {
        State::Drained(LastDrain { remains: Some(remains), .. }) if remains.dead_letters > 0 => {
            let count = remains.dead_letters;
            let note = format!("claim {name} is kept until its {count} dead letters expire");
            (EventType::Warning, "ClaimRetained", note)
        }
        State::Drained(_) => {
            let note = format!("claim {name} is empty, and is kept for its replica");
            (EventType::Normal, "ClaimDrained", note)
        }
        State::Failed { .. } => {
            (EventType::Warning, "DrainFailed", status::drain_failed(claim, job))
        }
        _ => return None,
    })
}
