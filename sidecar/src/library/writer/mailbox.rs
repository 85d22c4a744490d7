//! All that the caller and the driver share.

use std::sync::Mutex;

use chsink_core::encoder::Rejected;
use chsink_core::sync::lock;
use tokio::sync::Notify;

use super::Rejection;
use super::piece::{Form, Limits, Piece};
use crate::library::Error;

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
    pieces: Vec<Piece>,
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

    /// Adds rows to the piece that is being filled, once they fit there.
    pub async fn post(&self, form: Form, bytes: &[u8], rows: usize) -> Result<(), Error> {
        let fits = |piece: &Piece| {
            piece.form == form
                && piece.rows + rows <= self.limits.rows
                && piece.bytes.len() + bytes.len() <= self.limits.bytes
        };
        self.until(|state| {
            match state.pieces.last_mut() {
                None => {
                    state.pieces.push(Piece { form, bytes: bytes.to_vec(), rows });
                    self.to_driver.notify_one();
                }
                Some(piece) if fits(piece) => {
                    piece.bytes.extend_from_slice(bytes);
                    piece.rows += rows;
                }
                Some(_) => return false,
            }
            state.posted += rows as u64;
            true
        })
        .await
    }

    /// Adds all of `pieces` at once.
    pub async fn post_all(&self, mut pieces: Vec<Piece>) -> Result<(), Error> {
        if let [Piece { form, bytes, rows }] = pieces.as_slice() {
            return self.post(*form, bytes, *rows).await;
        }
        self.until(|state| {
            let free = state.pieces.is_empty();
            if free {
                state.posted += pieces.iter().map(|piece| piece.rows as u64).sum::<u64>();
                (state.pieces, state.hurried) = (std::mem::take(&mut pieces), true);
                self.to_driver.notify_one();
            }
            free
        })
        .await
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
                state.hurried = !state.pieces.is_empty();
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
    pub async fn collect(&self) -> Vec<Piece> {
        self.driver_waits(|state| !state.pieces.is_empty()).await;
        let hurried = self.driver_waits(|state| state.hurried);
        let _ = tokio::time::timeout(self.limits.wait, hurried).await;
        let mut state = lock(&self.state);
        state.hurried = false;
        self.to_caller.notify_one();
        std::mem::take(&mut state.pieces)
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
