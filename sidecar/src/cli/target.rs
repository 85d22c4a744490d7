//! The flags that say where rows go.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use chsink_core::schema::TableId;
use chsink_crds::report::Reason;
use chsink_crds::spec::{self, SinkSpec};

use super::UsageError;
use super::output::note;
use crate::catalog::{TableSnapshot, TableWatch};
use crate::config::{Config, ConfigSource, SpecOrigin};

#[derive(clap::Args)]
#[command(
    next_help_heading = "Target",
    after_help = "Without --secrets-dir, credentials come from CLICKHOUSE_USER and CLICKHOUSE_PASSWORD."
)]
pub struct TargetArgs {
    /// A ClickHouseSink manifest, the same as for a cluster [default without --url: $CHSINK_CONFIG]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "database"])]
    config: Option<PathBuf>,
    /// ClickHouse's HTTP address, instead of a manifest
    #[arg(long, requires = "table")]
    url: Option<String>,
    /// The table; with --config, one of the manifest's
    #[arg(long, value_name = "NAME")]
    pub table: Option<String>,
    /// The database, with --url [default: default]
    #[arg(long, value_name = "NAME", requires = "url")]
    database: Option<String>,
    /// Where the manifest's Secrets are, each key as the file DIR/SECRET/KEY
    #[arg(long, value_name = "DIR", env = "CHSINK_SECRETS_DIR")]
    secrets_dir: Option<PathBuf>,
}

/// What a command needs the configuration for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConfigUse {
    /// `serve`, which also needs the ingest port's Secrets.
    Serving,
    /// A command that does one job and exits.
    OneJob,
}
impl TargetArgs {
    /// The path from `--config`, or else from `CHSINK_CONFIG` unless `--url` is given.
    fn manifest(&self) -> Option<PathBuf> {
        let inherited = || std::env::var_os("CHSINK_CONFIG").filter(|_| self.url.is_none());
        self.config.clone().or_else(|| inherited().map(PathBuf::from))
    }

    pub fn is_given(&self) -> bool {
        self.manifest().is_some() || self.url.is_some()
    }

    pub fn source(&self, config_use: ConfigUse) -> anyhow::Result<ConfigSource> {
        let serving = config_use == ConfigUse::Serving;
        let origin = match (self.manifest(), &self.url, &self.table) {
            (Some(path), ..) => SpecOrigin::File(path),
            (None, Some(url), Some(table)) => {
                let tables = vec![spec::Table { name: table.clone(), ..Default::default() }];
                let mut spec = SinkSpec { tables, ..Default::default() };
                spec.clickhouse.urls = vec![url.clone()];
                spec.clickhouse.database =
                    self.database.clone().unwrap_or(spec.clickhouse.database);
                if !serving {
                    // The spill may belong to a sink that keeps things for longer than the default.
                    spec.dead_letters.retention = spec::Duration(Duration::MAX);
                    spec.ingest.idempotency_window = Some(spec::Duration(Duration::MAX));
                }
                SpecOrigin::Spec(Box::new(spec))
            }
            _ => {
                let message = "give --config FILE, or --url URL and --table NAME";
                return Err(UsageError(message.into()).into());
            }
        };
        Ok(ConfigSource { origin, secrets_dir: self.secrets_dir.clone(), serving })
    }

    /// Reads the configuration for a command that a person runs, and warns of what it ignores.
    pub fn load(&self) -> anyhow::Result<Config> {
        let snapshot = self.source(ConfigUse::OneJob)?.read()?;
        for warning in snapshot.warnings() {
            note(format_args!("warning: {warning}"));
        }
        let config = snapshot.build()?;
        match config.secret_problem() {
            Some(problem) if problem.reason == Reason::InvalidConfig => {
                bail!("{}", problem.message)
            }
            _ => Ok(config),
        }
    }

    /// The table that `--table` names, or else all of the spec's.
    pub fn tables(&self, config: &Config) -> anyhow::Result<Vec<TableId>> {
        let mut tables = config.table_ids();
        if let Some(name) = &self.table {
            tables.retain(|table| table.is_called(name));
            if tables.is_empty() {
                let message =
                    format!("the manifest has no table {name:?}, only {}", table_names(config));
                return Err(UsageError(message).into());
            }
        }
        Ok(tables)
    }

    /// The table that `--table` names, or else the spec's only table.
    pub fn one_table(&self, config: &Config) -> anyhow::Result<TableId> {
        let choose = |_| {
            UsageError(format!(
                "choose one of the manifest's tables with --table: {}",
                table_names(config)
            ))
        };
        let [table] = self.tables(config)?.try_into().map_err(choose)?;
        Ok(table)
    }
}

fn table_names(config: &Config) -> String {
    config.spec.tables.iter().map(|table| table.name.as_str()).collect::<Vec<_>>().join(", ")
}

/// Fails unless the table can take rows, and shows its warnings.
pub fn validate(table: &TableWatch) -> anyhow::Result<Arc<TableSnapshot>> {
    let snapshot = table.usable().map_err(|problem| anyhow!(problem.message))?;
    for warning in snapshot.plan.warnings() {
        note(format_args!("warning: {warning}"));
    }
    Ok(snapshot)
}
