//! A whole request's bytes as a body whose records are fixed.

use std::io;

use super::{Pipeline, Refusal};
use crate::encoder::Unacceptable;
use crate::reader::{Chunk, Cutting, Format, Kind, RecordTooLarge};
use crate::threads::compute;

impl Pipeline {
    /// Decides how `body` is read, which for some formats takes the table's columns.
    pub async fn chunk(&self, _table: &str, kind: Kind, body: Vec<u8>) -> Result<Chunk, Refusal> {
        if kind == Kind::Json {
            return Ok(Chunk::new(body, Format::JSON));
        }
        let cutting = Cutting::of(&self.config().spec);
        Ok(compute(move || kind.whole(body, &cutting)).await.map_err(unacceptable)?)
    }
}

fn unacceptable(error: io::Error) -> Unacceptable {
    match error.downcast::<RecordTooLarge>() {
        Ok(too_large) => Unacceptable::RecordTooLarge(too_large),
        Err(error) => Unacceptable::Unfinished(error.to_string()),
    }
}
