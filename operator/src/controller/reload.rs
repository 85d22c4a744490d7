//! The step that hurries a new manifest to the pods that run an earlier one.

use serde_json::json;

use super::api::{ReconcileError, SinkApi};
use crate::names;
use crate::snapshot::SinkObjects;
use crate::status::PodView;

/// Annotates the pods that report an earlier manifest than the ConfigMap holds. The kubelet then
/// updates their volumes at once, where it could otherwise take a minute and a half.
pub async fn annotate_lagging_pods(
    api: &SinkApi,
    objects: &SinkObjects,
    pods: &[PodView<'_>],
) -> Result<(), ReconcileError> {
    let Some(config_map) = objects.config_map.as_deref() else { return Ok(()) };
    let Some(generation) = names::annotation(config_map, names::GENERATION) else { return Ok(()) };
    for &PodView { pod, report } in pods {
        let lags = report.is_some_and(|report| report.generation != generation.parse().ok());
        if lags && names::annotation(pod, names::GENERATION) != Some(generation) {
            let patch = json!({"metadata": {"annotations": {names::GENERATION: generation}}});
            api.merge(pod, patch).await?;
        }
    }
    Ok(())
}
