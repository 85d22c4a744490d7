//! Finds out whether a retried insert can store rows twice, in the table or in any table that it
//! feeds, and whether the rows reach other servers.

use std::collections::{BTreeMap, BTreeSet};

use chsink_core::schema::{TableId, sql};
use chsink_crds::report::{Guarantee, GuaranteeLevel};

use super::steadiness::{Origin, Unsteady, is_steady};
use super::window::Window;
use super::{Capabilities, ClickHouseError, Client, Description, InsertSettings};

/// The deduplication window that messages suggest for a table that has none.
const SUGGESTED_WINDOW: u32 = 1000;

/// What becomes of an insert's rows.
pub struct Storage {
    pub guarantee: Guarantee,
    /// Whether the table itself discards a repeated insert.
    pub deduplicates: bool,
    /// The text of all that decides whether the table takes a row. `None` if a grant hides it, or if
    /// the table may take a row at one attempt and refuse it at the next.
    pub definition: Option<String>,
    /// The table that would keep the rows on this server alone, if one would.
    pub unreplicated: Option<TableId>,
    /// The window of each table that deduplicates the rows.
    pub windows: Vec<Window>,
    /// What the server joins to the token on the way through each view. Replicas that differ in it
    /// do not know one another's inserts into the view's target.
    pub view_identities: BTreeMap<TableId, String>,
}

impl Storage {
    /// Examines a table, and every table that its rows reach through views and Distributed tables.
    pub async fn read(
        client: &Client,
        table: &Description,
        settings: &InsertSettings,
        capabilities: Capabilities,
    ) -> Result<Self, ClickHouseError> {
        let mut survey = StorageSurvey {
            client,
            settings,
            capabilities,
            gaps: Vec::new(),
            windows: Vec::new(),
            view_identities: BTreeMap::new(),
            pending: Vec::new(),
            reaches_other_servers: false,
            unreplicated: None,
        };
        survey.check_settings(table);
        let unsteady = survey.visit(table, &Inflow::default()).await?;
        let deduplicates = survey.gaps.is_empty() && !table.forwards();
        survey.visit_fed_tables(&table.id()).await?;

        let guarantee = survey.guarantee(&table.id());
        let StorageSurvey { unreplicated, windows, view_identities, .. } = survey;
        let definition = table.definition().filter(|_| unsteady.refuses_alike(table));
        Ok(Self { guarantee, deduplicates, definition, unreplicated, windows, view_identities })
    }
}

/// A walk over the tables that an insert's rows reach, and what it has found so far.
struct StorageSurvey<'a> {
    client: &'a Client,
    settings: &'a InsertSettings,
    capabilities: Capabilities,
    /// Each way in which a retry can store rows twice, with its fix.
    gaps: Vec<String>,
    windows: Vec<Window>,
    view_identities: BTreeMap<TableId, String>,
    /// The tables that also get the rows, and are still to be visited.
    pending: Vec<(TableId, Inflow)>,
    /// Whether a table visited so far takes the rows to other servers.
    reaches_other_servers: bool,
    /// The first table found that keeps the rows on this server alone.
    unreplicated: Option<TableId>,
}

/// The rows as they reach a table or a view.
#[derive(Clone, Default)]
struct Inflow {
    /// The table or view that they come from. `None` for the insert's own table.
    from: Option<Description>,
    unsteady: Unsteady,
}

