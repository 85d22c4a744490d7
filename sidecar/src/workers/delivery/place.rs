//! Choosing the shard of each of a batch's records. It is done once and noted before any is sent,
//! so that no later change of the table or the spec can add rows to a token.

use std::sync::Arc;

use chsink_core::cause::Cause;
use chsink_core::encoder::Block;
use chsink_core::encoder::shard::CompiledShardKey;
use chsink_crds::report::Problem;
use chsink_crds::spec::Shard;
use jiff::Timestamp;

use super::{Delivery, SharedBatch};
use crate::runtime::threads::compute;
use crate::spill::{ALL_RECORDS, Doubt, Entry, Fate, Piece, Placement, RejectedRange};
use crate::workers::{Columns, Part, TableSnapshot};

const TORN: &str = "the change moves its row to another shard; send it as a deletion and an insert";

impl Delivery {
    /// Returns the parts whose columns are in memory. It places nothing if the spec has just changed.
    pub(super) async fn place(&mut self, batch: &SharedBatch) -> Result<Vec<Part>, Problem> {
        let (pieces, records) = {
            let progress = &batch.lock().await.progress;
            (progress.pieces("").collect::<Vec<_>>(), progress.records() as usize)
        };
        if pieces != [Piece::new("", ALL_RECORDS)] {
            self.let_go();
        }
        let snapshot = self.reading_to_place_by().await?;
        let (config, id) = (self.target.config(), &self.target.id);
        if !config.is_sharded() || config.table(id) != snapshot.config.table(id) {
            return Ok(Vec::new());
        }
        let (shards, chosen) = (&config.shards, self.any_shard(&config.shards));
        let mut placement = Placement {
            shards: shards.iter().map(|shard| shard.name.clone()).collect(),
            indexes: vec![chosen as u8; records],
            pieces: Vec::new(),
        };

        let (free, tried): (Vec<_>, Vec<_>) =
            pieces.into_iter().partition(|it| it.doubt == Doubt::None && it.shard.is_empty());
        for piece in tried {
            let Some(home) = home(&piece, shards) else {
                self.park_stray(batch, &piece).await;
                continue;
            };
            let span = piece.records.start as usize..records.min(piece.records.end as usize);
            placement.indexes[span].fill(home as u8);
            let token = Some(batch.lock().await.progress.token(&piece));
            let moved = Piece::new(&shards[home].name, piece.records);
            placement.pieces.push(Piece { token, doubt: piece.doubt, ..moved });
        }
        if let Some(key) = &snapshot.key {
            let weights = shards.iter().map(|shard| shard.weight).collect();
            self.place_by_key(batch, &snapshot, (key, weights), &free, &mut placement.indexes)
                .await?;
        }
        let mut used = vec![false; shards.len()];
        placement.indexes.iter().for_each(|index| used[usize::from(*index)] = true);
        let used = || placement.shards.iter().enumerate().filter(|(index, _)| used[*index]);
        for Piece { records, .. } in &free {
            placement.pieces.extend(used().map(|(_, shard)| Piece::new(shard, records.clone())));
        }
        let healthy = {
            let state = self.target.state();
            let state = state.borrow();
            used().map(|(_, shard)| shard.clone()).filter(|it| !state.is_failing(it)).collect()
        };
        self.note(batch, Entry::Placed(placement)).await;
        Ok(self.share_columns(batch, healthy).await)
    }

    /// The last reading will do, unless rows are to be judged by it or no shard is known to work.
    async fn reading_to_place_by(&self) -> Result<Arc<TableSnapshot>, Problem> {
        let enough = |snapshot: &Arc<TableSnapshot>| match (&snapshot.key, &self.block) {
            (Some(_), block) => {
                block.as_ref().is_some_and(|(block, _)| block.is_of(&snapshot.plan))
            }
            (None, _) => self.healthy(&snapshot.config.shards).next().is_some(),
        };
        match self.target.snapshot().filter(enough) {
            Some(snapshot) => Ok(snapshot),
            None => self.target.read_any().await,
        }
    }

