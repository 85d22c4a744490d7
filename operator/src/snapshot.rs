//! What one pass knows about a sink, as plain data that decisions can be made from.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Resource;

use crate::build::ValidSink;
use crate::settings::OperatorSettings;
use crate::validate::StoredSink;

/// The cached objects that bear one sink's name. They may lag behind the API.
#[derive(Default)]
pub struct SinkObjects {
    pub sink: Option<Arc<StoredSink>>,
    pub config_map: Option<Arc<ConfigMap>>,
    pub service: Option<Arc<Service>>,
    pub budget: Option<Arc<PodDisruptionBudget>>,
    pub stateful_set: Option<Arc<StatefulSet>>,
    /// Sorted by name.
    pub pods: Vec<Arc<Pod>>,
    /// Sorted by name.
    pub claims: Vec<Arc<PersistentVolumeClaim>>,
    pub jobs: Vec<Arc<Job>>,
}

impl SinkObjects {
    /// Whether there is nothing left to look after.
    pub fn is_empty(&self) -> bool {
        self.sink.is_none() && self.claims.is_empty()
    }

    /// The sink, if it exists and is not being deleted.
    pub fn undeleted_sink(&self) -> Option<&StoredSink> {
        self.sink.as_deref().filter(|sink| sink.meta().deletion_timestamp.is_none())
    }

    /// The sink and the time of its deletion, if it is being deleted.
    pub fn deleted_sink(&self) -> Option<(&StoredSink, Timestamp)> {
        let sink = self.sink.as_deref()?;
        Some((sink, sink.meta().deletion_timestamp.as_ref()?.0))
    }
}

/// What the steps of one pass decide from.
pub struct SinkSnapshot<'a> {
    /// The sink's name. The sink itself may be gone.
    pub name: &'a str,
    pub settings: &'a OperatorSettings,
    pub objects: &'a SinkObjects,
    /// `None` if the sink is gone or invalid. A sink that is being deleted can still be valid.
    pub valid_sink: Option<ValidSink<'a>>,
    pub now: Timestamp,
}
