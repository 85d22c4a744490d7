//! Gives each record of a body whole to one column, as ClickHouse's JSONAsString and JSONAsObject do.

use super::{Framing, JsonReader};
use crate::reader::json_text::write_string;
use crate::reader::{Chunk, ChunkError, Format, Records};

/// Makes JSON lines in which each record's text is the field `column`. A broken record stays as it is,
/// and so is rejected for its own fault.
pub fn into_column(body: &[u8], column: &str, max_bytes: usize) -> Result<Chunk, ChunkError> {
    let mut records = JsonReader::new(body, Framing::Stream);
    // A record keeps its bytes when it is wrapped, so the table's `invalidUtf8` judges them later.
    records.frame.skips_utf8_check = true;
    let mut lines = Vec::new();
    while records.begin() {
        let (span, sound) = records.skip_record();
        if sound.is_ok() {
            lines.push(b'{');
            write_string(column.as_bytes(), &mut lines);
            lines.push(b':');
            write_string(&body[span], &mut lines);
            lines.push(b'}');
        } else {
            lines.extend(&body[span]);
        }
        lines.push(b'\n');
        if lines.len() > max_bytes {
            let message =
                format!("as text, the records take over {max_bytes} bytes; send less at once");
            return Err(ChunkError::InputTooLarge(message));
        }
    }
    let chunk = Chunk::new(lines, Format::JSON);
    records.unfinished().map_or(Ok(chunk), |why| Err(ChunkError::Unreadable(why)))
}
