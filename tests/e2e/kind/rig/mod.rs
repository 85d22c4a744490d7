//! What the kind tests share: the cluster, a namespace for each test, manifests and traffic.

mod clickhouse;
mod cluster;
pub mod manifests;
mod operator;
mod site;
mod traffic;

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

pub use cluster::{Cluster, helm, name, run};
pub use site::{IMAGE_TAG, Site};
pub use traffic::Ledger;

/// How long a test waits. It is far more than anything needs, and only ends a test that has failed.
const PATIENCE: Duration = Duration::from_secs(240);

/// Looks until `good` accepts what it sees, and returns that.
#[track_caller]
pub fn until<T: Debug>(mut look: impl FnMut() -> T, good: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let seen = look();
        if good(&seen) {
            return seen;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting, and last saw {seen:#?}");
        sleep(Duration::from_millis(700));
    }
}

#[track_caller]
pub fn until_eq<T: Debug + PartialEq<U>, U>(look: impl FnMut() -> T, expected: U) {
    until(look, |seen| *seen == expected);
}

/// The words of a table's text, one space apart.
pub fn squeeze(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
