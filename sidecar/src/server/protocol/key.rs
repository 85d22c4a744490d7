//! The key of an INSERT.

use chsink_core::schema::TableId;

use super::Call;
use super::error::Exception;
use super::settings::normalize_bool;
use super::statement::InsertStatement;
use crate::ingest::Refusal;
use crate::server::keys::{self, RequestName};
use crate::spill::RequestKey;

/// The key of the statement's token, if that counts, or else the key that the request would have on
/// chsink's own routes. `query` is the statement's part in the URL. Returns `body` as it was.
pub async fn of_insert(
    call: &Call,
    table: &TableId,
    statement: &InsertStatement,
    query: &str,
    body: Vec<u8>,
) -> Result<(Option<RequestKey>, Vec<u8>), Exception> {
    let config = call.sink.config();
    let spec = config.table(table).ok_or_else(|| Refusal::UnknownTable(table.name.clone()))?;
    let given = keys::given(&call.headers)?;
    let (name, body) = match token(call, statement) {
        Some(token) if may_deduplicate(call, table).await => (RequestName::of_token(token), body),
        _ => {
            // Requests with one text and other parameters have other rows.
            let parameters = call.bound_parameters().map(|pair| format!("{pair:?}"));
            RequestName::of(given, [spec], &(String::from_iter(parameters) + query), body).await
        }
    };
    Ok((name.key_for(spec), body))
}

/// The token, unless it is empty or the client has turned deduplication off.
fn token<'a>(call: &'a Call, statement: &'a InsertStatement) -> Option<&'a str> {
    let setting = |name: &str| {
        let in_statement = statement.settings.iter().rfind(|(given, _)| given == name);
        in_statement.map(|(_, value)| value.as_str()).or_else(|| call.parameter(name))
    };
    let token = setting("insert_deduplication_token").filter(|token| !token.is_empty())?;
    let is_off = match setting("deduplicate_insert") {
        Some("enable") => false,
        Some("disable") => true,
        _ => setting("insert_deduplicate").map(normalize_bool) == Some("0"),
    };
    (!is_off).then_some(token)
}

/// False only for a table that is known not to, where ClickHouse would ignore the token too.
async fn may_deduplicate(call: &Call, table: &TableId) -> bool {
    let watch = call.sink.lanes.table(table);
    let is_known_not_to = || watch.snapshot().is_some_and(|it| it.ignores_tokens());
    watch.plan_or_ask().await;
    if is_known_not_to() {
        // The table may have got a window since it was read.
        watch.fresh_plan().await;
    }
    !is_known_not_to()
}
