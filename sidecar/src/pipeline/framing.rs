//! A whole request's bytes as a body whose records are fixed.

use std::io;

use chsink_core::encoder::Unacceptable;
use chsink_core::reader::csv::NeedsSchema;
use chsink_core::reader::{Chunk, ChunkLimits, Format, InputFormat, RecordTooLarge};

use super::{Pipeline, Refusal};
use crate::threads::compute;

impl Pipeline {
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
    pub fn of_unreadable(error: io::Error) -> Self {
        match error.downcast::<NeedsSchema>() {
            Ok(needs) => needs.into(),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                Self::TooLarge(error.to_string())
            }
            Err(error) => unacceptable(error).into(),
        }
    }
}

fn unacceptable(error: io::Error) -> Unacceptable {
    match error.downcast::<RecordTooLarge>() {
        Ok(too_large) => Unacceptable::RecordTooLarge(too_large),
        Err(error) => Unacceptable::Unfinished(error.to_string()),
    }
}
