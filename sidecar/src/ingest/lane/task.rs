//! A lane's task: it writes requests into the open batch, seals batches, and hands them to workers.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use chsink_core::encoder::Plan;
use chsink_core::sync::lock;
use chsink_crds::spec;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::{Commit, Committed, Lane, LaneMessage, RefusedForRoom};
use crate::catalog::TableWatch;
use crate::config::Config;
use crate::delivery::{BatchOutcome, Destination, Queues, Resources, ShardWork};
use crate::ingest::Refusal;
use crate::ingest::keys::resend_of;
use crate::ingest::lanes::Intake;
use crate::ingest::open_batch::{BatchSize, OpenBatch};
use crate::ingest::pace::Pace;
use crate::runtime::threads::blocking;
use crate::spill::{BatchFile, Scope};

const MAX_REQUESTS_PER_SYNC: usize = 4096;
/// No smaller batch is sealed just so that it can be packed.
const MIN_PACKED_BYTES: u64 = 128 << 10;

pub(super) struct LaneTask {
    resources: Arc<Resources>,
    intake: Arc<Intake>,
    destination: Arc<Destination>,
    refused_for_room: Arc<Mutex<Option<RefusedForRoom>>>,
    open: Option<OpenBatch>,
    /// What the columns of the last batch took.
    last_columns_bytes: usize,
    /// The open batch is to be sealed without waiting until it is due.
    hurried: bool,
    pace: Pace,
    queues: Queues,
    awaiting_healthy_shards: Vec<oneshot::Sender<()>>,
    /// The plan under which the meters' unknown fields were found.
    plan: Option<Arc<Plan>>,
}

