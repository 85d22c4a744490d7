//! How much a few bytes of input may stand for.
//!
//! Compression multiplies bytes. Dictionaries, runs, views and nulls multiply rows, whose
//! [weight](super::array::Array::weigh) is what they would take without those.

use super::Unreadable;

/// The most that is held in memory as a record batch, and as a stream's dictionaries.
pub const MOST_BYTES: u64 = 1 << 30;
/// The most that one message's metadata may take.
pub const MOST_METADATA: u64 = 16 << 20;
/// The most values in one array. It also keeps every product of a length and a width in range.
pub const MOST_VALUES: u64 = i32::MAX as u64;
/// A body's rows may weigh this many times `maxRequestBytes`.
const REQUESTS: u64 = 4;
/// A record batch of an endless input may weigh this many times its own bytes on top of that.
const TIMES_ITS_BYTES: u64 = 256;

#[derive(Clone, Copy)]
pub struct Allowance {
    most_bytes: u64,
    most_weight: u64,
    /// It holds for each message, not for all of them together.
    renewed: bool,
    bytes: u64,
    weight: u64,
}

impl Allowance {
    /// Enough for any body that was accepted, under any configuration.
    pub const MOST: Self = Self {
        most_bytes: MOST_BYTES,
        most_weight: MOST_VALUES,
        renewed: false,
        bytes: 0,
        weight: 0,
    };

    pub fn for_body(request_bytes: usize) -> Self {
        let most_bytes = MOST_BYTES.min(request_bytes as u64);
        Self { most_bytes, most_weight: MOST_VALUES.min(REQUESTS * most_bytes), ..Self::MOST }
    }

    pub fn for_each_message(request_bytes: usize) -> Self {
        Self { most_bytes: MOST_BYTES, renewed: true, ..Self::for_body(request_bytes) }
    }

    pub fn begin_message(&mut self) {
        if self.renewed {
            (self.bytes, self.weight) = (0, 0);
        }
    }

    /// Counts a buffer at its size after decompression.
    pub fn spend_bytes(&mut self, bytes: u64) -> Result<(), Unreadable> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.most_bytes {
            return Err(too_many_bytes(self.most_bytes));
        }
        Ok(())
    }

    /// Counts what `weigh` finds, which is told how much is left.
    pub fn spend_weight(&mut self, weigh: impl FnOnce(u64) -> u64) -> Result<u64, Unreadable> {
        let most = self.most_weight + if self.renewed { TIMES_ITS_BYTES * self.bytes } else { 0 };
        let weight = weigh(most.saturating_sub(self.weight));
        self.weight = self.weight.saturating_add(weight);
        if self.weight > most {
            return Err(Unreadable::TooLarge(format!(
                "takes more than {most} bytes with its dictionaries, runs, views and nulls spelt out"
            )));
        }
        Ok(weight)
    }
}

pub fn too_many_bytes(limit: u64) -> Unreadable {
    Unreadable::TooLarge(format!("takes more than {limit} bytes at once after decompression"))
}
