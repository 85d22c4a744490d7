//! One pass over one sink: read, validate, build, apply, report.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chsink_crds::status::SinkStatus;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::{Patch, PatchParams, PropagationPolicy};
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};
use serde_json::json;
use tokio::time::Instant;

use super::api::{Api, Failure};
use super::cache::{Cache, Objects};
use super::children::Children;
use super::reports::Reports;
use super::volumes::Volumes;
use super::{Key, Shared};
use crate::build::Sink;
use crate::status::{self, ClaimView, Observed, PodView};
use crate::validate::{self, StoredSink};
use crate::{names, pods};

/// Figures change all the time, and each write reaches everything that watches sinks.
const FIGURES_EVERY: Duration = Duration::from_secs(30);
const WHILE_CHANGING: Duration = Duration::from_secs(3);
const WHILE_SETTLED: Duration = Duration::from_secs(10);

/// What is remembered of a sink between passes. All of it only saves work, and may be lost.
pub struct Reconciler {
    pub api: Api,
    cache: Arc<Cache>,
    children: Children,
    reports: Reports,
    slow_drains: HashSet<String>,
    written: Option<Written>,
}

/// The status last written, which the cache may not hold yet.
struct Written {
    uid: Option<String>,
    status: SinkStatus,
    at: Instant,
}

impl Drop for Reconciler {
    fn drop(&mut self) {
        self.api.shared.metrics.forget(&self.api.key.namespace, &self.api.key.name);
    }
}

impl Reconciler {
    pub fn new(key: Key, shared: Arc<Shared>, cache: Arc<Cache>) -> Self {
        Self {
            api: Api { key, shared },
            cache,
            children: Children::default(),
            reports: Reports::default(),
            slow_drains: HashSet::new(),
            written: None,
        }
    }

    /// Says when to come again, or that nothing is left to look after.
    pub async fn pass(&mut self) -> anyhow::Result<Option<Duration>> {
        let shared = Arc::clone(&self.api.shared);
        let turn = shared.turns.acquire().await?;
        let filled = self.cache.filled();
        let objects = self.cache.read(&self.api.key);
        let stored = objects.sink.as_deref();
        let deleted = stored.and_then(|sink| sink.meta().deletion_timestamp.as_ref());
        // The other kinds may never be listed again: a dying namespace takes its Roles with it.
        if let (Some(sink), Some(_)) = (stored, deleted)
            && self.namespace_is_dying().await?
        {
            self.set_finalizer(sink, false).await?;
            return Ok(Some(WHILE_CHANGING));
        }
        if !filled {
            return Ok(Some(Duration::from_secs(1)));
        }
        if objects.is_empty() {
            return Ok(None);
        }

        let name = self.api.key.name.clone();
        let spec = stored.map(validate::spec);
        let valid = spec.as_ref().and_then(|spec| spec.as_ref().ok());
        let live = valid.map(|spec| Sink { name: &name, spec, settings: &shared.settings });
        // Nothing is made for a sink that could be deleted without waiting for it.
        if let (Some(sink), None) = (stored, deleted)
            && !self.set_finalizer(sink, true).await?
        {
            return Ok(Some(WHILE_CHANGING));
        }

        // Claims come first, so that a drain is called off before its replica returns.
        let (now, mut failures) = (Timestamp::now(), Vec::new());
        let volumes = Volumes { api: &self.api, objects: &objects, live, now };
        let claims = volumes.run(&mut self.slow_drains, &mut failures).await;
        let applied = match (stored, live, deleted) {
            (Some(sink), _, Some(since)) => self.finalize(sink, &objects, &claims, since.0).await,
            (Some(sink), Some(live), None) => {
                self.children.apply(&self.api, live, sink.meta(), &objects).await
            }
            _ => Ok(()),
        };
        failures.extend(applied.err());
        drop(turn);

        let mut next = WHILE_SETTLED;
        self.gauge_claims(&claims, stored.is_some());
        if let Some((sink, spec)) = stored.zip(spec.clone()) {
            let serving: Vec<&Pod> =
                objects.pods.iter().map(|pod| &**pod).filter(|pod| pods::serving(pod)).collect();
            self.reports.refresh(&serving).await;
            let _turn = shared.turns.acquire().await?;
            let pods: Vec<_> =
                serving.iter().map(|pod| PodView { pod, report: self.reports.of(pod) }).collect();
            failures.extend(self.refresh_volumes(&objects, &pods).await.err());
            let refusal = failures.iter().find_map(|failure| match failure {
                Failure::Stalled(problem) => Some(problem.clone()),
                Failure::Transient { .. } => None,
            });
            let (meta, stall) = (sink.meta(), spec.err().or(refusal));
            let observed = Observed { meta, live, stall, pods: &pods, claims: &claims, now };
            let previous = self.previous_status(sink);
            let status = status::status(&observed, &previous);
            if !status::is_ready(&status) {
                next = WHILE_CHANGING;
            }
            self.report(sink, &previous, status).await?;
        }
        failures.into_iter().next().map_or(Ok(Some(next)), |failure| Err(failure.into()))
    }

    async fn namespace_is_dying(&self) -> anyhow::Result<bool> {
        let namespaces = kube::Api::<Namespace>::all(self.api.shared.client.clone());
        let namespace = namespaces.get(&self.api.key.namespace).await;
        Ok(namespace.context("cannot read the namespace")?.metadata.deletion_timestamp.is_some())
    }

