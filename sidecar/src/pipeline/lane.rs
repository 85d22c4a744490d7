//! One table's batches, from the first request to the last insert. A single task owns them, so
//! their order needs no lock.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chsink_core::encoder::{Plan, Rejected};
use chsink_core::sync::lock;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use super::accept::{CheckedRequest, Refusal};
use super::open_batch::{OpenBatch, Size};
use super::queues::Queues;
use super::{Core, status};
use crate::runtime::threads::blocking;
use crate::spill::{BatchFile, FileName, RecordRange};
use crate::workers::{Outcome, Part, TableWatch};

/// A sealed batch with more is read from its file when its turn comes.
const MOST_REJECTIONS_KEPT: usize = 1000;
const MOST_IN_ONE_SYNC: usize = 4096;

pub type Awaited = watch::Receiver<Option<Arc<Vec<Rejected>>>>;
type Reply = oneshot::Sender<Result<(RecordRange, Awaited), Refusal>>;

enum Message {
    Commit(Arc<CheckedRequest>, Reply),
    Recovered(FileName),
    Hurry(oneshot::Sender<Vec<watch::Receiver<bool>>>),
    Quiet(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Lane {
    pub target: Arc<TableWatch>,
    /// The bytes and time of the last request, if it was refused for want of room.
    refused: Arc<Mutex<Option<(u64, Instant)>>>,
    /// It needs no bound, since each request in it holds memory from the budget.
    inbox: mpsc::UnboundedSender<Message>,
}

impl Lane {
    pub(super) fn start(core: Arc<Core>, target: Arc<TableWatch>) -> Self {
        core.workers.meters.add_table(&target.id);
        let (inbox, messages) = mpsc::unbounded_channel();
        let lane = Self { target: Arc::clone(&target), refused: Arc::default(), inbox };
        tokio::spawn(Arc::clone(&target).watch());
        let queues = Queues::new(Arc::clone(&core.workers), Arc::clone(&target));
        let refused = Arc::clone(&lane.refused);
        let batches = Batches {
            core,
            target,
            refused,
            open: None,
            hurried: false,
            queues,
            awaiting_quiet: Vec::new(),
            plan: None,
        };
        tokio::spawn(batches.run(messages));
        lane
    }

    pub async fn commit(
        &self,
        request: Arc<CheckedRequest>,
    ) -> Result<(RecordRange, Awaited), Refusal> {
        let (reply, replied) = oneshot::channel();
        let _ = self.inbox.send(Message::Commit(request, reply));
        replied.await.unwrap_or(Err(Refusal::Stopping))
    }

    pub fn enqueue(&self, batch: FileName) {
        let _ = self.inbox.send(Message::Recovered(batch));
    }

    /// Ends the open batch's `maxWait`. Returns the outcomes of all batches that are not finished.
    pub async fn hurry(&self) -> Vec<watch::Receiver<bool>> {
        let (reply, replied) = oneshot::channel();
        let _ = self.inbox.send(Message::Hurry(reply));
        replied.await.unwrap_or_default()
    }

    /// Returns once all that was accepted before the call is stored or rejected.
    pub async fn flush(&self) {
        for mut outcome in self.hurry().await {
            if outcome.wait_for(|finished| *finished).await.is_err() {
                // The process is stopping, and must not say that the rows are stored.
                std::future::pending::<()>().await;
            }
        }
    }

    /// Returns once all that is left waits for a shard whose last attempt failed.
    pub async fn flush_healthy_shards(&self) {
        self.hurry().await;
        let (reply, replied) = oneshot::channel();
        let _ = self.inbox.send(Message::Quiet(reply));
        let _ = replied.await;
    }

    /// The bytes of the last request and how long ago it came, if there was no room for it.
    pub fn refused(&self) -> Option<(u64, Duration)> {
        lock(&self.refused).map(|(bytes, at)| (bytes, at.elapsed()))
    }
}

struct Batches {
    core: Arc<Core>,
    target: Arc<TableWatch>,
    refused: Arc<Mutex<Option<(u64, Instant)>>>,
    open: Option<OpenBatch>,
    hurried: bool,
    queues: Queues,
    awaiting_quiet: Vec<oneshot::Sender<()>>,
    /// The plan under which unknown fields were named.
    plan: Option<Arc<Plan>>,
}

impl Batches {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        let (mut state, mut messages) = (self.target.state(), Vec::new());
        loop {
            let due = self.dispatch();
            if !self.awaiting_quiet.is_empty() && self.queues.is_quiet() {
                for reply in self.awaiting_quiet.drain(..) {
                    let _ = reply.send(());
                }
            }
            tokio::select! {
                received = inbox.recv_many(&mut messages, MOST_IN_ONE_SYNC) => match received {
                    0 => return,
                    _ => self.handle(std::mem::take(&mut messages)).await,
                },
                () = self.queues.next() => {}
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                _ = state.changed() => self.follow_target(),
            }
        }
    }

    /// Gives batches to free workers. Returns when the open batch is due, if a worker waits for it.
    fn dispatch(&mut self) -> Option<Instant> {
        let config = self.target.config();
        self.queues.dispatch(&config);
        // While all workers are busy the batch grows, so an outage leaves few, large ones.
        let open = self.open.as_ref().filter(|_| self.queues.wants_batch(&config))?;
        let due = open.opened + config.spec.batch.max_wait.0;
        if !self.hurried && due > Instant::now() {
            return Some(due);
        }
        self.seal();
        self.queues.dispatch(&config);
        None
    }

    fn seal(&mut self) {
        self.hurried = false;
        if let Some(OpenBatch { mut batch, columns, outcome, .. }) =
            self.open.take().filter(|open| open.batch.is_made())
        {
            batch.close();
            let columns =
                columns.filter(|_| batch.progress.rejections.len() <= MOST_REJECTIONS_KEPT);
            let name = batch.name.clone();
            let batch = columns.is_some().then_some(batch);
            self.queues.push(Part::whole(name, outcome, batch, columns));
        }
    }

    /// Whether no shard will take the open batch soon.
    fn is_stalled(&self) -> bool {
        let (config, state) = (self.target.config(), self.target.state());
        let state = state.borrow();
        state.is_stalled("") || config.shards.iter().all(|shard| state.is_stalled(&shard.name))
    }

    fn follow_target(&mut self) {
        self.queues.let_go_of_stalled();
        if self.is_stalled() {
            self.open.iter_mut().for_each(|open| open.columns = None);
        }
        if let Some(plan) = self.target.plan()
            && self.plan.replace(Arc::clone(&plan)).is_some_and(|old| !Arc::ptr_eq(&old, &plan))
        {
            self.core.workers.meters.forget_unknown_names(&self.target.id);
        }
    }

    async fn handle(&mut self, messages: Vec<Message>) {
        let (mut commits, mut hurries) = (Vec::new(), Vec::new());
        for message in messages {
            match message {
                Message::Commit(request, reply) => commits.push((request, reply)),
                Message::Hurry(reply) => hurries.push(reply),
                Message::Quiet(reply) => self.awaiting_quiet.push(reply),
                Message::Recovered(name) => {
                    self.queues.push(Part::whole(name, Outcome::default(), None, None));
                }
            }
        }
        if !commits.is_empty() {
            let admitted = self.admit(commits);
            self.commit(admitted).await;
        }
        for reply in hurries {
            self.hurried = self.open.is_some();
            let open = self.open.as_ref().map(|open| open.outcome.finished.subscribe());
            let _ = reply.send(self.queues.outcomes().chain(open).collect());
        }
    }

    /// Refuses the requests for which there is no room.
    fn admit(
        &self,
        commits: Vec<(Arc<CheckedRequest>, Reply)>,
    ) -> Vec<(Arc<CheckedRequest>, Reply)> {
        let capacity = status::capacity(&self.target.config());
        let (mut room, full) = self.core.workers.spill.room_for(&self.target.id, &capacity);
        let admit = |(request, reply): (Arc<CheckedRequest>, Reply)| {
            let bytes = request.spill_bytes();
            let refusal = if self.core.stopping.load(SeqCst) {
                Refusal::Stopping
            } else if bytes > capacity.of_one_table() {
                Refusal::LargerThanSpill
            } else if bytes > room {
                *lock(&self.refused) = Some((bytes, Instant::now()));
                Refusal::Full(full.clone())
            } else {
                *lock(&self.refused) = None;
                room -= bytes;
                return Some((request, reply));
            };
            let _ = reply.send(Err(refusal));
            None
        };
        commits.into_iter().filter_map(admit).collect()
    }

    /// Writes requests with one sync for each batch that they fill.
    async fn commit(&mut self, commits: Vec<(Arc<CheckedRequest>, Reply)>) {
        let limits = self.target.config().spec.batch.clone();
        let mut commits = commits.into_iter().peekable();
        while let Some((first, _)) = commits.peek() {
            // A request is never divided, so only one that is alone can exceed the limits.
            if self.open.as_ref().is_some_and(|open| open.size.with(first).against(&limits).is_gt())
            {
                self.seal();
            }
            let mut size = self.open.as_ref().map_or(Size::default(), |open| open.size);
            let mut group = Vec::new();
            while let Some(commit) = commits
                .next_if(|(next, _)| group.is_empty() || size.with(next).against(&limits).is_le())
            {
                size = size.with(&commit.0);
                group.push(commit);
            }
            if !self.write(group).await || size.against(&limits).is_ge() {
                self.seal();
            }
        }
    }

    async fn write(&mut self, group: Vec<(Arc<CheckedRequest>, Reply)>) -> bool {
        let shared = &self.core.workers;
        let new = || OpenBatch::new(BatchFile::new(&shared.spill, self.target.id.clone()));
        let mut open = self.open.take().unwrap_or_else(new);
        let memory = (!self.is_stalled()).then(|| Arc::clone(shared));
        let (requests, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let (written, open) =
            blocking(move || (open.write(&requests, memory.as_deref()), open)).await;

        *lock(&self.core.write_failure) = written.as_ref().err().map(ToString::to_string);
        let open = self.open.insert(open);
        match written.map_err(Arc::new) {
            Ok(records) => {
                for (reply, records) in replies.into_iter().zip(records) {
                    let _ = reply.send(Ok((records, open.outcome.late.subscribe())));
                }
                true
            }
            Err(failed) => {
                tracing::error!(table = %self.target.id, "{failed}");
                for reply in replies {
                    let _ = reply.send(Err(Refusal::Write(Arc::clone(&failed))));
                }
                false
            }
        }
    }
}
