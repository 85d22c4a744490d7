//! The settings that an INSERT carries, so that no server default or user profile can lose a row,
//! store one twice or convert a value.

use chsink_core::encoder::RowDefaults;
use chsink_core::schema::sql;
use chsink_crds::pins::{BLOCK_ROWS, OVERRULED, PINS, Stake};
use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec;
use serde::Deserialize;

use super::Client;

/// How the server reads the text of a JSON column, unless the spec says otherwise. Left to itself it
/// takes "2025-02-30" for the 2nd of March, and `[true, 2]` for `[1, 2]`.
const JSON_READING: [(&str, &str); 4] = [
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
    ("input_format_json_read_bools_as_numbers", "0"),
    ("date_time_input_format", "best_effort"),
];

const RANDOM_SHARD: &str = "insert_distributed_one_random_shard";

/// The settings that this server has and lets this user set.
pub struct InsertSettings {
    /// The names and values that every insert carries.
    fixed: Vec<(String, String)>,
    /// The settings that are set above each insert's row count, so that it stays one block.
    block_rows: Vec<&'static str>,
    /// Pins that the user's profile forbids, and that deduplication needs.
    pub(super) forbidden: Vec<(&'static str, &'static str)>,
    /// A Distributed table without a key sends each insert to any shard, instead of refusing it.
    pub(super) picks_random_shard: bool,
    pub row_defaults: RowDefaults,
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
        let names =
            PINS.iter().map(|(name, ..)| *name).chain(BLOCK_ROWS).chain(["readonly", RANDOM_SHARD]);
        let names = names.chain(JSON_READING.map(|(name, _)| name));
        let names = names.chain(server.settings.keys().map(String::as_str)).map(sql::literal);
        let select = format!(
            "SELECT name, value, readonly, min IS NOT NULL OR max IS NOT NULL AS bounded \
             FROM system.settings WHERE name IN ({})",
            names.collect::<Vec<_>>().join(", ")
        );
        let known: Vec<ServerSetting> =
            client.rows(&select).await.map_err(|error| error.problem())?;
        let typed =
            "SELECT name FROM system.formats WHERE name = 'RowBinaryWithNamesAndTypesAndDefaults'";
        let row_defaults = match client.text(typed).await {
            Ok(found) if !found.is_empty() => RowDefaults::Typed,
            Err(error) if !error.is_denied() => return Err(error.problem()),
            _ => RowDefaults::Bare,
        };
        Self::choose(&known, server, &client.user(), row_defaults)
    }

    fn choose(
        known: &[ServerSetting],
        server: &spec::ClickHouse,
        user: &str,
        row_defaults: RowDefaults,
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
        let random = server.settings.get(RANDOM_SHARD).map(|value| &value.0);
        let random = random.or(find(RANDOM_SHARD).map(|known| &known.value));
        let picks_random_shard = random.is_some_and(|value| !matches!(&**value, "0" | "false"));
        let mut settings = Self {
            fixed: Vec::new(),
            block_rows,
            forbidden: Vec::new(),
            picks_random_shard,
            row_defaults,
        };

        for &(name, pin, stake) in PINS {
            match (find(name), stake) {
                (None, _) => {}
                (Some(ServerSetting { bounded: 1, .. }), Stake::Little) => {}
                (Some(ServerSetting { readonly: 0, .. }), _) => {
                    settings.fixed.push((name.into(), pin.into()))
                }
                (Some(known), _) if known.value == pin => {}
                (Some(_), Stake::Little) => {}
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
        let json = JSON_READING.into_iter().filter(is_left_to_us);
        settings.fixed.extend(json.map(|(name, value)| (name.into(), value.into())));
        for (name, value) in &server.settings {
            if OVERRULED.contains(&name.as_str()) {
                continue;
            }
            if find(name).is_none() {
                let message =
                    format!("ClickHouse has no setting {name}; correct clickhouse.settings");
                return Err(Reason::SettingRefused.because(message));
            }
            settings.fixed.push((name.clone(), value.0.clone()));
        }
        Ok(settings)
    }

    pub fn for_insert(&self, rows: usize) -> impl Iterator<Item = (&str, String)> {
        let fixed = self.fixed.iter().map(|(name, value)| (name.as_str(), value.clone()));
        // Never below the server's default, which also sizes the blocks of views.
        let block_rows = (rows + 1).max(1 << 20);
        fixed.chain(self.block_rows.iter().map(move |name| (*name, block_rows.to_string())))
    }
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
        InsertSettings::choose(
            &known.collect::<Vec<_>>(),
            &Default::default(),
            "u",
            RowDefaults::Bare,
        )
    }

    #[test]
    fn only_what_the_server_has_and_allows_is_pinned() {
        let known = [
            ("async_insert", "1", 0),
            ("insert_deduplicate", "0", 1),
            ("timeout_overflow_mode", "throw", 1),
        ];
        let settings = choose(&known).unwrap();
        assert_eq!(settings.for_insert(1).collect::<Vec<_>>(), [("async_insert", "0".into())]);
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
