//! Reading a table at one address, and holding it to the spec.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chsink_core::encoder::Plan;
use chsink_core::encoder::shard::CompiledShardKey;
use chsink_core::schema::TableId;
use chsink_crds::report::{Guarantee, GuaranteeLevel, Problem, Reason};
use chsink_crds::spec;

use super::plans::Plans;
use crate::clickhouse::{
    ClickHouseError, Client, Description, InsertSettings, ServerInfo, Storage, TableFacts,
};
use crate::config::{Address, Config};
use crate::spill::Definition;

/// How long grants, settings and the tables behind views are assumed to stay as they were read.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

/// A table that matches the spec at one address, and all that an INSERT into it needs.
pub struct TableSnapshot {
    pub config: Arc<Config>,
    pub table: TableId,
    pub address: Address,
    pub client: Client,
    pub description: Description,
    pub plan: Arc<Plan>,
    pub shard_key: Option<CompiledShardKey>,
    pub settings: InsertSettings,
    pub server: ServerInfo,
    pub guarantee: Guarantee,
    pub facts: TableFacts,
    /// Tells servers apart. It is read only where a shard has several addresses.
    pub(super) server_identity: Option<String>,
    /// The table that would keep the rows on this server alone, if one would.
    pub(super) unreplicated: Option<TableId>,
    taken: Instant,
}

impl TableSnapshot {
    /// Reads the table. If it has not changed since `last`, that costs one query and returns `last`.
    pub(super) async fn read(
        config: &Arc<Config>,
        id: &TableId,
        address: &Address,
        last: Option<Arc<Self>>,
        plans: &Plans,
    ) -> Result<Arc<Self>, Problem> {
        let expected = config.expected_of(id).ok_or_else(|| not_in_spec(id))?;
        let client = config.client(address)?;
        let last = last
            .filter(|last| Arc::ptr_eq(&last.config, config) && last.taken.elapsed() < TRUSTED_FOR);
        if let Some(last) = &last
            && last.description.still_holds(&client).await.map_err(problem)?
        {
            return Ok(Arc::clone(last));
        }
        let known = last.as_ref().map(|last| &last.description);
        let description = Description::read_confirmed(&client, id, known).await.map_err(problem)?;
        let description = description.ok_or_else(|| missing(id, &client.user()))?;
        if let Some(last) = last.filter(|last| last.description == description) {
            return Ok(last);
        }

        let schema = description.schema();
        let mismatch = |mismatch| {
            Reason::SchemaMismatch.because(format!(
                "table {id} does not match the spec: {mismatch}; alter the table or correct the spec"
            ))
        };
        let plan = plans.get(&expected, &schema).map_err(mismatch)?;
        plan.suits(config.spec.clickhouse.insert_format).map_err(mismatch)?;
        let shard_key = CompiledShardKey::compile(&expected, &schema, &plan).map_err(mismatch)?;

        let settings = InsertSettings::read(&client, &config.spec.clickhouse).await?;
        if !description.may_insert(&client, id).await.map_err(problem)? {
            return Err(not_granted(id, &client.user()));
        }
        let Storage { mut guarantee, deduplicates, unreplicated } =
            Storage::read(&client, id, &description, &settings).await.map_err(problem)?;
        if guarantee.level == GuaranteeLevel::AtLeastOnce {
            guarantee.reason.insert_str(0, &address.prefix());
        }
        let server_identity = if address.is_one_of_several {
            Some(description.server_identity(&client).await.map_err(problem)?)
        } else {
            None
        };
        let facts = TableFacts {
            atomic: description.is_atomic(),
            forwards: description.forwards(),
            deduplicates,
            definition: definition(&description, &expected, config),
        };
        let server = ServerInfo::read(&client).await.map_err(problem)?;
        Ok(Arc::new(Self {
            config: Arc::clone(config),
            table: id.clone(),
            address: address.clone(),
            client,
            description,
            plan,
            shard_key,
            settings,
            server,
            guarantee,
            facts,
            server_identity,
            unreplicated,
            taken: Instant::now(),
        }))
    }

    /// Whether `other` found the same table, and encodes rows for it with the same plan.
    pub fn is_same_table(&self, other: &Self) -> bool {
        self.description == other.description && Arc::ptr_eq(&self.plan, &other.plan)
    }
}

/// `None` if a grant hides the table's statement.
fn definition(
    description: &Description,
    table: &spec::Table,
    config: &Config,
) -> Option<Definition> {
    let all = (description.definition()?, table, &config.spec.clickhouse.settings);
    Some(Definition(crc32fast::hash(&serde_json::to_vec(&all).ok()?)))
}

fn problem(error: ClickHouseError) -> Problem {
    error.problem()
}

fn not_in_spec(id: &TableId) -> Problem {
    Reason::TableNotInSpec.because(format!(
        "the spill holds rows for {id}, which the spec does not list; list it again, or move \
         the rows with `chsink drain --retarget`"
    ))
}

fn missing(id: &TableId, user: &str) -> Problem {
    Reason::TableMissing.because(format!(
        "expected table {id}, found none that user {user} can see; create it, or run \
         GRANT INSERT ON {id} TO {user}"
    ))
}

fn not_granted(id: &TableId, user: &str) -> Problem {
    Reason::GrantMissing.because(format!(
        "user {user} may not insert into {id}; run GRANT INSERT ON {id} TO {user}"
    ))
}
