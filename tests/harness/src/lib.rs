//! What tests against a real ClickHouse share. Run them under `tools/with-clickhouse`.
//!
//! Everything here blocks and owns no async runtime, so it works from any kind of test.
#![expect(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "this fails the test")]

mod database;
pub mod memory;
mod nginx;
mod node;
mod pki;
mod process;
mod proxy;
pub mod released;
mod rig;
mod server;
mod volume;
pub mod web_events;
pub mod wire;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use database::{Database, agent, is_release_before, server_url};
pub use nginx::Nginx;
pub use node::{Node, ZooKeeper};
pub use pki::{Authority, Identity};
pub use process::Process;
pub use proxy::{Fault, Proxy, Request};
pub use rig::{Outcome, Rig};
pub use server::{Metrics, Reply, Server};
pub use volume::Volume;

/// How long a test waits for something that should happen at once. Only a failing test waits it
/// out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The root of the clone.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// A file or folder of the public test data, which must exist. Mark a test that calls this with
/// `#[cfg_attr(not(has_public_data), ignore = "...")]`, so that it is skipped where there is no
/// data at all.
#[track_caller]
pub fn public_data(name: &str) -> PathBuf {
    let path = repository().join("../shared/data").join(name);
    assert!(path.exists(), "{} is absent; docs/contributing.md lists the files", path.display());
    path
}

/// A Python that has pyarrow.
pub fn python() -> Command {
    Command::new(std::env::var_os("CHSINK_TEST_PYTHON").unwrap_or("python3".into()))
}

/// Polls until `probe` yields a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((start.elapsed() / 4).min(Duration::from_millis(250)));
    }
}

/// Polls until `holds` returns true.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}
