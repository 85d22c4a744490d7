//! The settings that an INSERT carries, so that no server default or user profile can lose a row,
//! store one twice or convert a value.

use chsink_core::schema::sql;
use chsink_crds::pins::{BLOCK_ROWS, OVERRULED, PINS, Stake};
use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{ClickHouseError, Client, SettingList};
use crate::spill::Token;

/// How the server reads the text of a JSON column, unless the spec says otherwise. Left to itself it
/// takes "2025-02-30" for the 2nd of March, and `[true, 2]` for `[1, 2]`.
pub const JSON_READING: [(&str, &str); 4] = [
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
    ("input_format_json_read_bools_as_numbers", "0"),
    ("date_time_input_format", "best_effort"),
];

/// A read-only replica holds an insert while it retries Keeper, which by default takes 143 seconds.
/// With this it takes under one, and another replica gets the insert. A spec may say otherwise.
const KEEPER_RETRIES: (&str, &str) = ("insert_keeper_max_retries", "3");

const MAX_PARTITIONS: &str = "max_partitions_per_insert_block";
const RANDOM_SHARD: &str = "insert_distributed_one_random_shard";

/// The settings that this server has and lets this user set.
#[derive(Clone, PartialEq, Eq)]
pub struct InsertSettings {
    /// The names and values that every insert carries.
    pub(super) fixed: SettingList,
    /// The settings that are set above each insert's row count, so that it stays one block.
    block_rows: Vec<&'static str>,
    /// Pins that the user's profile forbids, and that deduplication needs.
    pub(super) forbidden: Vec<(&'static str, &'static str)>,
    /// The user's profile makes every insert asynchronous.
    pub(super) forces_async: bool,
    /// The profile forbids the pin that takes an asynchronous insert past the server's queue.
    pub(super) allows_queue: bool,
    /// A Distributed table without a key sends each insert to any shard, instead of refusing it.
    pub(super) picks_random_shard: bool,
    /// The most partitions that one insert may write. Zero means any number.
    pub max_partitions: u64,
}

/// A setting as the user's profile has it.
#[derive(Deserialize)]
struct ServerSetting {
    name: String,
    value: String,
    readonly: u8,
    /// The profile gives it a minimum or a maximum.
    bounded: u8,
}

impl InsertSettings {
    pub async fn read(client: &Client, server: &spec::ClickHouse) -> Result<Self, Problem> {
        let names = PINS.iter().map(|(name, ..)| *name).chain(BLOCK_ROWS);
        let names = names.chain(["readonly", RANDOM_SHARD, MAX_PARTITIONS, KEEPER_RETRIES.0]);
        let names = names.chain(JSON_READING.map(|(name, _)| name));
        let names = names.chain(server.settings.keys().map(String::as_str)).map(sql::literal);
        let select = format!(
            "SELECT name, value, readonly, min IS NOT NULL OR max IS NOT NULL AS bounded \
             FROM system.settings WHERE name IN ({})",
            names.collect::<Vec<_>>().join(", ")
        );
        let known: Vec<ServerSetting> =
            client.rows(&select).await.map_err(|error| error.problem())?;
        let settings = Self::choose(&known, server, &client.user())?;
        try_values(client, server).await?;
        Ok(settings)
    }

