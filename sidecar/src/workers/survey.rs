//! Reading a table and holding it to the spec.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chsink_core::encoder::Plan;
use chsink_core::encoder::shard::CompiledShardKey;
use chsink_core::schema::TableId;
use chsink_crds::report::{Guarantee, GuaranteeLevel, Problem, Reason};
use chsink_crds::spec;

use super::dead_letter_table;
use super::plans::Plans;
use crate::clickhouse::{
    ClickHouseError, Client, Description, InsertSettings, ServerInfo, Storage,
};
use crate::config::{Address, Config};

/// How long grants, settings and the tables behind views are taken to stay as they were.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

/// A table that matches the spec at one address, and all that an INSERT into it needs.
pub struct TableSnapshot {
    pub config: Arc<Config>,
    pub table: TableId,
    pub address: Address,
    pub client: Client,
    pub description: Description,
    pub plan: Arc<Plan>,
    pub key: Option<CompiledShardKey>,
    pub settings: InsertSettings,
    pub server: ServerInfo,
    pub guarantee: Guarantee,
    /// Whether the table itself discards a repeated insert.
    pub deduplicates: bool,
    /// A checksum of all that decides whether ClickHouse takes a record, unless a grant hides some.
    pub definition: Option<u32>,
    /// Tells servers apart, where a shard has several addresses.
    pub(super) identity: Option<String>,
    /// The table that would keep the rows on this server alone, if one would.
    pub(super) unreplicated: Option<TableId>,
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

pub(super) fn expect(config: &Config, id: &TableId) -> Result<spec::Table, Problem> {
    expected(config, id).ok_or_else(|| {
        Reason::TableNotInSpec.because(format!(
            "the spill holds rows for {id}, which the spec does not list; list it again, or move \
             the rows with `chsink drain --retarget`"
        ))
    })
}

impl TableSnapshot {
    /// Reads the table. An unchanged one costs one query and gives `last` back.
    pub(super) async fn read(
        config: &Arc<Config>,
        id: &TableId,
        address: &Address,
        last: Option<Arc<Self>>,
        plans: &Plans,
    ) -> Result<Arc<Self>, Problem> {
        let failed = |error: ClickHouseError| error.problem();
        let (table, client) = (expect(config, id)?, config.client(address)?);
        let last = last.filter(|last| {
            Arc::ptr_eq(&last.config, config) && last.surveyed.elapsed() < TRUSTED_FOR
        });
        if let Some(last) = &last
            && last.description.still_holds(&client).await.map_err(failed)?
        {
            return Ok(Arc::clone(last));
        }
        let user = client.user();
        let known = last.as_ref().map(|last| &last.description);
        let description = Description::read_settled(&client, id, known)
            .await
            .map_err(failed)?
            .ok_or_else(|| {
                Reason::TableMissing.because(format!(
                    "expected table {id}, found none that user {user} can see; create it, or run \
                 GRANT INSERT ON {id} TO {user}"
                ))
            })?;
        if let Some(last) = last.filter(|last| last.description == description) {
            return Ok(last);
        }

        let schema = description.schema();
        let mismatch = |mismatch| {
            Reason::SchemaMismatch.because(format!(
                "table {id} does not match the spec: {mismatch}; alter the table or correct the spec"
            ))
        };
        let plan = plans.get(&table, &schema).map_err(mismatch)?;
        plan.suits(config.spec.clickhouse.insert_format).map_err(mismatch)?;
        let key = CompiledShardKey::compile(&table, &schema, &plan).map_err(mismatch)?;
        let settings = InsertSettings::read(&client, &config.spec.clickhouse).await?;
        if !description.may_insert(&client, id).await.map_err(failed)? {
            return Err(Reason::GrantMissing.because(format!(
                "user {user} may not insert into {id}; run GRANT INSERT ON {id} TO {user}"
            )));
        }
        let Storage { mut guarantee, deduplicates, unreplicated } =
            Storage::read(&client, id, &description, &settings).await.map_err(failed)?;
        if guarantee.level == GuaranteeLevel::AtLeastOnce {
            guarantee.reason.insert_str(0, &address.prefix(""));
        }
        let identity = match address.is_one_of_several {
            true => Some(description.server_identity(&client).await.map_err(failed)?),
            false => None,
        };
        let definition = description.definition().and_then(|definition| {
            let all = (definition, &table, &config.spec.clickhouse.settings);
            Some(crc32fast::hash(&serde_json::to_vec(&all).ok()?))
        });
        let server = ServerInfo::read(&client).await.map_err(failed)?;
        let (config, surveyed) = (Arc::clone(config), Instant::now());
        Ok(Arc::new(Self {
            config,
            table: id.clone(),
            address: address.clone(),
            client,
            description,
            plan,
            key,
            settings,
            server,
            guarantee,
            deduplicates,
            definition,
            identity,
            unreplicated,
            surveyed,
        }))
    }
}
