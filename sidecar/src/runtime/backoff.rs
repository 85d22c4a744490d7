//! The delay between attempts.

use std::time::Duration;

use chsink_crds::spec::Retry;

/// How long to wait after so many `failures` in a row.
pub fn backoff(retry: &Retry, failures: u32) -> Duration {
    let doubled = retry.base_delay.0.saturating_mul(1 << failures.saturating_sub(1).min(31));
    // Sidecars that failed together should not come back together.
    let jitter = 1.0 + fastrand::f64() / 4.0;
    doubled.min(retry.max_delay.0).mul_f64(jitter)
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
