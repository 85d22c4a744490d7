//! Collects the settings from which a writer is opened or a schema is fetched.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chsink_core::schema::TableId;
use chsink_crds::spec::{self, SinkSpec};

use super::background::{Background, block_on};
use super::{
    BlockingWriter, ChangelogFormat, Compression, Error, InsertFormat, OnBadRow, Schema, Writer,
};
use crate::catalog::read_table;
use crate::clickhouse::Credentials;
use crate::config::{Config, ConfigSource, SpecOrigin, read_manifest};

/// Names a table and the way to reach it, to open a [`Writer`] or fetch a [`Schema`].
///
/// Each setting is a field of the `ClickHouseSink` resource, and has the same default. Nothing is
/// checked until it is used.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    spec: SinkSpec,
    /// The index of the table in `spec.tables`.
    table_index: usize,
    credentials: Option<Credentials>,
    secrets_dir: Option<PathBuf>,
    spill_dir: Option<PathBuf>,
}

impl Builder {
    /// For `table` on the server whose HTTP interface is at `url`.
    pub fn new(url: impl Into<String>, table: impl Into<String>) -> Self {
        let tables = vec![spec::Table { name: table.into(), ..Default::default() }];
        let mut spec = SinkSpec { tables, ..Default::default() };
        spec.clickhouse.urls = vec![url.into()];
        Self { spec, table_index: 0, credentials: None, secrets_dir: None, spill_dir: None }
    }

    /// For one of the tables of a `ClickHouseSink` manifest, which is read now. It can also set
    /// what no method here does, such as column mapping, TLS, replicas and shards.
    pub fn from_manifest(path: impl AsRef<Path>, table: &str) -> Result<Self, Error> {
        let manifest = read_manifest(path.as_ref()).map_err(Error::config)?;
        // A sidecar only warns of an unknown field, since its operator may be newer. A program has
        // no operator, and may have no log to show a warning in.
        if let Some(field) = manifest.unknown_fields.first() {
            return Err(Error::Config(format!(
                "the manifest's field {field} is unknown; remove it"
            )));
        }
        let spec = manifest.spec;
        let names = || spec.tables.iter().map(|table| table.name.as_str());
        let table_index = names().position(|name| name == table).ok_or_else(|| {
            let names = names().collect::<Vec<_>>().join(", ");
            Error::Config(format!("the manifest has no table {table:?}, only {names}"))
        })?;
        Ok(Self { spec, table_index, credentials: None, secrets_dir: None, spill_dir: None })
    }

    fn with(mut self, change: impl FnOnce(&mut SinkSpec)) -> Self {
        change(&mut self.spec);
        self
    }

    fn with_table(mut self, change: impl FnOnce(&mut spec::Table)) -> Self {
        change(&mut self.spec.tables[self.table_index]);
        self
    }

    /// The table's database, instead of `default`.
    pub fn database(self, name: impl Into<String>) -> Self {
        self.with(|spec| spec.clickhouse.database = name.into())
    }

    /// Used instead of the manifest's Secret, or of `CLICKHOUSE_USER` and `CLICKHOUSE_PASSWORD`.
    pub fn credentials(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        let user = Some(user.into());
        let password = Some(password.into());
        self.credentials = Some(Credentials { user, password });
        self.with(|spec| spec.clickhouse.credentials_secret_ref = None)
    }