    fn choose(
        known: &[ServerSetting],
        server: &spec::ClickHouse,
        user: &str,
    ) -> Result<Self, Problem> {
        let find = |name: &str| known.iter().find(|setting| setting.name == name);
        if find("readonly").is_some_and(|readonly| readonly.value != "0") {
            let message = format!("user {user} is read-only; set readonly = 0 in its profile");
            return Err(Reason::GrantMissing.because(message));
        }
        let is_free = |name: &&str| {
            find(name).is_some_and(|setting| setting.readonly == 0 && setting.bounded == 0)
        };
        let block_rows = BLOCK_ROWS.into_iter().filter(is_free).collect();
        let in_force = |name: &str| {
            let in_spec = server.settings.get(name).map(|value| value.0.as_str());
            in_spec.or(find(name).map(|known| known.value.as_str()))
        };
        let mut settings = Self {
            fixed: SettingList::default(),
            block_rows,
            forbidden: Vec::new(),
            forces_async: false,
            allows_queue: false,
            picks_random_shard: in_force(RANDOM_SHARD)
                .is_some_and(|value| !matches!(value, "0" | "false")),
            max_partitions: in_force(MAX_PARTITIONS).and_then(|max| max.parse().ok()).unwrap_or(0),
        };

        for &(name, pin, stake) in PINS {
            match (find(name), stake) {
                (None, _) => {}
                (Some(ServerSetting { bounded: 1, .. }), Stake::Little) => {}
                (Some(ServerSetting { bounded: 1, .. }), Stake::DuplicatesIfAsync) => {
                    settings.allows_queue = true;
                }
                (Some(ServerSetting { readonly: 0, .. }), _) => settings.fixed.push(name, pin),
                (Some(known), _) if known.value == pin => {}
                (Some(_), Stake::Little) => {}
                (Some(_), Stake::Async) => settings.forces_async = true,
                (Some(_), Stake::DuplicatesIfAsync) => settings.allows_queue = true,
                (Some(_), Stake::Duplicates) => settings.forbidden.push((name, pin)),
                (Some(ServerSetting { value, .. }), Stake::Rows) => {
                    return Err(Reason::SettingRefused.because(format!(
                        "the profile of user {user} fixes {name} at {value}, which can lose or \
                         change rows; allow {name} = {pin}"
                    )));
                }
            }
        }
        let is_left_to_us =
            |(name, _): &(&str, _)| is_free(name) && !server.settings.contains_key(*name);
        for (name, value) in JSON_READING.into_iter().chain([KEEPER_RETRIES]).filter(is_left_to_us)
        {
            settings.fixed.push(name, value);
        }
        for (name, value) in of_spec(server) {
            if find(name).is_none() {
                let message =
                    format!("ClickHouse has no setting {name}; correct clickhouse.settings");
                return Err(Reason::SettingRefused.because(message));
            }
            settings.fixed.push(name, value);
        }
        Ok(settings)
    }

    /// The settings of an insert of at most `rows` rows.
    pub fn for_insert(&self, rows: usize, token: &Token) -> SettingList {
        let mut settings = self.fixed.clone();
        for name in &self.block_rows {
            // Never below the server's default, which also sizes the blocks of views.
            settings.push(name, (rows + 1).max(1 << 20));
        }
        settings.push("insert_deduplication_token", token);
        settings
    }
}

/// The spec's settings that are sent.
fn of_spec(server: &spec::ClickHouse) -> impl Iterator<Item = (&str, &str)> {
    let all = server.settings.iter().map(|(name, value)| (name.as_str(), value.0.as_str()));
    all.filter(|(name, _)| !OVERRULED.contains(name))
}

/// Fails if the server refuses the value of one of the spec's settings. In an insert, that error would
/// have a code that bad rows get too.
async fn try_values(client: &Client, server: &spec::ClickHouse) -> Result<(), Problem> {
    let try_with = async |settings: SettingList| {
        client.rows_under::<IgnoredAny>("SELECT 1", &settings).await.map(drop)
    };
    if server.settings.is_empty() {
        return Ok(());
    }
    let Err(of_all) = try_with(of_spec(server).collect()).await else { return Ok(()) };
    // A server that fails without any setting is at fault itself.
    try_with(SettingList::default()).await.map_err(|error| error.problem())?;
    for setting @ (name, _) in of_spec(server) {
        if let Err(error @ ClickHouseError::Server { .. }) =
            try_with([setting].into_iter().collect()).await
        {
            return Err(Reason::SettingRefused.because(format!(
                "ClickHouse refuses the value of {name}, with {}; correct clickhouse.settings",
                error.name()
            )));
        }
    }
    Err(of_all.problem())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(known: &[(&str, &str, u8)]) -> Result<InsertSettings, Problem> {
        let known = known.iter().map(|&(name, value, readonly)| ServerSetting {
            name: name.into(),
            value: value.into(),
            readonly,
            bounded: 0,
        });
        InsertSettings::choose(&known.collect::<Vec<_>>(), &Default::default(), "u")
    }

    #[test]
    fn only_what_the_server_has_and_allows_is_pinned() {
        let known = [
            ("async_insert", "1", 0),
            ("insert_deduplicate", "0", 1),
            ("timeout_overflow_mode", "throw", 1),
        ];
        let settings = choose(&known).unwrap();
        assert_eq!(settings.fixed.to_string(), " SETTINGS async_insert = '0'");
        assert_eq!(settings.forbidden, [("insert_deduplicate", "1")]);
    }

    #[test]
    fn a_profile_that_could_lose_rows_or_cannot_write_stops_delivery() {
        let refusal = |known| choose(&[known]).err().unwrap().message;
        assert!(
            refusal(("timeout_overflow_mode", "break", 1))
                .ends_with("allow timeout_overflow_mode = throw")
        );
        assert!(refusal(("readonly", "2", 1)).contains("read-only"));
    }
}