    /// Says whether the finalizer is now as asked.
    async fn set_finalizer(&self, sink: &StoredSink, present: bool) -> Result<bool, Failure> {
        if sink.finalizers().iter().any(|it| it == names::FINALIZER) == present {
            return Ok(true);
        }
        let others = sink.finalizers().iter().map(String::as_str);
        let others = others.filter(|it| *it != names::FINALIZER);
        let all: Vec<_> = others.chain(present.then_some(names::FINALIZER)).collect();
        self.api.merge(sink, json!({"metadata": {"finalizers": all}})).await
    }

    /// Stops a deleted sink's own pods, and lets it go once no rows wait, or at the deadline.
    async fn finalize(
        &self,
        sink: &StoredSink,
        objects: &Objects,
        claims: &[ClaimView<'_>],
        since: Timestamp,
    ) -> Result<(), Failure> {
        if let Some(set) = &objects.set {
            self.api.delete(&**set, PropagationPolicy::Background).await?;
        }
        let waiting = claims.iter().filter(|it| it.holds_up_deletion()).count();
        let limit = self.api.shared.settings.deletion_timeout_seconds;
        let late = Timestamp::now().duration_since(since).as_secs() >= limit.into();
        let held = sink.finalizers().iter().any(|it| it == names::FINALIZER);
        let stopped = objects.set.is_none() && waiting == 0;
        if held && (stopped || late) && self.set_finalizer(sink, false).await? && waiting > 0 {
            let note = format!(
                "{waiting} claims were not drained within {limit} s. They are kept, and drained \
                 without the sink; see kubectl get pvc,jobs -l {}={}",
                names::OWNER_LABEL,
                self.api.key.name
            );
            self.api
                .event(&sink.object_ref(&()), None, EventType::Warning, "ClaimsLeft", &note)
                .await;
        }
        Ok(())
    }

    /// Annotates the pods that run an earlier manifest. The kubelet then updates their volumes at
    /// once, not within a minute and a half.
    async fn refresh_volumes(
        &self,
        objects: &Objects,
        pods: &[PodView<'_>],
    ) -> Result<(), Failure> {
        let config = objects.config_map.as_deref();
        let Some(current) = config.and_then(|it| names::annotation(it, names::GENERATION)) else {
            return Ok(());
        };
        for PodView { pod, report } in pods {
            let behind = report.is_some_and(|report| report.generation != current.parse().ok());
            if behind && names::annotation(*pod, names::GENERATION) != Some(current) {
                let patch = json!({"metadata": {"annotations": {names::GENERATION: current}}});
                self.api.merge(*pod, patch).await?;
            }
        }
        Ok(())
    }

    fn gauge_claims(&self, claims: &[ClaimView], sink_exists: bool) {
        let (Key { namespace, name }, metrics) = (&self.api.key, &self.api.shared.metrics);
        if !sink_exists {
            metrics.forget(namespace, name);
        }
        let counts = status::claims(claims);
        metrics.claims_draining.with_label_values(&[namespace, name]).set(counts.draining.into());
        metrics.claims_retained.with_label_values(&[namespace, name]).set(counts.retained.into());
    }

    fn previous_status(&self, sink: &StoredSink) -> SinkStatus {
        let written = self.written.as_ref().filter(|written| written.uid == sink.uid());
        match (written, sink.0.as_ref().map(|sink| &sink.status)) {
            (Some(written), Err(_)) => written.status.clone(),
            (Some(written), Ok(_)) if written.at.elapsed() < WHILE_SETTLED => {
                written.status.clone()
            }
            (_, Ok(Some(stored))) => stored.clone(),
            _ => SinkStatus::default(),
        }
    }

    async fn report(
        &mut self,
        sink: &StoredSink,
        previous: &SinkStatus,
        status: SinkStatus,
    ) -> anyhow::Result<()> {
        let Key { namespace, name } = &self.api.key;
        let ready = self.api.shared.metrics.sink_ready.with_label_values(&[namespace, name]);
        ready.set(status::is_ready(&status).into());
        let recent = self.written.as_ref().is_some_and(|it| it.at.elapsed() < FIGURES_EVERY);
        if status == *previous || (recent && status::differ_only_in_figures(&status, previous)) {
            return Ok(());
        }
        let patch = Patch::Apply(json!({
            "apiVersion": StoredSink::api_version(&()),
            "kind": StoredSink::kind(&()),
            "metadata": {"uid": sink.uid()},
            "status": status,
        }));
        let params = PatchParams::apply(names::MANAGER).force();
        match self.api.of::<StoredSink>().patch_status(name, &params, &patch).await {
            // This very pass may have let the sink go.
            Err(kube::Error::Api(error)) if matches!(error.code, 404 | 409) => return Ok(()),
            written => written.context("cannot write the status")?,
        };
        for (warning, condition) in status::transitions(previous, &status) {
            let type_ = if warning { EventType::Warning } else { EventType::Normal };
            let regarding = sink.object_ref(&());
            self.api.event(&regarding, None, type_, &condition.reason, &condition.message).await;
        }
        self.written = Some(Written { uid: sink.uid(), status, at: Instant::now() });
        Ok(())
    }
}