    fn healthy<'a>(&self, shards: &'a [Shard]) -> impl Iterator<Item = (usize, &'a Shard)> {
        let state = self.target.state();
        let takes_rows =
            move |shard: &Shard| shard.weight > 0 && state.borrow().is_healthy(&shard.name);
        shards.iter().enumerate().filter(move |(_, shard)| takes_rows(shard))
    }

    /// A shard for rows that have no key: by weight, among those that work if any does.
    fn any_shard(&self, shards: &[Shard]) -> usize {
        let mut among: Vec<_> = self.healthy(shards).collect();
        if among.is_empty() {
            among = shards.iter().enumerate().collect();
        }
        let mut slot = fastrand::u32(..among.iter().map(|(_, shard)| shard.weight).sum::<u32>());
        let mut has_slot =
            |shard: &Shard| slot.checked_sub(shard.weight).map(|rest| slot = rest).is_none();
        among.iter().find(|(_, shard)| has_slot(shard)).map_or(0, |(index, _)| *index)
    }

    /// Leaves the columns in `self.block` if they came as one.
    async fn place_by_key(
        &mut self,
        batch: &SharedBatch,
        snapshot: &TableSnapshot,
        (key, weights): (&CompiledShardKey, Arc<[u32]>),
        pieces: &[Piece],
        indexes: &mut [u8],
    ) -> Result<(), Problem> {
        let mut left = pieces.to_vec();
        while let Some(piece) = left.pop() {
            let kept =
                |(block, held): &(Block, _)| block.is_of(&snapshot.plan) && *held == piece.records;
            let block = match self.block.take().filter(kept) {
                Some((block, _)) => block,
                None => {
                    let reread = self.reread(batch, &piece, Doubt::None, snapshot).await;
                    let reread = reread.map_err(|error| self.reading_problem(error))?;
                    if reread.overflowed || reread.stopped {
                        let halves =
                            super::halves(batch, &piece).await.filter(|_| reread.overflowed);
                        left.extend(halves.unwrap_or(vec![piece]));
                        continue;
                    }
                    reread.block
                }
            };
            let (key, weights) = (key.clone(), Arc::clone(&weights));
            let (placed, block) = compute(move || (key.place(&block, &weights), block)).await;
            self.block = Some((block, piece.records));

            let (mut torn, at) = (Vec::new(), Timestamp::now());
            let fate = self.fate_of_bad_row(batch, snapshot, Doubt::None).await;
            for (record, index) in placed {
                if let Some(index) = index {
                    indexes[record as usize] = index;
                } else {
                    let (fate, cause) = (fate.clone(), Cause::new(TORN));
                    RejectedRange { records: record..record + 1, at, fate, cause }
                        .add_to(&mut torn);
                }
            }
            if !torn.is_empty() {
                self.note(batch, Entry::Rejected(torn)).await;
            }
        }
        Ok(())
    }

    /// Gives each of `shards` the columns of its rows, while there is room for them.
    async fn share_columns(&mut self, batch: &SharedBatch, shards: Vec<String>) -> Vec<Part> {
        let whole = self.block.take().filter(|(_, held)| *held == ALL_RECORDS);
        self.let_go();
        let Some((mut block, _)) = whole else { return Vec::new() };
        let (pool, shipment, batch) =
            (self.shared.budget.columns.clone(), Arc::clone(&self.shipment), Arc::clone(batch));
        let locked = Arc::clone(&batch).lock_owned().await;
        compute(move || {
            let part = |shard: &String| {
                let is_on = locked.progress.is_on(shard);
                let block =
                    block.take_where(|record| is_on(record) && locked.progress.waits(record));
                let mut memory = pool.reservation();
                memory.try_resize(block.memory()).then(|| Part {
                    batch: Some(Arc::clone(&batch)),
                    columns: Some(Columns { block, memory }),
                    ..Part::of(&shipment, shard)
                })
            };
            shards.iter().filter_map(part).collect()
        })
        .await
    }

    /// A piece that may be stored on a server that the spec does not name can go to no other.
    pub(super) async fn park_stray(&mut self, batch: &SharedBatch, piece: &Piece) {
        let Piece { token, shard, .. } = piece.clone();
        let (fate, cause) = match token.is_some() && !shard.is_empty() {
            true => {
                let cause =
                    format!("it may be stored on shard {shard}, which the spec does not list");
                (Fate::MaybeStored { token, shard }, cause)
            }
            false => (Fate::IN_DOUBT, "it may be stored, but on which shard is not known".into()),
        };
        tracing::error!(table = %self.target.id, "a piece is parked as dead letters: {cause}");
        self.reject(batch, piece, fate, Cause::new(cause)).await;
    }
}

/// The one shard that would know the token of a piece that was tried before its batch was placed.
fn home(piece: &Piece, shards: &[Shard]) -> Option<usize> {
    let knows = |shard: &Shard| match piece.shard.is_empty() {
        true => shards.len() == 1 || shard.urls.iter().any(|url| piece.urls.contains(url)),
        false => piece.token.is_some() && shard.name == piece.shard,
    };
    let mut homes = (0..shards.len()).filter(|index| knows(&shards[*index]));
    homes.next().filter(|_| homes.next().is_none())
}
