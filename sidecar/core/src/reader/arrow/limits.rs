//! Limits how much data a few bytes of input may stand for.
//!
//! Compression multiplies bytes. Dictionaries, runs, views and nulls multiply rows. The
//! [weight](super::array::Array::weigh) of rows is the size that they would have without those.

use super::IpcError;

/// The limit on one record batch in memory, and also on all dictionaries of a stream.
pub const MAX_BYTES: u64 = 1 << 30;
/// The limit on the metadata of one message.
pub const MAX_METADATA_BYTES: u64 = 16 << 20;
/// The limit on the values of one array. It also keeps a length times a width from overflowing.
pub const MAX_VALUES: u64 = i32::MAX as u64;
/// A body's rows may weigh this many times `maxRequestBytes`.
const WEIGHT_PER_REQUEST_BYTE: u64 = 4;
/// In an input of unlimited length, a record batch may also weigh this many times its own bytes.
const WEIGHT_PER_BATCH_BYTE: u64 = 256;

/// Counts decompressed bytes and weight, each against its limit.
#[derive(Clone, Copy)]
pub struct ExpansionBudget {
    max_bytes: u64,
    max_weight: u64,
    /// Whether the limits hold for each message. Otherwise they hold for all messages together.
    is_per_message: bool,
    spent_bytes: u64,
    spent_weight: u64,
}

impl ExpansionBudget {
    /// A budget that suffices for any body that was accepted, under any configuration.
    pub const MAX: Self = Self {
        max_bytes: MAX_BYTES,
        max_weight: MAX_VALUES,
        is_per_message: false,
        spent_bytes: 0,
        spent_weight: 0,
    };

    /// The budget for all messages of one request's body.
    pub fn for_body(request_bytes: usize) -> Self {
        let max_bytes = MAX_BYTES.min(request_bytes as u64);
        Self {
            max_bytes,
            max_weight: MAX_VALUES.min(WEIGHT_PER_REQUEST_BYTE * max_bytes),
            ..Self::MAX
        }
    }

    /// The budget for an input of unlimited length, which starts afresh with each message.
    pub fn for_each_message(request_bytes: usize) -> Self {
        Self { max_bytes: MAX_BYTES, is_per_message: true, ..Self::for_body(request_bytes) }
    }

    pub fn begin_message(&mut self) {
        if self.is_per_message {
            self.spent_bytes = 0;
            self.spent_weight = 0;
        }
    }

    /// Counts a buffer at its size after decompression.
    pub fn spend_bytes(&mut self, bytes: u64) -> Result<(), IpcError> {
        self.spent_bytes = self.spent_bytes.saturating_add(bytes);
        if self.spent_bytes > self.max_bytes {
            return Err(too_many_bytes(self.max_bytes));
        }
        Ok(())
    }

    /// Counts and returns the weight that `weigh` finds. `weigh` is given the weight that remains,
    /// so that it can stop early.
    pub fn spend_weight(&mut self, weigh: impl FnOnce(u64) -> u64) -> Result<u64, IpcError> {
        let extra = if self.is_per_message { WEIGHT_PER_BATCH_BYTE * self.spent_bytes } else { 0 };
        let limit = self.max_weight + extra;
        let weight = weigh(limit.saturating_sub(self.spent_weight));
        self.spent_weight = self.spent_weight.saturating_add(weight);
        if self.spent_weight > limit {
            return Err(IpcError::TooLarge(format!(
                "takes more than {limit} bytes with its dictionaries, runs, views and nulls spelt out"
            )));
        }
        Ok(weight)
    }
}

pub fn too_many_bytes(limit: u64) -> IpcError {
    IpcError::TooLarge(format!("takes more than {limit} bytes at once after decompression"))
}
