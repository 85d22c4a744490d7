//! The upkeep of dead letters: noticing a person's changes to them, dropping old ones, and moving
//! them to `deadLetters.table`.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use chsink_core::sync::lock;
use chsink_crds::report::Reason;
use jiff::Timestamp;
use tokio::task::JoinSet;

use super::Sink;
use super::upkeep::TICKS_BETWEEN_RECOVERIES;
use crate::catalog::TableWatch;
use crate::delivery::{Destination, Setback, ship_dead_letters};
use crate::runtime::backoff;
use crate::runtime::threads::blocking;
use crate::spill::{DeadLetterLock, FileKind, FileName, Scope};

#[derive(Default)]
pub(super) struct DeadLetterState {
    /// `deadLetters.table`, if the spec names one.
    table: Mutex<Option<Arc<Destination>>>,
    /// The announcement at the time when the files were last read. `None` before the first time.
    last_announcement: Mutex<Option<Vec<u8>>>,
}

impl DeadLetterState {
    pub fn table(&self) -> Option<Arc<Destination>> {
        lock(&self.table).clone()
    }
}

pub(super) async fn run(sink: Arc<Sink>) {
    let mut table_watcher = JoinSet::new();
    let mut failures = 0;
    let mut due = Instant::now();
    for tick in 1_usize.. {
        let config = sink.config();
        let wanted = config.dead_letter_table();
        let watched = sink.dead_letters.table().map(|destination| destination.table.id.clone());
        if wanted != watched {
            table_watcher.shutdown().await;
            let table = wanted.map(|id| TableWatch::new(id, sink.config.subscribe(), None));
            if let Some(table) = &table {
                table_watcher.spawn(Arc::clone(table).watch());
            }
            *lock(&sink.dead_letters.table) = table.map(Destination::new);
        }
        let try_again = tick % TICKS_BETWEEN_RECOVERIES == 0;
        if try_again || failures > 0 || may_have_letters(&sink) {
            match tend(&sink, try_again).await {
                Ok(Some(letter_lock)) if due <= Instant::now() => {
                    failures = if ship(&sink, &letter_lock).await { 0 } else { failures + 1 };
                    due = Instant::now() + backoff(&config.spec.retry, failures);
                }
                Ok(_) => {}
                Err(error) => tracing::warn!(%error, "cannot tend the dead letters"),
            }
        }
        sink.next_tick().await;
    }
}

/// Without letters there is nothing for a person to change, so an idle sink need not look.
fn may_have_letters(sink: &Sink) -> bool {
    let has_read_them = lock(&sink.dead_letters.last_announcement).is_some();
    let inventory = sink.spill().inventory();
    !has_read_them || inventory.files().any(|(name, _)| name.kind != FileKind::Batch)
}

/// Reads the files again if a person has changed them, and drops what the spec no longer keeps.
/// With `try_again`, it also reads the files that could not be read or taken over before.
///
/// Returns their lock, or `None` while a person holds it.
pub(super) async fn tend(
    sink: &Arc<Sink>,
    try_again: bool,
) -> io::Result<Option<Arc<DeadLetterLock>>> {
    let tended = blocking({
        let sink = Arc::clone(sink);
        move || {
            let Some(letter_lock) = DeadLetterLock::try_lock(sink.spill())? else {
                return Ok(None);
            };
            let mut interrupted_replays = read_if_changed(&sink.dead_letters, &letter_lock)?;
            if try_again {
                interrupted_replays.extend(letter_lock.try_again());
            }
            let config = sink.config();
            let retention = config.spec.dead_letters.retention.0;
            let expired = Timestamp::now().checked_sub(retention).unwrap_or(Timestamp::MIN);
            let trimmed = letter_lock.expire(expired);
            if let Err(error) = trimmed.and(letter_lock.limit_files(&config.spill_capacity())) {
                tracing::warn!(%error, "cannot drop old dead letters");
            }
            io::Result::Ok(Some((letter_lock, interrupted_replays)))
        }
    });
    let Some((letter_lock, interrupted_replays)) = tended.await? else { return Ok(None) };
    sink.recover(interrupted_replays).await;
    Ok(Some(Arc::new(letter_lock)))
}

/// Returns the files whose replay was interrupted, which have become batches.
fn read_if_changed(
    state: &DeadLetterState,
    letter_lock: &DeadLetterLock,
) -> io::Result<Vec<FileName>> {
    let announcement = Some(letter_lock.announcement()?);
    let mut last = lock(&state.last_announcement);
    if announcement == *last {
        return Ok(Vec::new());
    }
    let interrupted_replays = letter_lock.take_stock()?;
    *last = announcement;
    Ok(interrupted_replays)
}

/// Moves dead letters to their table, if the spec names one. Returns whether all went well.
async fn ship(sink: &Sink, letter_lock: &Arc<DeadLetterLock>) -> bool {
    let Some(destination) = sink.dead_letters.table() else { return true };
    let table = &destination.table;
    let mut setback = None;
    for name in finished_files(sink) {
        if let Err(problem) =
            ship_dead_letters(sink.lanes.resources(), letter_lock, &name, table).await
        {
            let reason = problem.reason.to_string();
            tracing::warn!(table = %table.id, reason, "dead letters wait: {}", problem.message);
            let is_only_this_file = problem.reason == Reason::RowsRefused;
            setback = Some(Setback { problem, stalled: true });
            if !is_only_this_file {
                break;
            }
        }
    }
    let went_well = setback.is_none();
    destination.record(&Scope::Whole, "dead letters", setback);
    went_well
}

fn finished_files(sink: &Sink) -> Vec<FileName> {
    sink.spill().inventory().names(FileKind::Dead, |file| !file.may_have_waiting_rows())
}

impl Sink {
    /// Whether there are dead letters to move to their table, and nothing says that this will fail.
    pub fn is_shipping_dead_letters(&self) -> bool {
        let is_failing = self.dead_letters.table().is_some_and(|table| table.problem().is_some());
        self.config().spec.dead_letters.table.is_some()
            && !is_failing
            && !finished_files(self).is_empty()
    }
}
