//! The fuzzer's targets accept the inputs that it starts from.

use std::fs;

use chsink_harness::{Outcome, python, repository};

use crate::support::*;

#[test]
fn every_fuzz_target_passes_its_seeds() {
    let rig = Rig::new(BINARY);
    let corpus = rig.path("corpus");
    Outcome::of(python().arg(repository().join("tools/fuzz-seeds.py")).arg(&corpus)).exits(0);
    assert_eq!(fs::read_dir(&corpus).unwrap().count(), chsink::fuzz::TARGETS.len());

    for (name, target) in chsink::fuzz::TARGETS {
        // The script makes a target's folder only to put a seed in it.
        for seed in fs::read_dir(corpus.join(name)).unwrap() {
            let path = seed.unwrap().path();
            println!("{}", path.display());
            target(&fs::read(path).unwrap());
        }
    }
}