    /// Where a manifest's Secrets are, each key as the file `DIRECTORY/SECRET/KEY`.
    pub fn secrets_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { secrets_dir: Some(directory.into()), ..self }
    }

    /// Keeps rows here until they are stored, so that they outlive the process. One writer at a
    /// time may use it. Without it, the spill is a temporary directory that goes with the writer.
    pub fn spill_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { spill_dir: Some(directory.into()), ..self }
    }

    /// The spill's size, instead of 1 GiB. Writing waits once it is 90% full.
    pub fn spill_bytes(self, bytes: u64) -> Self {
        self.with(|spec| spec.spill.size = spec::Size(bytes))
    }

    /// The most rows in a batch, instead of 100,000.
    pub fn batch_rows(self, rows: u64) -> Self {
        self.with(|spec| spec.batch.max_rows = rows)
    }

    /// The most bytes of spilled rows in a batch, instead of 64 MiB.
    pub fn batch_bytes(self, bytes: u64) -> Self {
        self.with(|spec| spec.batch.max_bytes = spec::Size(bytes))
    }

    /// How long a batch's first row waits for more, instead of a second.
    pub fn batch_wait(self, wait: Duration) -> Self {
        self.with(|spec| spec.batch.max_wait = bounded(wait))
    }

    /// Inserts in flight, instead of one. Only one keeps the order of rows.
    pub fn workers(self, workers: u32) -> Self {
        self.with(|spec| spec.workers = workers)
    }

    /// Retry N waits `base_delay * 2^(N-1)`, at most `max_delay`, plus jitter. After `max_retries`
    /// a flush fails, while the batch is still tried. The defaults are 5, 100 ms and 10 s.
    pub fn retry(self, max_retries: u32, base_delay: Duration, max_delay: Duration) -> Self {
        let base_delay = bounded(base_delay);
        let max_delay = bounded(max_delay);
        self.with(|spec| spec.retry = spec::Retry { max_retries, base_delay, max_delay })
    }

    /// Used instead of LZ4.
    pub fn compression(self, compression: Compression) -> Self {
        self.with(|spec| spec.clickhouse.compression = compression.in_spec())
    }

    /// Used instead of Native.
    pub fn insert_format(self, format: InsertFormat) -> Self {
        self.with(|spec| spec.clickhouse.insert_format = format.in_spec())
    }

    /// Used instead of keeping bad rows as dead letters.
    pub fn on_bad_row(self, policy: OnBadRow) -> Self {
        self.with_table(|table| table.on_bad_row = policy.in_spec())
    }

    /// The rows are changes, which are applied as the table's engine needs.
    pub fn changelog(self, format: ChangelogFormat) -> Self {
        let changelog = spec::Changelog::of(format.in_spec());
        self.with_table(|table| table.changelog = Some(changelog))
    }

    /// Checks the table, and starts to deliver whatever the spill holds.
    ///
    /// With a [spill directory](Self::spill_dir) it succeeds while ClickHouse is down, and rows
    /// are checked once it is back.
    pub async fn open(&self) -> Result<Writer, Error> {
        let (config, table) = self.config()?;
        Writer::open(config, table, self.spill_dir.clone()).await
    }

    /// [`Self::open`], for a program without async code.
    pub fn open_blocking(&self) -> Result<BlockingWriter, Error> {
        block_on(self.open()).map(BlockingWriter)
    }

    /// Reads the table's columns, for an [`Encoder`](crate::Encoder).
    pub async fn fetch_schema(&self) -> Result<Schema, Error> {
        let (config, table) = self.config()?;
        let fetch = async move {
            let snapshot = read_table(&config, &table, None).await.usable();
            let snapshot = snapshot.map_err(Error::table)?;
            Ok(Schema::of_table_schema(table.sql(), snapshot.description.schema()))
        };
        Background::start().await?.run(fetch).await
    }

    /// [`Self::fetch_schema`], for a program without async code.
    pub fn fetch_schema_blocking(&self) -> Result<Schema, Error> {
        block_on(self.fetch_schema())
    }

    fn config(&self) -> Result<(Arc<Config>, TableId), Error> {
        let origin = SpecOrigin::Spec(Box::new(self.spec.clone()));
        let source = ConfigSource { origin, secrets_dir: self.secrets_dir.clone(), serving: false };
        let mut snapshot = source.read().map_err(Error::config)?;
        if let Some(credentials) = &self.credentials {
            snapshot.log_in(credentials.clone());
        }
        let config = snapshot.build().map_err(Error::config)?;
        if let Some(problem) = config.secret_problem() {
            return Err(Error::Config(problem.message.clone()));
        }
        let table = config.table_id(&self.spec.tables[self.table_index].name);
        Ok((Arc::new(config), table))
    }
}

/// Caps a duration. `Duration::MAX` is a natural way to say "never", but no clock can add it.
fn bounded(duration: Duration) -> spec::Duration {
    spec::Duration(duration.min(Duration::from_secs(u32::MAX.into())))
}

/// Leaves out the credentials, and the URL, which may have been given some.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("database", &self.spec.clickhouse.database)
            .field("table", &self.spec.tables[self.table_index].name)
            .field("spill_dir", &self.spill_dir)
            .finish_non_exhaustive()
    }
}
