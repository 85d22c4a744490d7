//! The configuration in force: a spec, and what its Secrets hold.

mod address;
mod manifest;
mod secrets;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use address::Address;
use anyhow::Context;
use chsink_core::schema::TableId;
use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec::{self, SinkSpec};
use manifest::Manifest;
use secrets::Secrets;

use crate::clickhouse::{self, Client};
use crate::runtime::tls;

pub struct Config {
    pub generation: Option<i64>,
    pub spec: SinkSpec,
    /// There is at least one.
    pub shards: Vec<spec::Shard>,
    /// By URL, or which Secret is missing. Without it nothing is sent.
    clients: Result<BTreeMap<String, Client>, Problem>,
    /// Or which Secret is missing. Without it nothing is accepted.
    pub guard: Result<Guard, Problem>,
}

/// What protects the ingest port.
#[derive(Default)]
pub struct Guard {
    pub token: Option<String>,
    pub tls: Option<Arc<rustls::ServerConfig>>,
}

impl Config {
    pub fn table_id(&self, name: &str) -> TableId {
        TableId::new(&self.spec.clickhouse.database, name)
    }

    pub fn table_ids(&self) -> Vec<TableId> {
        self.spec.tables.iter().map(|table| self.table_id(&table.name)).collect()
    }

    pub fn table(&self, id: &TableId) -> Option<&spec::Table> {
        let tables = (id.database == self.spec.clickhouse.database).then_some(&self.spec.tables)?;
        tables.iter().find(|table| table.name == id.name)
    }

    pub fn dead_letter_table(&self) -> Option<TableId> {
        self.spec.dead_letters.table.as_ref().map(|name| self.table_id(name))
    }

    pub fn missing_secret(&self) -> Option<&Problem> {
        self.clients.as_ref().err().or(self.guard.as_ref().err())
    }
}

/// Where a configuration comes from.
#[derive(Clone)]
pub struct ConfigSource {
    pub origin: SpecOrigin,
    pub secrets_dir: Option<PathBuf>,
    /// Whether the ingest port's Secrets are needed.
    pub serving: bool,
}

#[derive(Clone)]
pub enum SpecOrigin {
    File(PathBuf),
    Spec(Box<SinkSpec>),
}

/// Everything that was read, so that a change can be told from none.
#[derive(PartialEq)]
pub struct ConfigInput {
    manifest: Manifest,
    secrets: Secrets,
}

pub fn read_manifest(path: &Path) -> anyhow::Result<Manifest> {
    Manifest::read(path).with_context(|| format!("cannot use {}", path.display()))
}

impl ConfigSource {
    pub fn read(&self) -> anyhow::Result<ConfigInput> {
        let manifest = match &self.origin {
            SpecOrigin::File(path) => read_manifest(path)?,
            SpecOrigin::Spec(spec) => Manifest::of((**spec).clone()),
        };
        manifest.spec.validate()?;
        let secrets = Secrets::read(&manifest.spec, self.secrets_dir.as_deref(), self.serving)?;
        Ok(ConfigInput { manifest, secrets })
    }
}

impl ConfigInput {
    /// Replaces the user and password that were read.
    pub fn log_in(&mut self, credentials: clickhouse::Credentials) {
        if let Ok((read, _)) = &mut self.secrets.clickhouse {
            *read = credentials;
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let fields = self.manifest.unknown_fields.iter();
        fields.map(|field| {
            format!("the manifest's field {field} is unknown to this release, and ignored")
        })
    }

    pub fn build(&self) -> anyhow::Result<Config> {
        let Manifest { generation, spec, .. } = &self.manifest;
        let missing = |why: &String| Reason::SecretMissing.because(why);
        let clients = match &self.secrets.clickhouse {
            Ok((credentials, tls)) => {
                Ok(Client::for_each_url(&spec.clickhouse, credentials.clone(), tls)?)
            }
            Err(why) => Err(missing(why)),
        };
        let guard = match &self.secrets.ingest {
            Ok((token, identity)) => {
                let tls = identity.as_ref().map(server_config).transpose();
                Ok(Guard {
                    token: token.clone(),
                    tls: tls.context("ingest.tlsSecretRef cannot be used")?,
                })
            }
            Err(why) => Err(missing(why)),
        };
        let shards = address::shards(&spec.clickhouse);
        Ok(Config { generation: *generation, spec: spec.clone(), shards, clients, guard })
    }
}

fn server_config(identity: &tls::TlsIdentity) -> anyhow::Result<Arc<rustls::ServerConfig>> {
    let (chain, key) = identity.parse()?;
    let builder = rustls::ServerConfig::builder_with_provider(tls::provider());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(Arc::new(builder.with_single_cert(chain, key)?))
}
