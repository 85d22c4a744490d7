//! The state that a writer's caller and its driver share.

use std::sync::Mutex;

use chsink_core::encoder::Rejected;
use chsink_core::sync::lock;
use tokio::sync::Notify;

use super::Rejection;
use super::pending_rows::{PendingLimits, PendingRows, RowEncoding};
use crate::library::Error;

/// The most rejections that are kept, so that a caller who never asks for a report does not run out
/// of memory.
const MAX_REJECTIONS: usize = 10_000;

pub struct Mailbox {
    pub limits: PendingLimits,
    state: Mutex<MailboxState>,
    /// Each side is one task, so a single stored wake-up is never lost.
    to_driver: Notify,
    to_caller: Notify,
}

#[derive(Default)]
struct MailboxState {
    pending: Vec<PendingRows>,
    /// Whether the caller is waiting, in which case the driver should not wait for more rows.
    hurried: bool,
    /// How many rows the caller has posted.
    posted: u64,
    /// How many of the posted rows are in the spill.
    accepted: u64,
    /// Why the driver takes no more rows, once it has stopped.
    stopped: Option<Error>,
    /// The rejections since the last report.
    rejections: Vec<Rejection>,
}

impl Mailbox {
    pub fn new(limits: PendingLimits) -> Self {
        Self { limits, state: Mutex::default(), to_driver: Notify::new(), to_caller: Notify::new() }
    }

    /// Adds to the pending rows. If the new rows do not fit, this waits for the driver to take the
    /// pending ones.
    pub async fn post(
        &self,
        encoding: RowEncoding,
        bytes: &[u8],
        rows: usize,
    ) -> Result<(), Error> {
        let fits = |pending: &PendingRows| {
            pending.encoding == encoding
                && pending.rows + rows <= self.limits.rows
                && pending.bytes.len() + bytes.len() <= self.limits.bytes
        };
        self.hurry_until(|state| {
            match state.pending.last_mut() {
                None => {
                    state.pending.push(PendingRows { encoding, bytes: bytes.to_vec(), rows });
                    self.to_driver.notify_one();
                }
                Some(pending) if fits(pending) => {
                    pending.bytes.extend_from_slice(bytes);
                    pending.rows += rows;
                }
                Some(_) => return false,
            }
            state.posted += rows as u64;
            true
        })
        .await
    }

    /// Adds all of `parts` in one step, so that a cancelled call adds none of them.
    pub async fn post_all(&self, mut parts: Vec<PendingRows>) -> Result<(), Error> {
        if let [PendingRows { encoding, bytes, rows }] = parts.as_slice() {
            return self.post(*encoding, bytes, *rows).await;
        }
        self.hurry_until(|state| {
            if !state.pending.is_empty() {
                return false;
            }
            state.posted += parts.iter().map(|part| part.rows as u64).sum::<u64>();
            state.pending = std::mem::take(&mut parts);
            state.hurried = true;
            self.to_driver.notify_one();
            true
        })
        .await
    }

    /// Returns once every row that was posted is in the spill.
    pub async fn await_accepted(&self) -> Result<(), Error> {
        self.hurry_until(|state| state.accepted == state.posted).await
    }

    /// Hurries the driver until `done` returns true. Fails if the driver has stopped.
    async fn hurry_until(
        &self,
        mut done: impl FnMut(&mut MailboxState) -> bool,
    ) -> Result<(), Error> {
        loop {
            {
                let mut state = lock(&self.state);
                if let Some(error) = &state.stopped {
                    return Err(error.clone());
                }
                if done(&mut state) {
                    return Ok(());
                }
                state.hurried = !state.pending.is_empty();
            }
            self.to_driver.notify_one();
            self.to_caller.notified().await;
        }
    }

    pub fn take_rejections(&self) -> Vec<Rejection> {
        let mut rejections = std::mem::take(&mut lock(&self.state).rejections);
        rejections.sort_by_key(|rejection| rejection.row);
        rejections
    }

    // The driver's side.

    /// Waits for pending rows, gives more rows a while to join them, and takes them all.
    pub async fn collect(&self) -> Vec<PendingRows> {
        self.driver_waits(|state| !state.pending.is_empty()).await;
        let hurried = self.driver_waits(|state| state.hurried);
        let _ = tokio::time::timeout(self.limits.wait, hurried).await;
        let mut state = lock(&self.state);
        state.hurried = false;
        self.to_caller.notify_one();
        std::mem::take(&mut state.pending)
    }

    async fn driver_waits(&self, ready: impl Fn(&MailboxState) -> bool) {
        while !ready(&lock(&self.state)) {
            self.to_driver.notified().await;
        }
    }

    /// The number of the first row that is not in the spill.
    pub fn next_row(&self) -> u64 {
        lock(&self.state).accepted
    }

    /// Records that the next `rows` rows are in the spill.
    pub fn accept(&self, rows: usize) {
        lock(&self.state).accepted += rows as u64;
        self.to_caller.notify_one();
    }

    /// Records the rejected rows of the request that began at `first_row`.
    pub fn reject(&self, first_row: u64, rejected: &[Rejected]) {
        let rejections = &mut lock(&self.state).rejections;
        let room = MAX_REJECTIONS - rejections.len();
        rejections.extend(rejected.iter().take(room).map(|Rejected { record, cause, .. }| {
            Rejection {
                row: first_row + u64::from(*record),
                column: cause.column.clone(),
                reason: cause.reason(),
            }
        }));
    }

    pub fn stop(&self, reason: String) {
        let mut state = lock(&self.state);
        state.stopped = Some(Error::Stopped { row: state.accepted, reason });
        self.to_caller.notify_one();
    }
}
