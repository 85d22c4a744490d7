//! A ClickHouseSink manifest, as it would be applied to a cluster.

use std::io::Read;
use std::path::Path;

use anyhow::{anyhow, bail};
use chsink_crds::spec::SinkSpec;
use serde::Deserialize;
use serde_json::Value;

const KIND: &str = "ClickHouseSink";
const API_VERSION: &str = "chsink.dev/v1";

#[derive(PartialEq)]
pub struct Manifest {
    pub generation: Option<i64>,
    pub spec: SinkSpec,
    /// A newer operator may write fields that this release does not know.
    pub unknown_fields: Vec<String>,
}

impl Manifest {
    pub fn of(spec: SinkSpec) -> Self {
        Self { generation: None, spec, unknown_fields: Vec::new() }
    }

    /// The file may hold other resources too, such as the sink's Secrets.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut text = String::new();
        chsink_core::reader::utf8(std::fs::File::open(path)?).read_to_string(&mut text)?;
        // The parser's full message quotes the lines around the fault, which may be a Secret's.
        let documents: Vec<Value> = serde_saphyr::from_multiple(&text)
            .map_err(|error| anyhow!("{}", error.without_snippet()))?;
        let sinks: Vec<_> = documents.iter().filter(|document| document["kind"] == KIND).collect();
        let [sink] = sinks.as_slice() else {
            bail!("expected one resource of kind {KIND}, found {}", sinks.len());
        };
        if sink["apiVersion"] != API_VERSION {
            bail!("expected apiVersion {API_VERSION}, found {}", sink["apiVersion"]);
        }

        let mut unknown_fields = Vec::new();
        let mut unknown = |field: serde_ignored::Path| unknown_fields.push(format!("spec.{field}"));
        let mut track = serde_path_to_error::Track::new();
        let spec = serde_path_to_error::Deserializer::new(&sink["spec"], &mut track);
        let spec = SinkSpec::deserialize(serde_ignored::Deserializer::new(spec, &mut unknown))
            .map_err(|error| {
                anyhow!("{}: {error}", format!("spec.{}", track.path()).trim_end_matches('.'))
            })?;
        Ok(Self { generation: sink["metadata"]["generation"].as_i64(), spec, unknown_fields })
    }
}
