//! A YTsaurus reduce job that counts each user's visits and seconds.
//!
//! ```sh
//! echo '{user=ann;seconds=3};{user=ann;seconds=4};<key_switch=%true>#;{user=bob;seconds=5}' |
//!     cargo run --example job
//! ```

use std::error::Error;
use std::io::{self, Read, Write};

use chsink::job::Reader;

#[derive(serde::Deserialize)]
struct Visit {
    seconds: u64,
}

fn main() -> Result<(), Box<dyn Error>> {
    reduce(Reader::stdin(), io::stdout().lock())
}

/// Writes a line of JSON for each group.
pub fn reduce(mut reader: Reader<impl Read>, mut out: impl Write) -> Result<(), Box<dyn Error>> {
    let mut groups = reader.groups_by(["user"]);
    while let Some(mut group) = groups.next_group()? {
        let user: String = group.key().get("user")?;
        let mut visits = 0_u64;
        let mut seconds = 0;
        while let Some(row) = group.next_row()? {
            visits += 1;
            seconds += row.parse::<Visit>()?.seconds;
        }
        let totals = serde_json::json!({"user": user, "visits": visits, "seconds": seconds});
        writeln!(out, "{totals}")?;
    }
    Ok(())
}
