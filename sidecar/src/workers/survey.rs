//! Reading a table and holding it to the spec.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chsink_crds::report::{Guarantee, Problem};
use chsink_crds::spec;

use super::dead_letter_table;
use crate::clickhouse::{self, Client, Description, Error, Server, Settings};
use crate::config::Config;
use crate::encoder::Plan;
use crate::problem::Reason;
use crate::schema::TableId;

/// How long grants, settings and the tables behind views are taken to stay as they were.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

/// A table that matches the spec, and all that an INSERT into it needs.
pub struct Live {
    pub config: Arc<Config>,
    pub client: Client,
    pub description: Description,
    pub plan: Arc<Plan>,
    pub settings: Settings,
    pub server: Server,
    pub guarantee: Guarantee,
    /// Whether the table itself discards a repeated insert.
    pub deduplicates: bool,
    /// A checksum of all that decides whether ClickHouse takes a record, unless a grant hides some.
    pub definition: Option<u32>,
    surveyed: Instant,
}

/// What the spec expects of a table, which may be the one for dead letters.
pub fn expected(config: &Config, id: &TableId) -> Option<spec::Table> {
    let for_letters = config.dead_letter_table().filter(|table| table == id);
    config
        .table(id)
        .cloned()
        .or_else(|| for_letters.map(|table| dead_letter_table::spec(&table.name)))
}

impl Live {
    /// Reads the table. Unless `thorough`, an unchanged one costs one query and gives `last` back.
    pub async fn read(
        config: &Arc<Config>,
        id: &TableId,
        last: Option<Arc<Self>>,
        thorough: bool,
    ) -> Result<Arc<Self>, Problem> {
        let failed = |error: Error| error.problem();
        let table = expected(config, id).ok_or_else(|| {
            Reason::TableNotInSpec.because(format!(
                "the spill holds rows for {id}, which the spec does not list; list it again, or \
                 move the rows with `chsink drain --retarget`"
            ))
        })?;
        let client = config.clickhouse.clone()?;
        let user = client.user();
        let description =
            Description::read(&client, id).await.map_err(failed)?.ok_or_else(|| {
                Reason::TableMissing.because(format!(
                    "expected table {id}, found none that user {user} can see; create it, or run \
                 GRANT INSERT ON {id} TO {user}"
                ))
            })?;
        if let Some(last) = last.as_ref().filter(|last| {
            let same = Arc::ptr_eq(&last.config, config) && last.description == description;
            same && !thorough && last.surveyed.elapsed() < TRUSTED_FOR
        }) {
            return Ok(Arc::clone(last));
        }

        // Columns that are already encoded stay good for as long as their plan does.
        let schema = description.schema();
        let same_plan = last.filter(|last| {
            last.description.schema() == schema
                && expected(&last.config, id).as_ref() == Some(&table)
        });
        let plan = match same_plan {
            Some(last) => Arc::clone(&last.plan),
            None => Arc::new(Plan::compile(&table, &schema).map_err(|mismatch| {
                Reason::SchemaMismatch.because(format!(
                    "table {id} does not match the spec: {mismatch}; alter the table or correct the spec"
                ))
            })?),
        };
        let settings = Settings::read(&client, &config.spec.clickhouse).await?;
        if !description.may_insert(&client, id).await.map_err(failed)? {
            return Err(Reason::GrantMissing.because(format!(
                "user {user} may not insert into {id}; run GRANT INSERT ON {id} TO {user}"
            )));
        }
        let (guarantee, deduplicates) =
            clickhouse::guarantee(&client, id, &description, &settings).await.map_err(failed)?;
        let definition = description.definition().and_then(|definition| {
            let all = (definition, &table, &config.spec.clickhouse.settings);
            Some(crc32fast::hash(&serde_json::to_vec(&all).ok()?))
        });
        let server = Server::read(&client).await.map_err(failed)?;
        let (config, surveyed) = (Arc::clone(config), Instant::now());
        Ok(Arc::new(Self {
            config,
            client,
            description,
            plan,
            settings,
            server,
            guarantee,
            deduplicates,
            definition,
            surveyed,
        }))
    }
}
