//! Reading a table at one address, and holding it to the spec.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chsink_core::encoder::Plan;
use chsink_core::encoder::shard::CompiledShardKey;
use chsink_core::schema::{TableId, sql};
use chsink_crds::report::{GuaranteeLevel, Problem, Reason};
use chsink_crds::spec;

use super::history::History;
use super::plans::Plans;
use crate::clickhouse::{
    Capabilities, ClickHouseError, Client, Description, InsertSettings, ServerInfo, Storage,
    TableFacts,
};
use crate::config::{Address, Config};
use crate::runtime::this_pod;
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
    pub capabilities: Capabilities,
    pub storage: Storage,
    pub facts: TableFacts,
    /// Tells servers apart. It is read only where a shard has several addresses.
    pub(super) server_identity: Option<String>,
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
        history: &History,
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

        let schema = history.schema_after(id, &expected, address, &client, &description).await?;
        let mismatch = |mismatch| {
            Reason::SchemaMismatch.because(format!(
                "table {id} does not match the spec: {mismatch}; alter the table or correct the spec"
            ))
        };
        let plan = plans.get(&expected, &schema).map_err(mismatch)?;
        plan.suits(config.spec.clickhouse.insert_format).map_err(mismatch)?;
        let shard_key = CompiledShardKey::compile(&expected, &schema, &plan).map_err(mismatch)?;

        let server = ServerInfo::read(&client).await.map_err(problem)?;
        let capabilities = Capabilities::read(&client, &server).await.map_err(problem)?;
        capabilities.suit(&plan, config.spec.clickhouse.insert_format).map_err(mismatch)?;

        let settings = InsertSettings::read(&client, &config.spec.clickhouse).await?;
        if !description.may_insert(&client, id).await.map_err(problem)? {
            return Err(not_granted(id, &client.user()));
        }
        let mut storage =
            Storage::read(&client, &description, &settings, capabilities).await.map_err(problem)?;
        if storage.guarantee.level == GuaranteeLevel::AtLeastOnce {
            storage.guarantee.reason.insert_str(0, &address.prefix());
        }
        let server_identity = if address.is_one_of_several {
            Some(description.server_identity(&client).await.map_err(problem)?)
        } else {
            None
        };
        let facts = TableFacts {
            refuses_first: description.refuses_first(),
            has_views: description.has_views(),
            forwards: description.forwards(),
            deduplicates: storage.deduplicates,
            definition: definition(&storage, &settings, &expected, config),
        };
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
            capabilities,
            storage,
            facts,
            server_identity,
            taken: Instant::now(),
        }))
    }

    /// How many partitions one insert may write, without losing the first of them from the window.
    pub fn partitions_per_insert(&self) -> usize {
        let of_server = Some(self.settings.max_partitions).filter(|limit| *limit > 0);
        let limits = self.window_parts().into_iter().chain(of_server);
        limits.min().map_or(usize::MAX, |limit| limit as usize)
    }

    /// The fewest parts that a table on the rows' way remembers, if any remembers them.
    pub fn window_parts(&self) -> Option<u64> {
        self.storage.windows.iter().map(|window| window.parts()).filter(|parts| *parts > 0).min()
    }

    /// Whether it is certain that no table on the rows' way remembers a token.
    pub fn ignores_tokens(&self) -> bool {
        !self.facts.deduplicates && !self.facts.forwards && self.window_parts().is_none()
    }

    /// What a person should know of the table, although it can take rows.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let format = self.config.spec.clickhouse.insert_format;
        let unnamed = self.plan.columns_unnamed_by(this_pod()).map(|column| {
            format!(
                "column {} takes a name of the pod, and gets its default in the rows that this \
                 process accepts; outside a cluster, set POD_NAME, POD_NAMESPACE and NODE_NAME",
                sql::shown(&column.name)
            )
        });
        self.plan.warnings().chain(self.capabilities.warning(&self.plan, format)).chain(unnamed)
    }

    /// The columns that any pod has added for new fields, each with its type.
    pub fn added_columns(&self) -> impl Iterator<Item = (String, String)> {
        let added = self.description.columns().iter().filter(|column| column.is_added());
        added.map(|column| (column.name.clone(), column.type_name.clone()))
    }

    /// Whether `other` found the same table, and encodes rows for it with the same plan.
    pub fn is_same_table(&self, other: &Self) -> bool {
        self.description == other.description && Arc::ptr_eq(&self.plan, &other.plan)
    }
}

/// `None` if the table is not known to refuse the same rows at every attempt.
fn definition(
    storage: &Storage,
    settings: &InsertSettings,
    table: &spec::Table,
    config: &Config,
) -> Option<Definition> {
    let of_spec = (table, &config.spec.clickhouse.settings);
    let all = (storage.definition.as_ref()?, settings.max_partitions, of_spec);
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
