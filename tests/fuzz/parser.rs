//! Fuzzes the target that `CHSINK_FUZZ` names.
#![no_main]

use std::sync::LazyLock;

use chsink::fuzz::{FuzzTarget, TARGETS};

static TARGET: LazyLock<FuzzTarget> = LazyLock::new(|| {
    let name = std::env::var("CHSINK_FUZZ").unwrap_or_default();
    TARGETS.iter().find(|(known, _)| *known == name).expect("CHSINK_FUZZ names no target").1
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));
