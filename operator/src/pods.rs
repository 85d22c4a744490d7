//! What a pod says about its chsink container.

use std::net::{IpAddr, SocketAddr};

use chsink_crds::report::Remains;
use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, ContainerStatus, Pod};

use crate::names::{self, Role};

pub fn container(pod: &Pod) -> Option<&Container> {
    let spec = pod.spec.as_ref()?;
    let mut all = spec.init_containers.iter().flatten().chain(&spec.containers);
    all.find(|container| container.name == names::CONTAINER)
}

fn container_status(pod: &Pod) -> Option<&ContainerStatus> {
    let status = pod.status.as_ref()?;
    let mut all = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    all.find(|container| container.name == names::CONTAINER)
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

pub fn ready(pod: &Pod) -> bool {
    container_status(pod).is_some_and(|status| status.ready)
}

/// What a finished pod left in its spill, if it said.
pub fn remains(pod: &Pod) -> Option<Remains> {
    let message = termination(pod).filter(|_| finished(pod))?.message.as_ref()?;
    serde_json::from_str(message).ok()
}

/// The names of the pod's claims, each with its volume's.
fn claims(pod: &Pod) -> impl Iterator<Item = (&str, &str)> {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    volumes.filter_map(|volume| {
        Some((&*volume.persistent_volume_claim.as_ref()?.claim_name, &*volume.name))
    })
}

pub fn mounts(pod: &Pod, claim: &str) -> bool {
    claims(pod).any(|(name, _)| name == claim)
}

pub fn spill_claim(pod: &Pod) -> Option<&str> {
    claims(pod).find_map(|(name, volume)| (volume == names::SPILL_VOLUME).then_some(name))
}

/// Where the running container answers `/status`.
pub fn admin_address(pod: &Pod) -> Option<SocketAddr> {
    container_status(pod).filter(|status| status.started == Some(true))?;
    let ip: IpAddr = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?;
    let mut ports = container(pod)?.ports.iter().flatten();
    let port = ports.find(|port| port.name.as_deref() == Some(names::ADMIN_PORT))?;
    Some((ip, port.container_port.try_into().ok()?).into())
}

/// Why the container is not running, when it is more than a normal start.
pub fn failure(pod: &Pod) -> Option<&str> {
    let reason = container_status(pod)?.state.as_ref()?.waiting.as_ref()?.reason.as_deref()?;
    (!matches!(reason, "ContainerCreating" | "PodInitializing")).then_some(reason)
}

/// Drops what the operator never reads, above all the application's environment.
pub fn slim(pod: &mut Pod) {
    let ours = |name: &String| name == names::CONTAINER;
    if let Some(annotations) = &mut pod.metadata.annotations {
        annotations.retain(|key, _| key == names::FINGERPRINT || key == names::GENERATION);
    }
    if let Some(spec) = &mut pod.spec {
        spec.affinity = None;
        for containers in spec.init_containers.iter_mut().chain([&mut spec.containers]) {
            containers.retain(|container| ours(&container.name));
            containers.shrink_to_fit();
        }
        if let Some(volumes) = &mut spec.volumes {
            volumes.retain(|volume| volume.persistent_volume_claim.is_some());
            volumes.shrink_to_fit();
        }
    }
    if let Some(status) = &mut pod.status {
        status.conditions = None;
        for all in status.init_container_statuses.iter_mut().chain(&mut status.container_statuses) {
            all.retain(|container| ours(&container.name));
            all.shrink_to_fit();
        }
    }
}
