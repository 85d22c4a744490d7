//! What is done once a second: measuring the spill and its volume, freeing spare memory, forgetting
//! old keys, and trying a failed disk and unreadable files again.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chsink_core::sync::lock;

use super::Sink;
use crate::runtime::allocator;
use crate::runtime::threads::blocking;
use crate::spill::FileKind;

const TICK: Duration = Duration::from_secs(1);
/// A tick in which the spill's size changed by this much is part of a burst.
const BURST_BYTES: u64 = 1 << 20;
const TICKS_OF_GROWTH: usize = 60;
pub(super) const TICKS_BETWEEN_RECOVERIES: usize = 60;

/// The spill's size at each recent tick.
#[derive(Default)]
pub(super) struct SpillGrowth(Mutex<VecDeque<u64>>);

impl SpillGrowth {
    fn record(&self, bytes: u64) {
        let mut sizes = lock(&self.0);
        sizes.push_back(bytes);
        if sizes.len() > TICKS_OF_GROWTH {
            sizes.pop_front();
        }
    }

    pub fn bytes_per_second(&self) -> u64 {
        let sizes = lock(&self.0);
        let (Some(first), Some(last)) = (sizes.front(), sizes.back()) else { return 0 };
        let seconds = sizes.len().max(2) as u64 - 1;
        last.saturating_sub(*first).div_ceil(seconds)
    }
}

impl Sink {
    /// Waits for the next whole second since the start. All that is done once a second thus shares one wake-up.
    pub(super) async fn next_tick(&self) {
        let ticks = self.started.elapsed().div_duration_f64(TICK).floor();
        tokio::time::sleep_until(self.started + TICK.mul_f64(ticks + 1.0)).await;
    }
}

pub(super) async fn run(sink: Arc<Sink>) {
    let mut last_used_bytes = 0;
    let mut last_busy_tick = None;
    for tick in 1_usize.. {
        let used_bytes = sink.spill().inventory().used_bytes();
        sink.growth.record(used_bytes);
        sink.lanes.resources().spare_requests.clear();
        let had_large_batch = sink.lanes.resources().spare_batch.clear();
        if had_large_batch || used_bytes.abs_diff(last_used_bytes) >= BURST_BYTES {
            last_busy_tick = Some(tick);
        }
        last_used_bytes = used_bytes;
        let has_burst_ended = last_busy_tick.is_some_and(|busy| tick == busy + 2);
        // After a failed write the pod is not ready, so no request will show that the disk works again.
        let has_failed = sink.lanes.write_failure().is_some();
        let spill = Arc::clone(sink.spill());
        let key_limits = sink.key_limits();
        let works_again = blocking(move || {
            if let Err(error) = spill.expire_keys(key_limits) {
                tracing::warn!(%error, "cannot delete a file of old keys");
            }
            spill.measure_volume();
            if has_burst_ended {
                allocator::trim();
            }
            has_failed && spill.probe().is_ok()
        });
        if works_again.await {
            sink.lanes.clear_write_failure();
        }
        if tick % TICKS_BETWEEN_RECOVERIES == 0 {
            let unreadable =
                sink.spill().inventory().names(FileKind::Batch, |file| file.unreadable.is_some());
            sink.recover(unreadable).await;
        }
        sink.next_tick().await;
    }
}
