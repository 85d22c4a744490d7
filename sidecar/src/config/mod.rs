//! The configuration in force: a spec, and what its Secrets hold.

mod address;
mod dead_letter_table;
mod manifest;
mod secrets;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use address::{Address, ConfiguredShard, ShardId};
use anyhow::Context;
use chsink_core::schema::TableId;
use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec::{self, SinkSpec, WhenFull};
pub use dead_letter_table::DEAD_LETTER_COLUMNS;
use manifest::Manifest;
use secrets::{ClickHouseSecrets, IngestSecrets, Secrets};

use crate::clickhouse::{self, Client};
use crate::runtime::tls;
use crate::spill::Capacity;

pub struct Config {
    pub generation: Option<i64>,
    pub spec: SinkSpec,
    /// There is at least one.
    pub shards: Vec<ConfiguredShard>,
    /// The client for each URL. While a Secret for them cannot be used, nothing is sent.
    clients: Result<BTreeMap<String, Client>, Problem>,
    /// `None` unless the sink forwards statements, and can.
    client_for_callers: Option<reqwest::Client>,
    /// While a Secret for this cannot be used, nothing is accepted.
    pub guard: Result<Guard, Problem>,
}

/// What protects the ingest port.
#[derive(Default)]
pub struct Guard {
    pub token: Option<String>,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// The PEM of the certificate in `tls`, which the other replicas have too.
    pub certificate: Option<Vec<u8>>,
}

impl Config {
    /// The table of this name, in its own database if the spec gives it one.
    pub fn table_id(&self, name: &str) -> TableId {
        let listed = self.spec.tables.iter().find(|table| table.name == name);
        TableId::new(listed.map_or(&self.spec.clickhouse.database, |it| self.database_of(it)), name)
    }

    fn database_of<'a>(&'a self, table: &'a spec::Table) -> &'a String {
        table.database.as_ref().unwrap_or(&self.spec.clickhouse.database)
    }

    pub fn table_ids(&self) -> Vec<TableId> {
        let id = |table: &spec::Table| TableId::new(self.database_of(table), &table.name);
        self.spec.tables.iter().map(id).collect()
    }

    pub fn table(&self, id: &TableId) -> Option<&spec::Table> {
        let listed = self.spec.tables.iter().find(|table| table.name == id.name);
        listed.filter(|table| *self.database_of(table) == id.database)
    }

    pub fn dead_letter_table(&self) -> Option<TableId> {
        self.spec.dead_letters.table.as_ref().map(|name| self.table_id(name))
    }

    /// What a table must be like, whether it is one of `tables` or the one for dead letters.
    pub fn expected_of(&self, id: &TableId) -> Option<spec::Table> {
        let is_for_letters = self.dead_letter_table().as_ref() == Some(id);
        let for_letters = || is_for_letters.then(|| dead_letter_table::spec(&id.name));
        self.table(id).cloned().or_else(for_letters)
    }

    pub fn spill_capacity(&self) -> Capacity {
        Capacity {
            bytes: self.spec.spill.size.0,
            tables: self.table_ids(),
            drops_letters: self.spec.dead_letters.when_full != Some(WhenFull::PushBack),
        }
    }

    /// The client for the statements that are forwarded.
    pub fn client_for_callers(&self) -> Result<reqwest::Client, Problem> {
        self.client_for_callers
            .clone()
            .ok_or_else(|| self.secret_problem().cloned().unwrap_or_default())
    }

    /// Why a Secret is missing or cannot be used, if one is.
    pub fn secret_problem(&self) -> Option<&Problem> {
        self.clients.as_ref().err().or(self.guard.as_ref().err())
    }

    /// The problem of a Secret that this configuration cannot use, and `earlier` could.
    pub fn secret_lost_since(&self, earlier: &Self) -> Option<&Problem> {
        let of_clients = self.clients.as_ref().err().filter(|_| earlier.clients.is_ok());
        of_clients.or(self.guard.as_ref().err().filter(|_| earlier.guard.is_ok()))
    }

    /// Fails while the spec forbids inserts.
    pub fn unless_paused(&self) -> Result<(), Problem> {
        let message = "the sink is paused, and its rows wait; set spec.paused to false";
        if self.spec.paused { Err(Reason::Paused.because(message)) } else { Ok(()) }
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

/// The manifest and Secrets as they were read. Comparing two shows whether anything has changed.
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
        if let Ok(secrets) = &mut self.secrets.clickhouse {
            secrets.credentials = credentials;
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
        let clients = self.secrets.clickhouse.as_ref().map_err(Clone::clone).and_then(|secrets| {
            let ClickHouseSecrets { credentials, tls } = secrets;
            Client::for_each_url(&spec.clickhouse, credentials.clone(), tls).map_err(invalid)
        });
        let guard = self.secrets.ingest.as_ref().map_err(Clone::clone).and_then(|secrets| {
            let IngestSecrets { token, identity } = secrets;
            let tls = identity.as_ref().map(server_config).transpose();
            let tls = tls.context("ingest.tlsSecretRef cannot be used").map_err(invalid)?;
            let certificate = identity.as_ref().map(|identity| identity.chain.clone());
            Ok(Guard { token: token.clone(), tls, certificate })
        });
        let for_callers = self.secrets.clickhouse.as_ref().ok().filter(|_| spec.ingest.forwards());
        let client_for_callers = for_callers
            .and_then(|it| clickhouse::client_for_callers(&spec.clickhouse, &it.tls).ok());
        let shards = address::shards(&spec.clickhouse)?;
        Ok(Config {
            generation: *generation,
            spec: spec.clone(),
            shards,
            clients,
            client_for_callers,
            guard,
        })
    }
}

/// The problem of a manifest or Secret that cannot be used.
pub fn invalid(error: anyhow::Error) -> Problem {
    Reason::InvalidConfig.because(format!("{error:#}"))
}

fn server_config(identity: &tls::TlsIdentity) -> anyhow::Result<Arc<rustls::ServerConfig>> {
    let (chain, key) = identity.parse()?;
    let builder = rustls::ServerConfig::builder_with_provider(tls::provider());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let mut config = builder.with_single_cert(chain, key)?;
    // Only a client that has no other protocol, as those of gRPC, gets HTTP/2.
    config.alpn_protocols = ["http/1.1", "http/1.0", "h2"].map(Vec::from).into();
    Ok(Arc::new(config))
}
