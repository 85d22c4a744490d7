//! Builds the CustomResourceDefinition: the schema that the types derive, plus the limits, rules
//! and columns that only an API server enforces or shows.

use std::borrow::Cow;

use kube::CustomResourceExt;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::spec::validate::{MAX_REPLICAS, MAX_SHARDS, MAX_WEIGHT, MAX_WORKERS};
use crate::spec::{ClickHouseSink, Duration, Scalar, Size};

macro_rules! schema {
    ($name:ident, $schema:tt) => {
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema!(Duration, {
    "type": "string",
    "minLength": 2,
    "maxLength": 32,
    "pattern": r"^(([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?|[0-9]{1,5}\.[0-9]{1,3}[dhms])$",
});
schema!(Size, {
    "x-kubernetes-int-or-string": true,
    "minimum": 1,
    "maxLength": 32,
    "pattern": r"^[0-9]+(\.[0-9]+)?(k|[MGT]|[KMGT]i)?$",
});
schema!(Scalar, { "x-kubernetes-int-or-string": true });

/// The CRD of `ClickHouseSink`, as it is published in `clickhousesinks.yaml`.
pub fn definition() -> Value {
    let mut crd = json!(ClickHouseSink::crd());
    // Deleting the CRD would delete every sink.
    crd["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    let version = &mut crd["spec"]["versions"][0];
    version["additionalPrinterColumns"] = printer_columns();
    version["subresources"]["scale"] = json!({
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.pods.total",
        "labelSelectorPath": ".status.selector",
    });
    let root = &mut version["schema"]["openAPIV3Schema"];
    forbid_nulls(root);
    for (path, keywords) in limits() {
        let schema = schema_at(root, path);
        for (keyword, value) in keywords.as_object().into_iter().flatten() {
            schema[keyword] = value.clone();
        }
    }
    for CelRule { path, rule, message } in RULES {
        let rules = &mut schema_at(root, path)["x-kubernetes-validations"];
        let mut all = rules.as_array().cloned().unwrap_or_default();
        all.push(json!({"rule": rule, "message": message}));
        *rules = all.into();
    }
    crd
}

/// Removes `nullable` everywhere. The API server then treats a null as an absent field, and gives
/// the field its default.
fn forbid_nulls(schema: &mut Value) {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.remove("nullable");
        for nested in keywords.values_mut() {
            forbid_nulls(nested);
        }
    }
}

/// The schema at a dotted path, in which `*` stands for a list's items.
fn schema_at<'a>(root: &'a mut Value, path: &str) -> &'a mut Value {
    path.split_terminator('.').fold(root, |schema, step| match step {
        "*" => &mut schema["items"],
        name => &mut schema["properties"][name],
    })
}

