//! A YTsaurus reduce job that counts each user's visits and seconds.
//!
//! ```sh
//! echo '{user=ann;seconds=3};{user=ann;seconds=4};<key_switch=%true>#;{user=bob;seconds=5}' |
//!     cargo run --example job
//! ```

use chsink::job::{Error, Reader};

#[derive(serde::Deserialize)]
struct Visit {
    seconds: u64,
}

fn main() -> Result<(), Error> {
    let mut reader = Reader::stdin();
    let mut groups = reader.groups_by(["user"]);
    while let Some(mut group) = groups.next_group()? {
        let user: String = group.key().get("user")?;
        let (mut visits, mut seconds) = (0_u64, 0);
        while let Some(row) = group.next_row()? {
            visits += 1;
            seconds += row.parse::<Visit>()?.seconds;
        }
        println!("{}", serde_json::json!({"user": user, "visits": visits, "seconds": seconds}));
    }
    Ok(())
}
