//! A whole request's bytes as a body whose records are fixed.

use chsink_core::encoder::Unacceptable;
use chsink_core::reader::{Chunk, ChunkError, ChunkLimits, Format, InputFormat};

use super::{Refusal, Sink};
use crate::runtime::threads::compute;

impl Sink {
    /// Decides how `body` is read, which for CSV takes the table's columns.
    pub async fn chunk(
        &self,
        table: &str,
        kind: InputFormat,
        body: Vec<u8>,
    ) -> Result<Chunk, Refusal> {
        if kind == InputFormat::Json {
            return Ok(Chunk::new(body, Format::JSON));
        }
        let config = self.config();
        let (target, mut chunk_limits) =
            (self.target(&config.table_id(table)), ChunkLimits::of(&config.spec));
        if matches!(kind, InputFormat::Csv | InputFormat::Tsv) {
            chunk_limits.fields = target.plan_or_ask().await.map(|plan| plan.fields());
        }
        let chunk = compute(move || kind.whole(body, &chunk_limits)).await;
        chunk.map_err(Refusal::of_unreadable)
    }
}

impl Refusal {
    /// For a body that a reader could not make a chunk of.
    pub fn of_unreadable(error: ChunkError) -> Self {
        match error {
            ChunkError::NeedsSchema(needs) => needs.into(),
            ChunkError::InputTooLarge(why) => Self::TooLarge(why),
            ChunkError::RecordTooLarge(too_large) => Unacceptable::RecordTooLarge(too_large).into(),
            ChunkError::Unreadable(why) => Unacceptable::Unfinished(why).into(),
            ChunkError::Io(error) => Unacceptable::Unfinished(error.to_string()).into(),
        }
    }
}
