//! Refuses a spec that would stop new pods, or that running ones would misread, before it is stored.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use chsink_crds::spec::{
    Changelog, Column, InvalidUtf8, LocalTimes, MatchFields, Mode, OutOfRange, SinkSpec, Table,
    UnknownFields, WhenFull,
};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::PostParams;
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::{Api, Client, ResourceExt};
use tokio::time::timeout;

use super::{DEADLINE, inject, is_safe_name};
use crate::build::{ValidSink, container, standalone};
use crate::settings::OperatorSettings;
use crate::{names, pods, validate};

/// What each check has found: the field at fault, and its fix. What Kubernetes cannot be asked about
/// passes.
type Faults = [Option<String>; 6];

pub async fn review(
    State((client, settings)): State<(Client, Arc<OperatorSettings>)>,
    Json(review): Json<AdmissionReview<DynamicObject>>,
) -> Json<AdmissionReview<DynamicObject>> {
    let response = match review.try_into() {
        Ok(request) => {
            let admitted = timeout(DEADLINE, admit(&client, &settings, &request)).await;
            admitted.unwrap_or_else(|_| AdmissionResponse::from(&request))
        }
        Err(error) => AdmissionResponse::invalid(error),
    };
    Json(response.into_review())
}

/// A check that the stored sink fails too gives only a warning, so that a person can mend one fault
/// at a time, or pause the sink.
async fn admit(
    client: &Client,
    settings: &OperatorSettings,
    request: &AdmissionRequest<DynamicObject>,
) -> AdmissionResponse {
    let mut response = AdmissionResponse::from(request);
    let Some(sink) = &request.object else { return response };
    let faults = find_faults(client, settings, sink).await;
    if faults.iter().all(Option::is_none) {
        return response;
    }
    let stored_faults = match &request.old_object {
        Some(stored) => find_faults(client, settings, stored).await,
        None => Faults::default(),
    };
    for (fault, stored_fault) in faults.into_iter().zip(stored_faults) {
        match (fault, stored_fault) {
            (Some(fault), None) => return response.deny(fault),
            (Some(fault), Some(_)) => response.warnings.get_or_insert_default().push(fault),
            (None, _) => {}
        }
    }
    response
}

async fn find_faults(client: &Client, settings: &OperatorSettings, sink: &DynamicObject) -> Faults {
    let only = |fault| [fault, None, None, None, None, None];
    let spec: SinkSpec = match serde_path_to_error::deserialize(&sink.data["spec"]) {
        Ok(spec) => spec,
        Err(error) => return only(Some(format!("spec.{}: {}", error.path(), error.inner()))),
    };
    let of_rules = validate::check(&spec, settings).err().map(|invalid| invalid.to_string());
    let name = &sink.name_any();
    let namespace = &sink.namespace().unwrap_or_default();
    if !is_safe_name(namespace) || !is_safe_name(name) {
        return only(of_rules);
    }
    let sink = ValidSink { name, spec: &spec, settings };
    let selector = format!("{}={name}", names::OWNER_LABEL);
    let faults_with =
        |pod: Pod| pods::serving(&pod).then(|| (port_in_use(&spec, &pod), misread_by(&spec, &pod)));
    let of_pods =
        pods::list(&Api::namespaced(client.clone(), namespace), &selector, faults_with).await;
    let of_pods = of_pods.unwrap_or_default();
    let has_producers = spec.mode == Mode::Sidecar && !of_pods.is_empty();
    [
        of_rules,
        spec.validate_time_formats().err().map(|invalid| invalid.to_string()),
        fault_of_trial(client, namespace, sink).await,
        of_pods.iter().find_map(|(port, _)| port.clone()),
        of_pods.iter().find_map(|(_, misread)| misread.clone()),
        if has_producers { missing_class(client, &spec).await } else { None },
    ]
}

/// What Kubernetes finds wrong with the parts of a pod that the spec passes on as they are.
async fn fault_of_trial(client: &Client, namespace: &str, sink: ValidSink<'_>) -> Option<String> {
    if sink.spec.scheduling.is_none() && sink.spec.pod_metadata.is_none() {
        return None;
    }
    let job: Job = serde_json::from_value(standalone::trial_job(sink)).ok()?;
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let created = Api::namespaced(client.clone(), namespace).create(&dry_run, &job).await;
    let Err(kube::Error::Api(refusal)) = created else { return None };
    let mut causes = refusal.details?.causes.into_iter();
    causes.find_map(|cause| Some(format!("{}: {}", field_of_spec(&cause.field)?, cause.message)))
}

/// The field of the sink that a field of the trial Job comes from.
fn field_of_spec(field_of_job: &str) -> Option<String> {
    let of_pod = field_of_job.strip_prefix("spec.template.")?;
    Some(match of_pod.strip_prefix("spec.") {
        Some(field) => format!("spec.scheduling.{field}"),
        None => format!("spec.podMetadata.{}", of_pod.trim_start_matches("metadata.")),
    })
}

/// A port of the sidecar that this producer has, whose next pod would then be refused.
fn port_in_use(spec: &SinkSpec, pod: &Pod) -> Option<String> {
    let why = inject::check_ports(&spec.ingest, pod.spec.as_ref()?).err()?;
    (spec.mode == Mode::Sidecar).then(|| format!("spec.ingest: in pod {}, {why}", pod.name_any()))
}

