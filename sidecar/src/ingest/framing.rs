//! Fixing where the records of a whole body begin.

use chsink_core::reader::{Chunk, InputFormat, json};

use super::{Lanes, Refusal};
use crate::runtime::threads::compute;

/// Decides how `body` is read. For CSV and TSV, that depends on the table's columns.
pub async fn chunk(
    lanes: &Lanes,
    table: &str,
    format: InputFormat,
    body: Vec<u8>,
) -> Result<Chunk, Refusal> {
    if format == InputFormat::Json {
        return Ok(json::whole(body));
    }
    let config = lanes.config();
    let mut limits = lanes.chunk_limits();
    if matches!(format, InputFormat::Csv | InputFormat::Tsv | InputFormat::TabSeparated) {
        let plan = lanes.table(&config.table_id(table)).plan_or_ask().await;
        limits.spelling = plan.as_ref().map(|plan| plan.spelling).unwrap_or_default();
        limits.fields = plan.map(|plan| plan.fields());
    }
    Ok(compute(move || format.whole(body, &limits)).await?)
}
