//! Reads and writes the objects in one sink's namespace.
//!
//! The cache lags and leaders can overlap, so a merge or a deletion names the version of the
//! object that was seen, and does nothing if the object has changed since.

use std::fmt::Debug;
use std::sync::Arc;

use chsink_crds::report::{Problem, Reason};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy};
use kube::runtime::events::{Event, EventType};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tracing::{info, warn};

use super::{ControllerContext, SinkKey};
use crate::events::SinkEvent;
use crate::names;

/// The API server refuses an Event with a longer note.
const MAX_NOTE_BYTES: usize = 1024;
/// The same for its action.
const MAX_ACTION_BYTES: usize = 128;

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

/// Why a step of a pass failed.
#[derive(Debug, thiserror::Error)]
pub enum ReconcileError {
    /// A person has to act.
    #[error("{}", .0.message)]
    Stalled(Problem),
    /// The error may pass by itself.
    #[error("cannot {action}: {cause}")]
    Transient { action: String, cause: Box<kube::Error> },
}

impl ReconcileError {
    /// The problem for the sink's status, if a person has to act.
    pub fn stall(&self) -> Option<&Problem> {
        match self {
            Self::Stalled(problem) => Some(problem),
            Self::Transient { .. } => None,
        }
    }

    /// The error of a request to `verb` the object `name`. A refusal by the API is a stall.
    pub fn of<K: Object>(verb: &str, name: &str, cause: kube::Error) -> Self {
        let action = format!("{verb} {} {name}", K::kind(&()));
        match cause {
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => {
                let message = format!("Kubernetes refused to {action}: {}", status.message);
                Self::Stalled(Reason::RequestRefused.because(message))
            }
            cause => Self::Transient { action, cause: cause.into() },
        }
    }
}

/// The Kubernetes API, as one sink's task uses it.
pub struct SinkApi {
    pub key: SinkKey,
    pub context: Arc<ControllerContext>,
}

impl SinkApi {
    pub fn of<K: Object>(&self) -> kube::Api<K> {
        kube::Api::namespaced(self.context.client.clone(), &self.key.namespace)
    }

    /// Reads an object from the API itself, not from the cache.
    pub async fn get<K: Object>(&self, name: &str) -> Result<Option<K>, ReconcileError> {
        self.of().get_opt(name).await.map_err(|error| ReconcileError::of::<K>("read", name, error))
    }

    /// Creates the object unless it exists. Returns whether this call created it.
    pub async fn create<K: Object + Serialize>(
        &self,
        object: Value,
    ) -> Result<bool, ReconcileError> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let params = PostParams { field_manager: Some(names::MANAGER.into()), dry_run: false };
        let created = match serde_json::from_value::<K>(object) {
            Ok(object) => self.of().create(&params, &object).await,
            Err(error) => Err(kube::Error::SerdeError(error)),
        };
        took_effect::<K>("create", &name, created.map(drop))
    }

    /// Merges `patch` into the object unless the object has changed. Returns whether it merged.
    pub async fn merge<K: Object>(
        &self,
        object: &K,
        mut patch: Value,
    ) -> Result<bool, ReconcileError> {
        let name = object.name_any();
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        let params =
            PatchParams { field_manager: Some(names::MANAGER.into()), ..Default::default() };
        let patched = self.of::<K>().patch(&name, &params, &Patch::Merge(patch)).await;
        took_effect::<K>("update", &name, patched.map(drop))
    }

    /// Deletes the object unless it has changed or is already being deleted. Returns whether this
    /// call deleted it.
    pub async fn delete<K: Object>(
        &self,
        object: &K,
        dependents: PropagationPolicy,
    ) -> Result<bool, ReconcileError> {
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
        took_effect::<K>("delete", &name, self.of::<K>().delete(&name, &params).await.map(drop))
    }

    /// Logs an Event and publishes it. A failure is only logged: an Event is not worth a retry.
    pub async fn publish(
        &self,
        regarding: &ObjectReference,
        related: Option<ObjectReference>,
        event: SinkEvent,
    ) {
        let SinkEvent { type_, reason, mut note } = event;
        // The recorder folds Events into one series if all but their notes agree. Each column is to
        // have an Event of its own.
        let action = match reason {
            Reason::ColumnAdded => note[..note.floor_char_boundary(MAX_ACTION_BYTES)].into(),
            _ => "Reconcile".into(),
        };
        let reason = reason.to_string();
        if type_ == EventType::Warning {
            warn!(reason, "{note}");
        } else {
            info!(reason, "{note}");
        }
        note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
        let event = Event { type_, reason, note: Some(note), action, secondary: related };
        if let Err(error) = self.context.recorder.publish(&event, regarding).await {
            warn!(%error, "cannot publish an Event");
        }
    }
}

/// Whether a write took effect. A conflict or a missing object is no error: it means that the cache
/// is behind, and the cache's update brings another pass.
fn took_effect<K: Object>(
    verb: &str,
    name: &str,
    result: kube::Result<()>,
) -> Result<bool, ReconcileError> {
    match result {
        Ok(()) => Ok(true),
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(false),
        Err(error) => Err(ReconcileError::of::<K>(verb, name, error)),
    }
}