/// A field that the pod's release would ignore, and so store rows wrongly or when it must not.
fn misread_by(spec: &SinkSpec, pod: &Pod) -> Option<String> {
    // The first release's containers are those without this variable.
    let mut variables = pods::container(pod)?.env.iter().flatten();
    if variables.any(|variable| variable.name == container::ADMIN_URL_VARIABLE) {
        return None;
    }
    let columns = || spec.tables.iter().flat_map(|table| &table.columns);
    let is_of_pod = |from: &str| matches!(from, "$pod_name" | "$namespace" | "$node_name");
    let adds_columns = |table: &Table| table.unknown_fields == UnknownFields::AddColumn;
    let changelogs = || spec.tables.iter().filter_map(|table| table.changelog.as_ref());
    let keeps_clocks =
        |changelog: &Changelog| changelog.local_times == Some(LocalTimes::ColumnZone);
    let matches_loosely = |table: &Table| table.match_fields == Some(MatchFields::Loose);
    let replaces_bytes = |table: &Table| table.invalid_utf8 == Some(InvalidUtf8::Replace);
    let clamps = |column: &Column| column.out_of_range == Some(OutOfRange::Clamp);
    let (field, _) = [
        ("paused", spec.paused),
        ("tables[].database", spec.tables.iter().any(|table| table.database.is_some())),
        ("tables[].columns[].value", columns().any(|column| column.value.is_some())),
        ("tables[].columns[].from", columns().any(|it| it.from.as_deref().is_some_and(is_of_pod))),
        ("tables[].columns[].aliases", columns().any(|column| !column.aliases.is_empty())),
        ("tables[].ignoreFields", spec.tables.iter().any(|table| !table.ignore_fields.is_empty())),
        ("tables[].unknownFields", spec.tables.iter().any(adds_columns)),
        ("tables[].otlp", spec.tables.iter().any(|table| table.otlp.is_some())),
        ("tables[].recordsAt", spec.tables.iter().any(|table| table.records_at.is_some())),
        ("tables[].matchFields", spec.tables.iter().any(matches_loosely)),
        ("tables[].nullValues", spec.tables.iter().any(|table| !table.null_values.is_empty())),
        ("tables[].columns[].nullValues", columns().any(|column| !column.null_values.is_empty())),
        ("tables[].columns[].outOfRange", columns().any(clamps)),
        ("tables[].invalidUtf8", spec.tables.iter().any(replaces_bytes)),
        ("tables[].identicalRequests", spec.tables.iter().any(Table::drops_identical_requests)),
        ("tables[].changelog.sources", changelogs().any(|it| !it.sources.is_empty())),
        ("tables[].changelog.order", spec.tables.iter().any(Table::orders_by_arrival)),
        ("tables[].changelog.localTimes", changelogs().any(keeps_clocks)),
        ("deadLetters.whenFull", spec.dead_letters.when_full == Some(WhenFull::PushBack)),
    ]
    .into_iter()
    .find(|(_, is_used)| *is_used)?;
    Some(format!(
        "spec.{field}: pod {} runs an earlier release, which would ignore this; first replace the \
         pods that kubectl chsink status shows as outdated",
        pod.name_any()
    ))
}

/// A storage class that does not exist, for want of which every new producer would stay Pending.
async fn missing_class(client: &Client, spec: &SinkSpec) -> Option<String> {
    let name = spec.spill.storage_class_name.as_ref()?;
    // The CRD has held the name to a pattern that is safe in a URL.
    let class = Api::<StorageClass>::all(client.clone()).get_metadata_opt(name).await.ok()?;
    class.is_none().then(|| {
        format!("spec.spill.storageClassName: there is no storage class {name:?}; correct it, or create the class")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures;

    /// The field of `table` that a pod with these variables would misread.
    fn misread_field(mut table: Value, variables: Value) -> Option<String> {
        table["name"] = "t".into();
        let tables = vec![serde_json::from_value(table).unwrap()];
        let spec = SinkSpec { tables, ..fixtures::spec("") };
        let pod = json!({"spec": {"containers": [{"name": names::CONTAINER, "env": variables}]}});
        let fault = misread_by(&spec, &serde_json::from_value(pod).unwrap())?;
        fault.split_once(':').map(|(field, _)| field.into())
    }

    #[test]
    fn a_choice_that_the_first_release_would_ignore_is_refused_while_it_runs() {
        let out_of_range = |choice| json!({"columns": [{"name": "at", "outOfRange": choice}]});
        for (table, expected) in [
            (json!({"identicalRequests": "Drop"}), Some("spec.tables[].identicalRequests")),
            (json!({"identicalRequests": "Keep"}), None),
            (json!({"invalidUtf8": "Replace"}), Some("spec.tables[].invalidUtf8")),
            (json!({"invalidUtf8": "Reject"}), None),
            (out_of_range("Clamp"), Some("spec.tables[].columns[].outOfRange")),
            (out_of_range("Reject"), None),
        ] {
            assert_eq!(misread_field(table.clone(), json!([])).as_deref(), expected, "{table}");
            let of_this_release = json!([{"name": container::ADMIN_URL_VARIABLE}]);
            assert_eq!(misread_field(table, of_this_release), None);
        }
    }
}
