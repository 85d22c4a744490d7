//! The seeded rows of `tools/web-events.py`, and the table that holds them.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::{Database, python, repository};

/// The order of the keys within each row. The values are the same in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    /// The order of the table's columns.
    Ordered,
    /// Another order in each row.
    Shuffled,
}

/// A file of JSON lines. It is kept in the user's cache, because Python takes long to write it.
pub fn file(rows: u64, keys: Keys) -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME")
        .map_or_else(|| std::env::home_dir().unwrap().join(".cache"), PathBuf::from)
        .join("chsink/data");
    let mut version = DefaultHasher::new();
    fs::read(script()).unwrap().hash(&mut version);
    let path = cache.join(format!("web-events-{rows}-{keys:?}-{:x}.jsonl", version.finish()));
    if !path.exists() {
        fs::create_dir_all(&cache).unwrap();
        let draft = tempfile::NamedTempFile::new_in(&cache).unwrap();
        let status = python()
            .arg(script())
            .arg(rows.to_string())
            .args((keys == Keys::Shuffled).then_some("--shuffle-keys"))
            .stdout(File::create(&draft).unwrap())
            .status();
        assert!(status.unwrap().success());
        draft.persist(&path).unwrap();
    }
    path
}

/// Creates the table `events`.
pub fn create_table(database: &Database) {
    let ddl = python().arg(script()).arg("--ddl").output().unwrap().stdout;
    database.query(str::from_utf8(&ddl).unwrap());
}

/// The [`fingerprint`] of what ClickHouse's own parser stores for `file`.
pub fn expected(database: &Database, file: &Path) -> String {
    database.query("CREATE TABLE expected AS events");
    let insert = "INSERT INTO expected SETTINGS date_time_input_format = 'best_effort', \
                  precise_float_parsing = 1 FORMAT JSONEachRow";
    database.send(insert, &fs::read(file).unwrap());
    let fingerprint = fingerprint(database, "expected");
    database.query("DROP TABLE expected SYNC");
    fingerprint
}

/// A table's row count and a hash of every value, whatever the order of its rows.
pub fn fingerprint(database: &Database, table: &str) -> String {
    // Hashing the columns themselves would skip every row that has a NULL.
    database
        .query(&format!("SELECT count(), sum(cityHash64(formatRow('RowBinary', *))) FROM {table}"))
}

/// Cuts JSON lines into pieces of `lines` lines.
pub fn chunks(text: &[u8], lines: usize) -> Vec<Vec<u8>> {
    let all: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    all.chunks(lines).map(<[_]>::concat).collect()
}

fn script() -> PathBuf {
    repository().join("tools/web-events.py")
}
