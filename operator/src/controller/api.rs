//! Writes to one sink's namespace. The cache lags and leaders can overlap, so every write to an
//! existing object names the object that was seen.

use std::fmt::Debug;
use std::sync::Arc;

use chsink_crds::report::Problem;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy};
use kube::runtime::events::{Event, EventType};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tracing::{info, warn};

use super::{Key, Shared};
use crate::names;

/// A namespaced Kubernetes type.
pub trait Object:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Object for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// A person has to act.
    #[error("{}", .0.message)]
    Stalled(Problem),
    /// It may pass by itself.
    #[error("cannot {action}: {cause}")]
    Transient { action: String, cause: Box<kube::Error> },
}

impl Failure {
    pub fn stalled(reason: &str, message: String) -> Self {
        Self::Stalled(Problem { reason: reason.into(), message })
    }

    pub fn of<K: Object>(verb: &str, name: &str, cause: kube::Error) -> Self {
        let action = format!("{verb} {} {name}", K::kind(&()));
        match cause {
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => Self::stalled(
                "RequestRefused",
                format!("Kubernetes refused to {action}: {}", status.message),
            ),
            cause => Self::Transient { action, cause: cause.into() },
        }
    }
}

pub struct Api {
    pub key: Key,
    pub shared: Arc<Shared>,
}

impl Api {
    pub fn of<K: Object>(&self) -> kube::Api<K> {
        kube::Api::namespaced(self.shared.client.clone(), &self.key.namespace)
    }

    /// Reads past the cache.
    pub async fn get<K: Object>(&self, name: &str) -> Result<Option<K>, Failure> {
        self.of().get_opt(name).await.map_err(|error| Failure::of::<K>("read", name, error))
    }

    /// Says whether this call created it.
    pub async fn create<K: Object + Serialize>(&self, object: Value) -> Result<bool, Failure> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let params = PostParams { field_manager: Some(names::MANAGER.into()), dry_run: false };
        let created = match serde_json::from_value::<K>(object) {
            Ok(object) => self.of().create(&params, &object).await,
            Err(error) => Err(kube::Error::SerdeError(error)),
        };
        done::<K>("create", &name, created.map(drop))
    }

    /// Merges `patch` into the object unless that has changed, and says whether it did.
    pub async fn merge<K: Object>(&self, object: &K, mut patch: Value) -> Result<bool, Failure> {
        let name = object.name_any();
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        let params =
            PatchParams { field_manager: Some(names::MANAGER.into()), ..Default::default() };
        let patched = self.of::<K>().patch(&name, &params, &Patch::Merge(patch)).await;
        done::<K>("update", &name, patched.map(drop))
    }

    /// Deletes the object unless it has changed, and says whether it did.
    pub async fn delete<K: Object>(
        &self,
        object: &K,
        dependents: PropagationPolicy,
    ) -> Result<bool, Failure> {
        if object.meta().deletion_timestamp.is_some() {
            return Ok(false);
        }
        let seen = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
        let params = DeleteParams {
            preconditions: Some(seen),
            propagation_policy: Some(dependents),
            ..Default::default()
        };
        let name = object.name_any();
        done::<K>("delete", &name, self.of::<K>().delete(&name, &params).await.map(drop))
    }

    /// Logs an Event and publishes it. A lost Event is not worth another pass.
    pub async fn event(
        &self,
        regarding: &ObjectReference,
        related: Option<ObjectReference>,
        type_: EventType,
        reason: &str,
        note: &str,
    ) {
        info!(reason, "{note}");
        let note = Some(note[..note.floor_char_boundary(1024)].to_owned());
        let event = Event {
            type_,
            reason: reason.into(),
            note,
            action: "Reconcile".into(),
            secondary: related,
        };
        if let Err(error) = self.shared.recorder.publish(&event, regarding).await {
            warn!(%error, "cannot publish an Event");
        }
    }
}

/// A conflict or an absence means that the cache is behind; its update brings another pass.
fn done<K: Object>(verb: &str, name: &str, result: kube::Result<()>) -> Result<bool, Failure> {
    match result {
        Ok(()) => Ok(true),
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(false),
        Err(error) => Err(Failure::of::<K>(verb, name, error)),
    }
}
