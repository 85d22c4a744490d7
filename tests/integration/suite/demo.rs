//! `make demo`, which is the first thing that a newcomer runs.

use std::process::Stdio;

use chsink_harness::{Outcome, python, repository};

use crate::support::*;

#[test]
fn the_demo_shows_a_rejected_row_and_the_stored_ones_and_then_exits() {
    let demo = repository().join("tools/demo");
    let outcome = Outcome::of(python().arg(demo).arg(BINARY).stdin(Stdio::null())).exits(0);
    let (sent, stored) = outcome.stdout.split_once("What ClickHouse stored").unwrap();
    assert_mentions(sent, &["70000 does not fit"]);
    assert_mentions(stored, &["login", "2026-03-04 10:00:01.250", "2026-03-04 10:00:03.000"]);
}
