//! The Rust library, through its public names alone.

mod delivery;
mod encoder;
mod examples;
mod guest;
mod values;
mod writer;

use std::time::Duration;

use chsink::Builder;
use serde::{Serialize, Serializer};

use crate::support::*;

#[derive(Serialize)]
struct Id {
    id: u64,
}

/// Serializes as bytes, as `serde_bytes` does.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Bytes<'a>(&'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// A builder for the rig's table `t`, with short delays.
fn builder(rig: &Rig) -> Builder {
    let millis = Duration::from_millis;
    Builder::new(rig.proxy.url(), "t").database(rig.database.name()).batch_wait(millis(10)).retry(
        2,
        millis(5),
        millis(20),
    )
}

fn durable(rig: &Rig) -> Builder {
    builder(rig).spill_dir(rig.path("spill"))
}