impl LaneTask {
    pub fn new(lane: &Lane, resources: Arc<Resources>, intake: Arc<Intake>) -> Self {
        Self {
            queues: Queues::new(Arc::clone(&resources), Arc::clone(&lane.destination)),
            resources,
            intake,
            destination: Arc::clone(&lane.destination),
            refused_for_room: Arc::clone(&lane.refused_for_room),
            open: None,
            last_columns_bytes: 0,
            hurried: false,
            pace: Pace::with_random_phase(),
            awaiting_healthy_shards: Vec::new(),
            plan: None,
        }
    }

    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<LaneMessage>) {
        let mut replicas = self.table().subscribe();
        let mut setbacks = self.destination.subscribe();
        let mut messages = Vec::new();
        loop {
            let due = self.dispatch();
            if !self.awaiting_healthy_shards.is_empty() && self.queues.is_only_failing_work_left() {
                for reply in self.awaiting_healthy_shards.drain(..) {
                    let _ = reply.send(());
                }
            }
            tokio::select! {
                received = inbox.recv_many(&mut messages, MAX_REQUESTS_PER_SYNC) => match received {
                    0 => return,
                    _ => self.handle(std::mem::take(&mut messages)).await,
                },
                () = self.queues.next() => {}
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                _ = replicas.changed() => self.follow_table(),
                _ = setbacks.changed() => self.follow_table(),
            }
        }
    }

    fn table(&self) -> &TableWatch {
        &self.destination.table
    }

    /// Gives batches to free workers. If a worker is free for the open batch but that is not due yet,
    /// this returns when it will be.
    fn dispatch(&mut self) -> Option<Instant> {
        let config = self.table().config();
        if self.is_open_batch_worth_packing(&config) {
            self.seal();
        }
        self.queues.dispatch(&config);
        // While all workers are busy the open batch grows, so an outage leaves few, large batches.
        let open = self.open.as_ref().filter(|_| self.queues.wants_batch(&config))?;
        let due = self.pace.due(open.opened, &config.spec.batch);
        if !self.hurried && due > Instant::now() {
            return Some(due);
        }
        self.seal();
        self.queues.dispatch(&config);
        None
    }

    /// Whether the open batch waits for a worker, and takes room that packing should give back.
    fn is_open_batch_worth_packing(&self, config: &Config) -> bool {
        let min_bytes = (config.spec.spill.size.0 / 64).max(MIN_PACKED_BYTES);
        self.open.as_ref().is_some_and(|open| open.size.bytes >= min_bytes)
            && !self.queues.wants_batch(config)
            && self.queues.is_packing_due(config)
    }

    /// Queues the open batch. The next request starts a new one.
    fn seal(&mut self) {
        self.hurried = false;
        let Some(OpenBatch { mut file, columns, outcome, .. }) = self.open.take() else { return };
        if !file.has_file() {
            return;
        }
        file.close();
        self.last_columns_bytes = columns.as_ref().map_or(0, |columns| columns.block.memory());
        let name = file.name.clone();
        self.queues.push(if columns.is_some() {
            ShardWork::whole(name, outcome, Some(file), columns)
        } else {
            ShardWork::whole(name, outcome, None, None)
        });
    }

    /// Whether no shard will take the open batch soon.
    fn is_stalled(&self) -> bool {
        let config = self.table().config();
        self.destination.is_stalled(&Scope::Whole)
            || config.shards.iter().all(|shard| self.destination.is_stalled(&shard.id.scope()))
    }

    /// Frees the memory of rows that cannot be sent soon, and notices a new plan.
    fn follow_table(&mut self) {
        self.queues.free_stalled_memory();
        if self.is_stalled()
            && let Some(open) = &mut self.open
        {
            open.columns = None;
        }
        let Some(plan) = self.table().plan() else { return };
        let old = self.plan.replace(Arc::clone(&plan));
        if old.is_some_and(|old| !Arc::ptr_eq(&old, &plan)) {
            self.resources.meters.forget_unknown_names(&self.table().id);
        }
    }

    async fn handle(&mut self, messages: Vec<LaneMessage>) {
        let mut commits = Vec::new();
        let mut hurries = Vec::new();
        for message in messages {
            match message {
                LaneMessage::Commit(commit) => commits.push(commit),
                LaneMessage::Hurry(reply) => hurries.push(reply),
                LaneMessage::AwaitHealthyShards(reply) => self.awaiting_healthy_shards.push(reply),
                LaneMessage::Recovered(name) => {
                    self.queues.push(ShardWork::whole(name, BatchOutcome::default(), None, None));
                }
            }
        }
        while !commits.is_empty() {
            let new = self.take_new(&mut commits);
            self.make_room(&new).await;
            let admitted = self.admit(new);
            self.write_into_batches(admitted).await;
        }
        for reply in hurries {
            self.hurried = self.open.is_some();
            let open = self.open.as_ref().map(|open| open.outcome.finished.subscribe());
            let _ = reply.send(self.queues.outcomes().chain(open).collect());
        }
    }

    /// Answers the resends among `commits`, and takes out the requests to write. Of several under one
    /// new key it takes the first. The others stay, since what they are depends on how that fares.
    fn take_new(&self, commits: &mut Vec<Commit>) -> Vec<Commit> {
        let mut new = Vec::with_capacity(commits.len());
        let mut new_ids = HashSet::new();
        for commit in std::mem::take(commits) {
            let Some(key) = commit.request.entry.key else {
                new.push(commit);
                continue;
            };
            match resend_of(key, self.resources.spill.find_key(&key.id)).transpose() {
                Some(first) => drop(commit.reply.send(first.map(Committed::Before))),
                None if new_ids.insert(key.id) => new.push(commit),
                None => commits.push(commit),
            }
        }
        new
    }

    /// Has dead letters dropped, if that lets in requests that would be refused otherwise.
    async fn make_room(&self, commits: &[Commit]) {
        let spill = &self.resources.spill;
        let table = &self.table().id;
        let capacity = self.table().config().spill_capacity();
        let possible = spill.possible_room_for(table, &capacity).bytes;
        let sizes = commits.iter().map(|commit| commit.request.spill_bytes());
        let wanted =
            sizes.fold(0, |sum, size| if sum + size > possible { sum } else { sum + size });
        if wanted > spill.room_for(table, &capacity).bytes {
            let spill = Arc::clone(spill);
            let table = table.clone();
            blocking(move || spill.make_room(wanted, Some(&table), &capacity)).await;
        }
    }

    /// Returns the requests that the spill has room for, and refuses the others.
    fn admit(&self, commits: Vec<Commit>) -> Vec<Commit> {
        let capacity = self.table().config().spill_capacity();
        let mut room = self.resources.spill.room_for(&self.table().id, &capacity);
        let mut admitted = Vec::with_capacity(commits.len());
        for commit in commits {
            let bytes = commit.request.spill_bytes();
            let refusal = if self.intake.stopping.load(SeqCst) {
                Refusal::Stopping
            } else if bytes > capacity.of_one_table() {
                Refusal::LargerThanSpill
            } else if bytes > room.bytes {
                *lock(&self.refused_for_room) = Some(RefusedForRoom { bytes, at: Instant::now() });
                Refusal::Full(room.limit.clone())
            } else {
                *lock(&self.refused_for_room) = None;
                room.bytes -= bytes;
                admitted.push(commit);
                continue;
            };
            let _ = commit.reply.send(Err(refusal));
        }
        admitted
    }

    /// Writes requests with one sync for each batch that they go into. A request is never divided, so
    /// a batch exceeds its limits only if it is a single request.
    async fn write_into_batches(&mut self, commits: Vec<Commit>) {
        let limits = self.table().config().spec.batch.clone();
        let fits = |size: BatchSize, next: &Commit| !size.with(&next.request).exceeds(&limits);
        let mut commits = commits.into_iter().peekable();
        while let Some(first) = commits.next() {
            if self.open.as_ref().is_some_and(|open| !fits(open.size, &first)) {
                self.seal();
            }
            let open_size = self.open.as_ref().map(|open| open.size).unwrap_or_default();
            let mut size = open_size.with(&first.request);
            let mut group = vec![first];
            while let Some(next) = commits.next_if(|next| fits(size, next)) {
                size = size.with(&next.request);
                group.push(next);
            }
            // A file takes no more requests after a failed write.
            let is_written = self.write_group(group).await;
            if !is_written || size.reaches(&limits) || self.has_full_block(&limits) {
                self.seal();
            }
        }
    }

    /// Whether the open batch's columns are as large as a block may be. If it grew on, they would be
    /// dropped, and its rows be read again and sent in several inserts anyway.
    fn has_full_block(&self, limits: &spec::Batch) -> bool {
        let columns = self.open.as_ref().and_then(|open| open.columns.as_ref());
        let block_bytes = self.resources.budget.block_bytes;
        limits.max_inserts_per_second.is_none()
            && columns.is_some_and(|it| {
                it.memory.bytes() >= block_bytes / 2 && it.block.memory() >= block_bytes / 2
            })
    }

    /// Writes requests into the open batch with one sync, and replies to each. Returns whether that worked.
    async fn write_group(&mut self, group: Vec<Commit>) -> bool {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => {
                let file = BatchFile::new(&self.resources.spill, self.table().id.clone());
                OpenBatch::new(file, self.last_columns_bytes)
            }
        };
        let for_columns = (!self.is_stalled()).then(|| Arc::clone(&self.resources));
        let (requests, replies): (Vec<_>, Vec<_>) =
            group.into_iter().map(|Commit { request, reply }| (request, reply)).unzip();
        let (written, open) =
            blocking(move || (open.write(&requests, for_columns.as_deref()), open)).await;

        *lock(&self.intake.write_failure) = written.as_ref().err().map(ToString::to_string);
        let open = self.open.insert(open);
        match written.map_err(Arc::new) {
            Ok(ranges) => {
                for (reply, records) in replies.into_iter().zip(ranges) {
                    let late_rejections = open.outcome.late_rejections.subscribe();
                    let _ = reply.send(Ok(Committed::Written { records, late_rejections }));
                }
                true
            }
            Err(failed) => {
                tracing::error!(table = %self.table().id, "{failed}");
                for reply in replies {
                    let _ = reply.send(Err(Refusal::Write(Arc::clone(&failed))));
                }
                false
            }
        }
    }
}