/// The schema keywords to add, by the path of their field.
fn limits() -> Vec<(&'static str, Value)> {
    let keyed_by =
        |key| json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]});
    let not_empty = json!({"minLength": 1});
    let urls = json!({"minItems": 1, "maxItems": MAX_REPLICAS});
    let port = json!({"minimum": 1024, "maximum": 65535});
    let object_name = json!({
        "maxLength": 253,
        "pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
    });
    let quantity = json!({"minimum": 0, "pattern": r"^[0-9]+(\.[0-9]+)?([mkMGT]|[KMGT]i)?$"});
    // The operator checks what these hold.
    let any_value = json!({"x-kubernetes-preserve-unknown-fields": true});
    let any_object = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    vec![
        ("spec.clickhouse.urls", urls.clone()),
        ("spec.clickhouse.urls.*", json!({"maxLength": 2048})),
        ("spec.clickhouse.shards", json!({"minItems": 1, "maxItems": MAX_SHARDS})),
        ("spec.clickhouse.shards.*.name", json!({"maxLength": 63, "pattern": "^[-A-Za-z0-9_.]+$"})),
        ("spec.clickhouse.shards.*.urls", urls),
        // The API server limits a rule's cost, which here is this length times the largest number
        // of URLs in all shards.
        ("spec.clickhouse.shards.*.urls.*", json!({"maxLength": 512})),
        ("spec.clickhouse.shards.*.weight", json!({"maximum": MAX_WEIGHT})),
        ("spec.clickhouse.database", not_empty.clone()),
        ("spec.clickhouse.credentialsSecretRef.name", object_name.clone()),
        ("spec.clickhouse.tlsSecretRef.name", object_name.clone()),
        ("spec.tables", keyed_by("name")),
        ("spec.tables", json!({"minItems": 1, "maxItems": 256})),
        ("spec.tables.*.name", json!({"minLength": 1, "maxLength": 255})),
        ("spec.tables.*.database", not_empty.clone()),
        ("spec.tables.*.shardBy", json!({"minLength": 1, "maxLength": 1024})),
        ("spec.tables.*.recordsAt", not_empty.clone()),
        ("spec.tables.*.columns", keyed_by("name")),
        ("spec.tables.*.columns.*.name", not_empty.clone()),
        ("spec.tables.*.columns.*.from", not_empty.clone()),
        ("spec.tables.*.columns.*.value", any_value),
        ("spec.tables.*.columns.*.type", not_empty.clone()),
        ("spec.tables.*.columns.*.timeFormat", not_empty),
        ("spec.batch.maxRows", json!({"minimum": 1})),
        ("spec.batch.maxInsertsPerSecond", json!({"minimum": 0.001})),
        ("spec.workers", json!({"minimum": 1, "maximum": MAX_WORKERS})),
        ("spec.retry.maxRetries", json!({"maximum": u32::MAX})),
        ("spec.spill.storageClassName", object_name.clone()),
        ("spec.deadLetters.table", json!({"minLength": 1, "maxLength": 255})),
        ("spec.ingest.port", port.clone()),
        ("spec.ingest.adminPort", port),
        ("spec.ingest.tokenSecretRef.name", object_name.clone()),
        ("spec.ingest.tlsSecretRef.name", object_name),
        ("spec.replicas", json!({"maximum": 1000})),
        ("spec.resources.requests.cpu", quantity.clone()),
        ("spec.resources.requests.memory", quantity.clone()),
        ("spec.resources.limits.cpu", quantity.clone()),
        ("spec.resources.limits.memory", quantity),
        ("spec.scheduling.affinity", any_object.clone()),
        ("spec.scheduling.topologySpreadConstraints", json!({"items": any_object})),
        ("status.conditions", keyed_by("type")),
        ("status.conditions", json!({"maxItems": 32})),
    ]
}

const URL_RULE: &str = "self.matches('^https?://[^/?#@ ]+(/[^?#]*)?$')";
const URL_FIX: &str =
    "give an http or https URL without a user, password or query; use credentialsSecretRef";

/// A rule that the API server enforces.
struct CelRule {
    /// The field that is `self` in the rule, as [`schema_at`] takes it.
    path: &'static str,
    rule: &'static str,
    /// What a user who breaks the rule is told.
    message: &'static str,
}

