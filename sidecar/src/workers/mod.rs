//! Delivery: from a sealed batch to rows in ClickHouse.
//!
//! A piece is one INSERT: a range of a batch's records, one shard, one block, one token. A token's rows may
//! shrink but never grow, and rows move to new tokens only when no attempt can have stored them.

mod dead_letter_table;
mod delivery;
mod payload;
mod plans;
mod replica;
mod shipment;
mod spares;
mod state;
mod survey;
mod target;

use std::time::Duration;

use chsink_crds::spec::Retry;
pub use dead_letter_table::ship_dead_letters;
pub use delivery::{Delivery, Shared, deliver};
pub use payload::{Columns, input, require_changelog};
pub use shipment::{Outcome, Part, Shipment};
pub use state::State;
pub use survey::TableSnapshot;
pub use target::TableWatch;

/// How long to wait after the failure with this number, which counts from one.
pub fn backoff(retry: &Retry, failures: u32) -> Duration {
    let doubled = retry.base_delay.0.saturating_mul(1 << failures.saturating_sub(1).min(31));
    // Sidecars that failed together should not come back together.
    doubled.min(retry.max_delay.0).mul_f64(1.0 + fastrand::f64() / 4.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_their_cap_and_gain_at_most_a_quarter() {
        for (failures, millis) in [(1, 100), (2, 200), (7, 6400), (8, 10_000), (u32::MAX, 10_000)] {
            let delay = backoff(&Retry::default(), failures).as_millis();
            assert!((millis..=millis * 5 / 4).contains(&delay), "{failures}: {delay}");
        }
    }
}