impl StorageSurvey<'_> {
    /// Notes a gap for each setting that deduplication needs and the user's profile forbids.
    fn check_settings(&mut self, table: &Description) {
        let mut forbidden = self.settings.forbidden.clone();
        let is_async =
            self.settings.forces_async || table.setting("async_insert").is_some_and(|on| on != 0);
        if is_async && self.settings.allows_queue {
            forbidden.push(("async_insert_max_data_size", "1"));
        }
        let user = self.client.user();
        for (name, value) in forbidden {
            self.add_gap(format!("the profile of user {user} forbids {name} = {value}; allow it"));
        }
    }

    fn add_gap(&mut self, gap: String) {
        if !self.gaps.contains(&gap) {
            self.gaps.push(gap);
        }
    }

    /// Visits each table that gets rows from `first`, directly or not. It visits a table again only
    /// if the rows come to it in another way.
    async fn visit_fed_tables(&mut self, first: &TableId) -> Result<(), ClickHouseError> {
        let mut seen = BTreeSet::new();
        while let Some((fed, inflow)) = self.pending.pop() {
            let from = inflow.from.as_ref().map(Description::id);
            if fed == *first || !seen.insert((fed.clone(), from, inflow.unsteady.clone())) {
                continue;
            }
            match Description::read(self.client, &fed).await? {
                Some(description) => drop(self.visit(&description, &inflow).await?),
                None => self.add_gap(format!(
                    "the rows also reach {fed}, which this server does not show to user {user}; \
                     if it is there, run GRANT SHOW TABLES, SHOW COLUMNS ON {fed} TO {user}",
                    user = self.client.user()
                )),
            }
        }
        Ok(())
    }

    /// The guarantee for inserts into `table`, once every table has been visited.
    fn guarantee(&self, table: &TableId) -> Guarantee {
        if !self.gaps.is_empty() {
            return Guarantee { level: GuaranteeLevel::AtLeastOnce, reason: self.gaps.join(". ") };
        }
        let reason = if self.windows.is_empty() {
            format!("{table} stores no rows")
        } else {
            self.windows.iter().map(Window::to_string).collect::<Vec<_>>().join(". ")
        };
        Guarantee { level: GuaranteeLevel::Deduplicated, reason }
    }

    /// Notes what one table does with a repeated insert, and which tables it feeds. Returns its
    /// unsteady columns.
    async fn visit(
        &mut self,
        description: &Description,
        inflow: &Inflow,
    ) -> Result<Unsteady, ClickHouseError> {
        let table = &description.id();
        let unsteady = inflow.unsteady_in(description);
        let outflow = Inflow { from: Some(description.clone()), unsteady: unsteady.clone() };
        self.pending.extend(description.views().map(|view| (view, outflow.clone())));
        self.reaches_other_servers |=
            description.is_replicated() || description.engine == "Distributed";
        if !self.reaches_other_servers && description.is_local() {
            self.unreplicated.get_or_insert_with(|| table.clone());
        }
        match description.engine.as_str() {
            "Null" => {}
            _ if description.create_table_query.is_empty() => self.add_gap(format!(
                "the definition of {table} is hidden; run GRANT SHOW COLUMNS ON {table} TO {}",
                self.client.user()
            )),
            "MaterializedView" => {
                let by_uuid = self.capabilities.knows_views_by_uuid;
                let identity = if by_uuid { &description.uuid } else { &description.name };
                self.view_identities.insert(table.clone(), identity.clone());
                self.pending.push((description.view_target(), outflow));
            }
            "Distributed" => self.visit_distributed(description, outflow),
            "Buffer" => self.add_gap(format!(
                "{table} is a Buffer table, which ignores tokens and loses its rows in a crash; \
                 chsink batches already, so name {} in the spec instead",
                named_table(table, &engine_arguments(description))
            )),
            engine if engine.ends_with("MergeTree") => {
                self.check_window(description).await?;
                self.check_partition_key(description, &unsteady);
            }
            engine => self.add_gap(format!(
                "{table} has the engine {engine}, which does not deduplicate; use a MergeTree"
            )),
        }
        Ok(unsteady)
    }

    /// Notes a gap if a retry can reach other shards, and queues the table that the shards hold.
    fn visit_distributed(&mut self, description: &Description, outflow: Inflow) {
        let table = description.id();
        // The arguments are the cluster, the database, the table and, optionally, the sharding key.
        let arguments = engine_arguments(description);
        let local = named_table(&table, arguments.get(1..).unwrap_or_default());
        let shards_at_random = match arguments.get(3) {
            Some(key) => !is_steady(key) || outflow.unsteady.origins_in(key).next().is_some(),
            None => self.settings.picks_random_shard,
        };
        if shards_at_random {
            self.add_gap(format!(
                "{table} may shard at random, so a retry can reach other shards; recreate it \
                 with a key made from the row, as in CREATE OR REPLACE TABLE {table} AS \
                 {local} ENGINE = Distributed({}, cityHash64(COLUMN))",
                arguments[..3.min(arguments.len())].join(", ")
            ));
        }
        self.pending.push((local, outflow));
    }

    /// Notes how many parts a MergeTree remembers, or a gap if it remembers none.
    async fn check_window(&mut self, description: &Description) -> Result<(), ClickHouseError> {
        let window = Window::read(self.client, description).await?;
        if window.parts() == 0 {
            self.add_gap(format!(
                "{table} does not deduplicate, so a retry can store rows twice; \
                 run ALTER TABLE {table} MODIFY SETTING {} = {SUGGESTED_WINDOW}",
                window.setting(),
                table = description.id(),
            ));
        } else if !self.windows.contains(&window) {
            self.windows.push(window);
        }
        Ok(())
    }

    /// Notes a gap for each value that can put a retry in another partition, where the table
    /// would not know it for a repeat. ClickHouse allows no unsteady function in the key itself.
    fn check_partition_key(&mut self, description: &Description, unsteady: &Unsteady) {
        for origin in unsteady.origins_in(&description.partition_key) {
            let (cause, fix) = match origin {
                Origin::Column { table, name, kind, expression } => {
                    let name = sql::shown(name);
                    let fix = format!(
                        "fill the column with `from: $received_at` or from the rows, and run \
                         ALTER TABLE {table} MODIFY COLUMN {name} REMOVE {kind}"
                    );
                    (format!("column {name}, whose default {expression}"), fix)
                }
                Origin::View { view, expression } => (
                    format!("the view {view}, whose {expression}"),
                    "have the view take that value from the rows".into(),
                ),
            };
            self.add_gap(format!(
                "the partitions of {} depend on {cause} is not known to be the same on a retry; {fix}",
                description.id()
            ));
        }
    }
}

impl Inflow {
    /// The unsteady columns of the table or view that the rows reach.
    fn unsteady_in(&self, reached: &Description) -> Unsteady {
        match &self.from {
            Some(source) if source.views().any(|view| view == reached.id()) => {
                self.unsteady.through_view(reached, source)
            }
            Some(view) if view.engine == "MaterializedView" => {
                Unsteady::of_table(reached, &self.unsteady, &view.selected_columns())
            }
            _ => Unsteady::of_table(reached, &self.unsteady, &[]),
        }
    }
}

/// The text of each of the engine's arguments.
fn engine_arguments(description: &Description) -> Vec<&str> {
    sql::parse_call(&description.engine_full).map(|call| call.arguments).unwrap_or_default()
}

/// The table that the arguments `database, table` of `owner`'s engine name. An empty database and
/// `currentDatabase()` both mean the database of `owner`.
fn named_table(owner: &TableId, arguments: &[&str]) -> TableId {
    let name = |index: usize| Some(sql::take_name(arguments.get(index)?)?.0);
    let database = name(0).filter(|database| !database.is_empty() && database != "currentDatabase");
    TableId {
        database: database.unwrap_or_else(|| owner.database.clone()),
        name: name(1).unwrap_or_default(),
    }
}
