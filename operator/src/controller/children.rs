//! Applies the objects that a sink owns.

use std::collections::HashMap;

use chsink_crds::spec::Mode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams, PropagationPolicy};
use serde_json::Value;

use super::api::{Api, Failure, Object};
use super::cache::Objects;
use crate::build::{Sink, standalone};
use crate::names;

/// What was last applied, by kind. A child is applied again only when the sink or the child has
/// changed since, so defaults and other webhooks' edits cause no writes.
#[derive(Default)]
pub struct Children(HashMap<String, Applied>);

struct Applied {
    hash: String,
    /// The child's version before and after. The cache may still hold the first.
    versions: [Option<Version>; 2],
}

/// A generation, where the kind has one, ignores changes of status.
type Version = (Option<String>, Option<String>);

fn version(object: &impl Object) -> Version {
    let generation = object.meta().generation.map(|generation| generation.to_string());
    (object.uid(), generation.or_else(|| object.resource_version()))
}

impl Children {
    pub async fn apply(
        &mut self,
        api: &Api,
        sink: Sink<'_>,
        owner: &ObjectMeta,
        objects: &Objects,
    ) -> Result<(), Failure> {
        self.child(api, objects.config_map.as_deref(), sink.config_map(owner)).await?;
        if sink.spec.mode == Mode::Sidecar {
            return Ok(());
        }
        self.child(api, objects.service.as_deref(), standalone::service(sink, owner)).await?;
        self.child(api, objects.budget.as_deref(), standalone::budget(sink, owner)).await?;

        let desired = standalone::stateful_set(sink, owner);
        let claims = desired["metadata"]["annotations"][names::FINGERPRINT].as_str();
        match objects.set.as_deref() {
            Some(set) if set.metadata.deletion_timestamp.is_some() => Ok(()),
            // Its claim templates are immutable. The pods run on, and the next set adopts them.
            Some(set) if names::annotation(set, names::FINGERPRINT) != claims => {
                api.delete(set, PropagationPolicy::Orphan).await.map(drop)
            }
            set => self.child(api, set, desired).await,
        }
    }

    async fn child<K: Object>(
        &mut self,
        api: &Api,
        cached: Option<&K>,
        desired: Value,
    ) -> Result<(), Failure> {
        let (kind, name) = (K::kind(&()), names::child(&api.key.name));
        let (hash, before) = (names::hash(&desired.to_string()), cached.map(version));
        let last = self.0.get(&*kind).filter(|last| last.hash == hash);
        if before.is_some() && last.is_some_and(|last| last.versions.contains(&before)) {
            return Ok(());
        }
        if cached.is_none()
            && let Some(existing) = api.get::<K>(&name).await?
        {
            if existing.labels().get(names::OWNER_LABEL) != Some(&api.key.name) {
                let message = format!(
                    "{kind} {name} exists and was not made by chsink; delete it, or rename the sink"
                );
                return Err(Failure::stalled("NameTaken", message));
            }
            // The cache is behind, and its update brings another pass.
            return Ok(());
        }
        let params = PatchParams::apply(names::MANAGER).force();
        let applied = api.of::<K>().patch(&name, &params, &Patch::Apply(desired)).await;
        let after = version(&applied.map_err(|error| Failure::of::<K>("apply", &name, error))?);
        self.0.insert(kind.into(), Applied { hash, versions: [before, Some(after)] });
        Ok(())
    }
}
