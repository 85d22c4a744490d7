//! Lists pods, and reads what a pod says about its chsink container and its claims.

use std::net::{IpAddr, SocketAddr};

use chsink_crds::report::Remains;
use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, ContainerStatus, Pod, Volume,
};
use kube::Api;
use kube::api::ListParams;

use crate::names::{self, Role};

/// Lists the pods that `selector` selects a page at a time, and keeps what `pick` makes of each.
pub async fn list<T>(
    api: &Api<Pod>,
    selector: &str,
    pick: impl Fn(Pod) -> Option<T>,
) -> kube::Result<Vec<T>> {
    let mut picked = Vec::new();
    let mut params = ListParams::default().labels(selector).limit(50);
    loop {
        let page = api.list(&params).await?;
        picked.extend(page.items.into_iter().filter_map(&pick));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(picked);
        }
    }
}

/// The chsink container, which is an init container in an injected pod.
pub fn container(pod: &Pod) -> Option<&Container> {
    let spec = pod.spec.as_ref()?;
    let mut containers = spec.init_containers.iter().flatten().chain(&spec.containers);
    containers.find(|container| container.name == names::CONTAINER)
}

fn container_status(pod: &Pod) -> Option<&ContainerStatus> {
    let status = pod.status.as_ref()?;
    let mut statuses =
        status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    statuses.find(|container| container.name == names::CONTAINER)
}

fn termination(pod: &Pod) -> Option<&ContainerStateTerminated> {
    // `lastState` would describe a process that has since been replaced.
    container_status(pod)?.state.as_ref()?.terminated.as_ref()
}

pub fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

/// Whether the pod can never write to its spill again.
pub fn finished(pod: &Pod) -> bool {
    // A drain is never restarted, but a mesh's proxy may keep its pod running.
    matches!(phase(pod), "Succeeded" | "Failed")
        || (Role::Drain.is_of(pod) && termination(pod).is_some())
}

/// Whether the pod takes rows, or is about to.
pub fn serving(pod: &Pod) -> bool {
    !Role::Drain.is_of(pod) && !finished(pod) && pod.metadata.deletion_timestamp.is_none()
}

/// Whether the chsink container is ready, whatever the rest of the pod is.
pub fn ready(pod: &Pod) -> bool {
    container_status(pod).is_some_and(|status| status.ready)
}

/// What a finished pod left in its spill. `None` without a readable termination message.
pub fn remains(pod: &Pod) -> Option<Remains> {
    let message = termination(pod).filter(|_| finished(pod))?.message.as_ref()?;
    serde_json::from_str(message).ok()
}

fn volumes(pod: &Pod) -> impl Iterator<Item = &Volume> {
    pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten())
}

fn claim_name(volume: &Volume) -> Option<&str> {
    Some(&volume.persistent_volume_claim.as_ref()?.claim_name)
}

pub fn mounts(pod: &Pod, claim: &str) -> bool {
    volumes(pod).any(|volume| claim_name(volume) == Some(claim))
}

/// The name of the claim that holds the pod's spill. `None` if the spill is ephemeral.
pub fn spill_claim(pod: &Pod) -> Option<&str> {
    volumes(pod).filter(|volume| volume.name == names::SPILL_VOLUME).find_map(claim_name)
}

/// Where the running container answers `/status`.
pub fn admin_address(pod: &Pod) -> Option<SocketAddr> {
    if container_status(pod)?.started != Some(true) {
        return None;
    }
    let ip: IpAddr = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?;
    let mut ports = container(pod)?.ports.iter().flatten();
    let port = ports.find(|port| port.name.as_deref() == Some(names::ADMIN_PORT))?;
    Some((ip, port.container_port.try_into().ok()?).into())
}

/// Why the container does not run. `None` if it does, or is only starting normally.
pub fn failure(pod: &Pod) -> Option<&str> {
    let state = container_status(pod)?.state.as_ref()?;
    // Between its restarts, a container that keeps exiting shows as terminated for a while.
    let of_exit =
        || state.terminated.as_ref().filter(|exit| exit.exit_code != 0)?.reason.as_deref();
    let reason =
        state.waiting.as_ref().map_or_else(of_exit, |waiting| waiting.reason.as_deref())?;
    (!matches!(reason, "ContainerCreating" | "PodInitializing")).then_some(reason)
}

/// Whether a command can be run in the container.
pub fn running(pod: &Pod) -> bool {
    container_status(pod).and_then(|status| status.state.as_ref()?.running.as_ref()).is_some()
}

/// Whether the pod was made for the container that `current` is the fingerprint of.
pub fn is_current(pod: &Pod, current: &str) -> bool {
    names::annotation(pod, names::FINGERPRINT) == Some(current)
}

/// Drops what the operator never reads, above all the application's environment.
pub fn slim(pod: &mut Pod) {
    if let Some(annotations) = &mut pod.metadata.annotations {
        let read = [names::FINGERPRINT, names::GENERATION, names::SHARES];
        annotations.retain(|key, _| read.contains(&key.as_str()));
    }
    let is_chsink = |name: &String| name == names::CONTAINER;
    if let Some(spec) = &mut pod.spec {
        spec.affinity = None;
        for containers in spec.init_containers.iter_mut().chain([&mut spec.containers]) {
            containers.retain(|container| is_chsink(&container.name));
            containers.shrink_to_fit();
            for container in containers {
                let Container { name, ports, security_context, .. } = std::mem::take(container);
                *container = Container { name, ports, security_context, ..Container::default() };
            }
        }
        if let Some(volumes) = &mut spec.volumes {
            volumes.retain(|volume| volume.persistent_volume_claim.is_some());
            volumes.shrink_to_fit();
        }
    }
    if let Some(status) = &mut pod.status {
        status.conditions = None;
        for statuses in
            status.init_container_statuses.iter_mut().chain(&mut status.container_statuses)
        {
            statuses.retain(|container| is_chsink(&container.name));
            statuses.shrink_to_fit();
            for container in statuses {
                container.allocated_resources = None;
                container.resources = None;
                container.volume_mounts = None;
            }
        }
    }
}
