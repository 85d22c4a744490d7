//! Watches and caches every sink, and every object that has [`names::OWNER_LABEL`].

use std::sync::Arc;

use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use tracing::warn;

use super::SinkKey;
use super::api::Object;
use crate::snapshot::SinkObjects;
use crate::validate::StoredSink;
use crate::{names, pods};

/// Yields a sink's key whenever one of its objects changes.
pub type Changes = SelectAll<BoxStream<'static, SinkKey>>;

pub struct Cache {
    sinks: Store<StoredSink>,
    config_maps: Store<ConfigMap>,
    services: Store<Service>,
    budgets: Store<PodDisruptionBudget>,
    stateful_sets: Store<StatefulSet>,
    pods: Store<Pod>,
    claims: Store<PersistentVolumeClaim>,
    jobs: Store<Job>,
}

impl Cache {
    /// Watches `namespace`, where `None` is every namespace. The cache fills and stays fresh only
    /// while the changes are being read.
    pub fn watch(client: &Client, namespace: Option<&str>) -> (Self, Changes) {
        let mut watches = Watches { client, namespace, changes: Changes::new() };
        let cache = Self {
            sinks: watches.add(None, |_| {}),
            config_maps: watches.owned(|config: &mut ConfigMap| config.data = None),
            services: watches.owned(|_| {}),
            budgets: watches.owned(|_| {}),
            stateful_sets: watches.owned(|set: &mut StatefulSet| {
                if let Some(spec) = &mut set.spec {
                    spec.template = Default::default();
                    spec.volume_claim_templates = None;
                }
            }),
            pods: watches.owned(pods::slim),
            claims: watches.owned(|_| {}),
            jobs: watches.owned(|job: &mut Job| job.spec = None),
        };
        (cache, watches.changes)
    }

    /// Whether every kind has been listed. Until then, an absent object means nothing.
    pub fn is_filled(&self) -> bool {
        fn is_filled<K: Object>(store: &Store<K>) -> bool {
            matches!(store.wait_until_ready().now_or_never(), Some(Ok(())))
        }
        is_filled(&self.sinks)
            && is_filled(&self.config_maps)
            && is_filled(&self.services)
            && is_filled(&self.budgets)
            && is_filled(&self.stateful_sets)
            && is_filled(&self.pods)
            && is_filled(&self.claims)
            && is_filled(&self.jobs)
    }

    pub fn read(&self, key: &SinkKey) -> SinkObjects {
        fn get<K: Object>(store: &Store<K>, key: &SinkKey, name: &str) -> Option<Arc<K>> {
            store.get(&ObjectRef::new(name).within(&key.namespace))
        }
        fn owned<K: Object>(store: &Store<K>, key: &SinkKey) -> Vec<Arc<K>> {
            let mut objects = store.state_filter(|object| {
                object.meta().namespace.as_ref() == Some(&key.namespace)
                    && object.labels().get(names::OWNER_LABEL) == Some(&key.name)
            });
            objects.sort_by(|a, b| a.meta().name.cmp(&b.meta().name));
            objects
        }
        let child = names::child(&key.name);
        SinkObjects {
            sink: get(&self.sinks, key, &key.name),
            config_map: get(&self.config_maps, key, &child),
            service: get(&self.services, key, &child),
            budget: get(&self.budgets, key, &child),
            stateful_set: get(&self.stateful_sets, key, &child),
            pods: owned(&self.pods, key),
            claims: owned(&self.claims, key),
            jobs: owned(&self.jobs, key),
        }
    }
}

/// Starts the watches, and gathers their changes into one stream.
struct Watches<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    changes: Changes,
}

impl Watches<'_> {
    /// Watches the objects of one kind that belong to a sink.
    fn owned<K: Object>(&mut self, slim: fn(&mut K)) -> Store<K> {
        self.add(Some(names::OWNER_LABEL), slim)
    }

    /// Watches the objects whose `label` names their sink or, without a label, the sinks
    /// themselves. `slim` drops what the operator never reads before an object is cached.
    fn add<K: Object>(&mut self, label: Option<&'static str>, slim: fn(&mut K)) -> Store<K> {
        let api = match self.namespace {
            Some(namespace) => Api::<K>::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let key_of = move |object: &K| {
            let name = match label {
                Some(label) => object.labels().get(label)?.clone(),
                None => object.name_any(),
            };
            Some(SinkKey { namespace: object.namespace()?, name })
        };
        let config =
            watcher::Config { label_selector: label.map(Into::into), ..Default::default() };
        let (store, writer) = reflector::store();
        let reader = store.clone();
        let events =
            watcher::watcher(api, config.page_size(50)).default_backoff().modify(move |object| {
                object.meta_mut().managed_fields = None;
                object.annotations_mut().remove("kubectl.kubernetes.io/last-applied-configuration");
                slim(object);
            });
        let keys = events.reflect(writer).flat_map(move |event| {
            stream::iter(match event {
                Ok(Event::Apply(object) | Event::Delete(object)) => Vec::from_iter(key_of(&object)),
                // A list reaches the store only when it is complete.
                Ok(Event::InitDone) => {
                    reader.state().iter().filter_map(|object| key_of(object)).collect()
                }
                Ok(Event::Init | Event::InitApply(_)) => Vec::new(),
                Err(error) => {
                    warn!(%error, kind = %K::kind(&()), "a watch failed");
                    Vec::new()
                }
            })
        });
        self.changes.push(keys.boxed());
        store
    }
}
