//! The watched objects: every sink, and whatever has [`names::OWNER_LABEL`].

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

use super::Key;
use super::api::Object;
use crate::validate::StoredSink;
use crate::{names, pods};

/// The names of sinks, as their objects change.
pub type Changes = SelectAll<BoxStream<'static, Key>>;

pub struct Cache {
    sinks: Store<StoredSink>,
    config_maps: Store<ConfigMap>,
    services: Store<Service>,
    budgets: Store<PodDisruptionBudget>,
    sets: Store<StatefulSet>,
    pods: Store<Pod>,
    claims: Store<PersistentVolumeClaim>,
    jobs: Store<Job>,
}

/// Everything that bears one sink's name. It may lag behind the API.
pub struct Objects {
    pub sink: Option<Arc<StoredSink>>,
    pub config_map: Option<Arc<ConfigMap>>,
    pub service: Option<Arc<Service>>,
    pub budget: Option<Arc<PodDisruptionBudget>>,
    pub set: Option<Arc<StatefulSet>>,
    /// By name.
    pub pods: Vec<Arc<Pod>>,
    /// By name.
    pub claims: Vec<Arc<PersistentVolumeClaim>>,
    pub jobs: Vec<Arc<Job>>,
}

impl Objects {
    /// Whether there is nothing left to look after.
    pub fn is_empty(&self) -> bool {
        self.sink.is_none() && self.claims.is_empty()
    }
}

impl Cache {
    /// The cache fills, and stays fresh, while the changes are being read.
    pub fn watch(client: &Client, namespace: Option<&str>) -> (Self, Changes) {
        let mut watches = Watches { client, namespace, changes: Changes::new() };
        let cache = Self {
            sinks: watches.add(None, |_| {}),
            config_maps: watches.owned(|config: &mut ConfigMap| config.data = None),
            services: watches.owned(|_| {}),
            budgets: watches.owned(|_| {}),
            sets: watches.owned(|set: &mut StatefulSet| {
                if let Some(spec) = &mut set.spec {
                    (spec.template, spec.volume_claim_templates) = Default::default();
                }
            }),
            pods: watches.owned(pods::slim),
            claims: watches.owned(|_| {}),
            jobs: watches.owned(|job: &mut Job| job.spec = None),
        };
        (cache, watches.changes)
    }

    /// Whether every kind has been listed. Until then, an absent object means nothing.
    pub fn filled(&self) -> bool {
        fn filled<K: Object>(store: &Store<K>) -> bool {
            matches!(store.wait_until_ready().now_or_never(), Some(Ok(())))
        }
        filled(&self.sinks)
            && filled(&self.config_maps)
            && filled(&self.services)
            && filled(&self.budgets)
            && filled(&self.sets)
            && filled(&self.pods)
            && filled(&self.claims)
            && filled(&self.jobs)
    }

    pub fn read(&self, key: &Key) -> Objects {
        fn get<K: Object>(store: &Store<K>, key: &Key, name: &str) -> Option<Arc<K>> {
            store.get(&ObjectRef::new(name).within(&key.namespace))
        }
        fn owned<K: Object>(store: &Store<K>, key: &Key) -> Vec<Arc<K>> {
            let mut objects = store.state_filter(|object| {
                object.meta().namespace.as_ref() == Some(&key.namespace)
                    && object.labels().get(names::OWNER_LABEL) == Some(&key.name)
            });
            objects.sort_by(|a, b| a.meta().name.cmp(&b.meta().name));
            objects
        }
        let child = names::child(&key.name);
        Objects {
            sink: get(&self.sinks, key, &key.name),
            config_map: get(&self.config_maps, key, &child),
            service: get(&self.services, key, &child),
            budget: get(&self.budgets, key, &child),
            set: get(&self.sets, key, &child),
            pods: owned(&self.pods, key),
            claims: owned(&self.claims, key),
            jobs: owned(&self.jobs, key),
        }
    }
}

struct Watches<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    changes: Changes,
}

impl Watches<'_> {
    fn owned<K: Object>(&mut self, slim: fn(&mut K)) -> Store<K> {
        self.add(Some(names::OWNER_LABEL), slim)
    }

    /// Watches the objects whose `label` names their sink or, without one, the sinks themselves.
    fn add<K: Object>(&mut self, label: Option<&'static str>, slim: fn(&mut K)) -> Store<K> {
        let api = match self.namespace {
            Some(namespace) => Api::<K>::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let key = move |object: &K| {
            let name = match label {
                Some(label) => object.labels().get(label)?.clone(),
                None => object.name_any(),
            };
            Some(Key { namespace: object.namespace()?, name })
        };
        let config =
            watcher::Config { label_selector: label.map(Into::into), ..Default::default() };
        let (store, writer) = reflector::store();
        let listed = store.clone();
        let events =
            watcher::watcher(api, config.page_size(50)).default_backoff().modify(move |it| {
                it.meta_mut().managed_fields = None;
                it.annotations_mut().remove("kubectl.kubernetes.io/last-applied-configuration");
                slim(it);
            });
        let keys = events.reflect(writer).flat_map(move |event| {
            stream::iter(match event {
                Ok(Event::Apply(object) | Event::Delete(object)) => Vec::from_iter(key(&object)),
                // A list reaches the store only when it is complete.
                Ok(Event::InitDone) => listed.state().iter().filter_map(|it| key(it)).collect(),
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
