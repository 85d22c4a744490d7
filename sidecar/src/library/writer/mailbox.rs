//! All that the caller and the driver share.

use std::sync::Mutex;

use arrow_array::RecordBatch;
use tokio::sync::Notify;

use super::Rejection;
use super::piece::{Limits, Piece};
use crate::encoder::Rejected;
use crate::library::Error;
use crate::sync::lock;

/// A caller who never asks for a report must not run out of memory.
const MOST_REJECTIONS: usize = 10_000;

pub struct Mailbox {
    pub limits: Limits,
    state: Mutex<State>,
    /// Each side is one task, so a single stored wake-up is never lost.
    to_driver: Notify,
    to_caller: Notify,
}

#[derive(Default)]
struct State {
    piece: Option<Piece>,
    /// The caller is waiting, so the piece should not wait for more rows.
    hurried: bool,
    posted: u64,
    accepted: u64,
    stopped: Option<Error>,
    rejections: Vec<Rejection>,
}

impl Mailbox {
    pub fn new(limits: Limits) -> Self {
        Self { limits, state: Mutex::default(), to_driver: Notify::new(), to_caller: Notify::new() }
    }

    pub async fn post_line(&self, line: &[u8]) -> Result<(), Error> {
        self.until(|state| {
            match &mut state.piece {
                None => self.post(state, Piece::Lines { bytes: line.to_vec(), rows: 1 }),
                Some(Piece::Lines { bytes, rows })
                    if *rows < self.limits.rows
                        && bytes.len() + line.len() <= self.limits.bytes =>
                {
                    bytes.extend_from_slice(line);
                    *rows += 1;
                    state.posted += 1;
                }
                Some(_) => return false,
            }
            true
        })
        .await
    }

    pub async fn post_batch(&self, batch: &RecordBatch) -> Result<(), Error> {
        self.until(|state| {
            let free = state.piece.is_none();
            if free {
                state.hurried = true;
                self.post(state, Piece::Batch(batch.clone()));
            }
            free
        })
        .await
    }

    fn post(&self, state: &mut State, piece: Piece) {
        state.posted += piece.rows() as u64;
        state.piece = Some(piece);
        self.to_driver.notify_one();
    }

    /// Returns once every row that was posted is in the spill.
    pub async fn accepted(&self) -> Result<(), Error> {
        self.until(|state| state.accepted == state.posted).await
    }

    /// Hurries the driver until `done`, unless it stops first.
    async fn until(&self, mut done: impl FnMut(&mut State) -> bool) -> Result<(), Error> {
        loop {
            {
                let mut state = lock(&self.state);
                if let Some(error) = &state.stopped {
                    return Err(error.clone());
                }
                if done(&mut state) {
                    return Ok(());
                }
                state.hurried = state.piece.is_some();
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

    /// Waits for a piece, and gives it a while to grow.
    pub async fn collect(&self) -> Piece {
        loop {
            self.driver_waits(|state| state.piece.is_some()).await;
            let hurried = self.driver_waits(|state| state.hurried);
            let _ = tokio::time::timeout(self.limits.wait, hurried).await;
            let mut state = lock(&self.state);
            state.hurried = false;
            if let Some(piece) = state.piece.take() {
                self.to_caller.notify_one();
                return piece;
            }
        }
    }

    async fn driver_waits(&self, ready: impl Fn(&State) -> bool) {
        while !ready(&lock(&self.state)) {
            self.to_driver.notified().await;
        }
    }

    /// The number of the first row that is not in the spill.
    pub fn next_row(&self) -> u64 {
        lock(&self.state).accepted
    }

    pub fn accept(&self, rows: usize) {
        lock(&self.state).accepted += rows as u64;
        self.to_caller.notify_one();
    }

    /// Notes rejected rows of the piece that began at `first_row`.
    pub fn reject(&self, first_row: u64, rejected: &[Rejected]) {
        let rejections = &mut lock(&self.state).rejections;
        let room = MOST_REJECTIONS - rejections.len();
        rejections.extend(rejected.iter().take(room).map(|Rejected { record, cause, .. }| {
            let (column, reason) = (cause.column.clone(), cause.reason());
            Rejection { row: first_row + u64::from(*record), column, reason }
        }));
    }

    pub fn stop(&self, reason: String) {
        let mut state = lock(&self.state);
        state.stopped = Some(Error::Stopped { row: state.accepted, reason });
        self.to_caller.notify_one();
    }
}