const RULES: &[CelRule] = &[
    CelRule {
        path: "",
        // A StatefulSet's name has 52 characters at most, and a Service's begins with a letter.
        rule: "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,43}[a-z0-9])?$')",
        message: "the name must begin with a letter and have at most 45 lower-case letters, \
                  digits and '-'",
    },
    CelRule {
        path: "spec",
        rule: "self.mode != 'Standalone' || self.ingest.anonymous || \
               has(self.ingest.tokenSecretRef)",
        message: "a Standalone sink needs ingest.tokenSecretRef, or ingest.anonymous: true",
    },
    CelRule {
        path: "spec",
        rule: "self.mode != 'Sidecar' || (self.replicas == 1 && !has(self.scheduling))",
        message: "replicas and scheduling are for Standalone sinks; a sidecar follows its pod",
    },
    CelRule {
        path: "spec",
        rule: "!has(self.deadLetters.table) || \
               self.tables.all(t, t.name != self.deadLetters.table)",
        message: "deadLetters.table must not be one of spec.tables",
    },
    CelRule {
        path: "spec",
        rule: "self.replicas <= 1 || self.tables.all(t, !has(t.changelog))",
        message: "a sink with a changelog has one replica, since only one spill keeps its \
                  changes in order",
    },
    CelRule {
        path: "spec.tables.*.changelog",
        rule: "self.format == 'Debezium' || !has(self.decimals)",
        message: "decimals is only for the format Debezium",
    },
    CelRule {
        path: "spec.mode",
        rule: "self == oldSelf",
        message: "mode cannot be changed; create another sink",
    },
    CelRule {
        path: "spec",
        rule: "has(self.clickhouse.shards) || self.tables.all(t, !has(t.shardBy))",
        message: "shardBy needs clickhouse.shards",
    },
    CelRule {
        path: "spec.clickhouse",
        rule: "has(self.urls) != has(self.shards)",
        message: "give either urls or shards",
    },
    CelRule { path: "spec.clickhouse.urls.*", rule: URL_RULE, message: URL_FIX },
    CelRule { path: "spec.clickhouse.shards.*.urls.*", rule: URL_RULE, message: URL_FIX },
    CelRule {
        path: "spec.spill.type",
        rule: "self == oldSelf",
        message: "spill.type cannot be changed; create another sink",
    },
    CelRule {
        path: "spec.spill",
        rule: "self.type == 'Persistent' || !has(self.storageClassName)",
        message: "an Ephemeral spill has no storage class",
    },
    CelRule {
        path: "",
        rule: "!quantity(string(self.spec.spill.size))\
               .isLessThan(quantity(string(oldSelf.spec.spill.size))) || \
               (has(oldSelf.status) && has(oldSelf.status.conditions) && \
               oldSelf.status.conditions.exists(c, c.reason == 'ClaimNotExpanded'))",
        message: "spec.spill.size cannot shrink, except while the sink is ClaimNotExpanded",
    },
    CelRule {
        path: "spec.ingest",
        rule: "self.port != self.adminPort",
        message: "port and adminPort must differ",
    },
    CelRule {
        path: "spec.ingest",
        rule: "!(self.anonymous && has(self.tokenSecretRef))",
        message: "remove either anonymous or tokenSecretRef",
    },
    CelRule {
        path: "spec.resources",
        rule: "!has(self.requests) || !has(self.requests.memory) || !has(self.limits) || \
               !has(self.limits.memory) || \
               !quantity(string(self.limits.memory))\
               .isLessThan(quantity(string(self.requests.memory)))",
        message: "the memory limit must not be below the request",
    },
];

fn printer_columns() -> Value {
    let condition = |name, field| format!(".status.conditions[?(@.type==\"{name}\")].{field}");
    json!([
        {"name": "Mode", "type": "string", "jsonPath": ".spec.mode"},
        {"name": "Ready", "type": "string", "jsonPath": condition("Ready", "status")},
        {"name": "Delivering", "type": "string", "jsonPath": condition("Delivering", "status")},
        {"name": "Pods", "type": "integer", "jsonPath": ".status.pods.ready"},
        {"name": "Backlog", "type": "integer", "jsonPath": ".status.backlogRows"},
        {"name": "Draining", "type": "integer", "jsonPath": ".status.claims.draining"},
        {"name": "Guarantee", "type": "string", "jsonPath": ".status.guarantee"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Reason", "type": "string", "jsonPath": condition("Ready", "reason"), "priority": 1},
        {"name": "Dead-letters", "type": "integer", "jsonPath": ".status.deadLetters", "priority": 1},
        {"name": "Outdated", "type": "integer", "jsonPath": ".status.pods.outdated", "priority": 1},
        {"name": "Spill", "type": "string", "jsonPath": ".spec.spill.type", "priority": 1},
        {"name": "URL", "type": "string", "jsonPath": ".status.url", "priority": 1},
    ])
}
