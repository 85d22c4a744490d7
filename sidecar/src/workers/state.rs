//! What is known of one table now, on all of its shards and replicas.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use chsink_crds::report::{Problem, ReplicaReport};

use super::TableSnapshot;
use super::replica::{Replica, is_mismatch};
use crate::config::Address;

#[derive(Default)]
pub struct State {
    /// The reading that requests are checked against: the one whose columns changed last. An outage
    /// keeps it.
    pub snapshot: Option<Arc<TableSnapshot>>,
    pub schema_valid: Option<bool>,
    pub(super) replicas: Vec<Replica>,
    pub(super) asked: Option<Instant>,
    /// By shard and name, the batches whose last attempt failed, and whether they are out of retries.
    pub(super) failing: BTreeMap<(String, String), (Problem, bool)>,
}

impl State {
    /// Why rows do not reach some shard.
    pub fn problem(&self) -> Option<&Problem> {
        self.unusable().or(self.failing.values().next().map(|(problem, _)| problem))
    }

    /// Why the table does not match the spec somewhere, or some shard cannot be read.
    pub fn unusable(&self) -> Option<&Problem> {
        let unread = || self.replicas.iter().find_map(|it| self.unread(&it.address.shard));
        self.mismatch().or_else(unread)
    }

    fn mismatch(&self) -> Option<&Problem> {
        self.replicas.iter().find_map(Replica::mismatch)
    }

    /// Why none of a shard's replicas can be read.
    fn unread(&self, shard: &str) -> Option<&Problem> {
        let all = self.of(shard).all(|replica| replica.unusable.is_some());
        self.of(shard).next().filter(|_| all)?.unusable.as_ref()
    }

    pub(super) fn of(&self, shard: &str) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(move |replica| replica.address.shard == shard)
    }

    pub(super) fn at(&self, address: &Address) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.address == *address)
    }

    pub(super) fn at_mut(&mut self, address: &Address) -> Option<&mut Replica> {
        self.replicas.iter_mut().find(|replica| replica.address == *address)
    }

    fn failures(&self, shard: &str) -> impl Iterator<Item = &(Problem, bool)> {
        self.failing.iter().filter(move |((of, _), _)| of == shard).map(|(_, failure)| failure)
    }

    /// Whether a batch's last attempt at `shard` failed.
    pub fn is_failing(&self, shard: &str) -> bool {
        self.failures(shard).next().is_some()
    }

    pub fn is_stalled(&self, shard: &str) -> bool {
        self.failures(shard).any(|(_, stalled)| *stalled)
    }

    /// Why a batch is out of retries, if one is.
    pub fn stalled(&self) -> Option<&Problem> {
        self.failing.values().find_map(|(problem, stalled)| stalled.then_some(problem))
    }

    /// Whether the table was found on `shard`, and nothing says that it would not take rows now.
    pub fn is_healthy(&self, shard: &str) -> bool {
        self.of(shard).any(|replica| replica.snapshot.is_some() && replica.unusable.is_none())
            && self.of(shard).all(|replica| replica.mismatch().is_none())
            && !self.is_failing(shard)
    }

    /// The reading whose guarantee is the table's.
    pub fn weakest(&self) -> Option<&Arc<TableSnapshot>> {
        let readings = self.replicas.iter().filter_map(|replica| replica.snapshot.as_ref());
        readings.min_by_key(|snapshot| snapshot.guarantee.level).or(self.snapshot.as_ref())
    }

    /// Each address, and why it is passed over if it is. A lone one is not listed, since
    /// [`Self::problem`] speaks for it.
    pub fn addresses(&self) -> impl Iterator<Item = (&Address, Option<&Problem>)> {
        let several = self.replicas.iter().filter(|_| self.replicas.len() > 1);
        several.map(|replica| (&replica.address, replica.problem()))
    }

    pub fn replicas_in_trouble(&self) -> Vec<ReplicaReport> {
        let report = |(Address { shard, url, .. }, problem): (&Address, Option<&Problem>)| {
            Some(ReplicaReport {
                shard: shard.clone(),
                url: url.clone(),
                problem: problem?.clone(),
            })
        };
        self.addresses().filter_map(report).collect()
    }

    /// The addresses to try for `shard`, best first.
    pub(super) fn candidates(&self, shard: &str) -> Vec<Address> {
        let mut replicas: Vec<_> = self.of(shard).collect();
        replicas.sort_by_key(|replica| {
            let unheard = replica.snapshot.is_none() || replica.unusable.is_some();
            (replica.mismatch().is_none(), unheard, replica.problem().is_some(), replica.chosen)
        });
        // One that could not be read may hang, so it is tried only for want of any other.
        let tried = |&(rank, replica): &(usize, &&Replica)| rank == 0 || replica.unusable.is_none();
        replicas.iter().enumerate().filter(tried).map(|(_, it)| it.address.clone()).collect()
    }

    /// Keeps what is known of the addresses that stay.
    pub(super) fn list(&mut self, addresses: Vec<Address>) {
        let mut old = std::mem::take(&mut self.replicas);
        for address in addresses {
            let known = old.iter().position(|replica| replica.address == address);
            let known = known.map(|index| old.swap_remove(index));
            self.replicas.push(known.unwrap_or_else(|| Replica::new(address)));
        }
        self.judge();
    }

    pub(super) fn found(&mut self, snapshot: &Arc<TableSnapshot>) {
        let Some(replica) = self.at_mut(&snapshot.address) else { return };
        if replica.unusable.is_none()
            && replica.snapshot.as_ref().is_some_and(|it| Arc::ptr_eq(it, snapshot))
        {
            return;
        }
        let (table, last) = (&snapshot.table, replica.snapshot.replace(Arc::clone(snapshot)));
        if replica.unusable.take().is_some()
            || last.as_ref().is_none_or(|last| last.guarantee != snapshot.guarantee)
        {
            let (guarantee, why, url) =
                (snapshot.guarantee.level, &snapshot.guarantee.reason, &snapshot.address.url);
            tracing::info!(%table, url, ?guarantee, why, "the table matches the spec");
        }
        let same_plan = |other: &Arc<TableSnapshot>| Arc::ptr_eq(&other.plan, &snapshot.plan);
        let leads = last.is_some_and(|last| !same_plan(&last)) || !self.is_live_held();
        if leads && !self.snapshot.replace(Arc::clone(snapshot)).as_ref().is_some_and(same_plan) {
            snapshot.plan.warnings().for_each(|warning| tracing::warn!(%table, "{warning}"));
        }
        self.judge();
    }

    pub(super) fn lost(&mut self, address: &Address, problem: &Problem) {
        let Some(replica) = self.at_mut(address) else { return };
        replica.unusable = Some(problem.clone());
        if is_mismatch(problem) {
            replica.snapshot = None;
            if !self.is_live_held() {
                self.snapshot = self.replicas.iter().find_map(|replica| replica.snapshot.clone());
            }
        }
        self.judge();
    }

    /// Whether `snapshot` is still some replica's last reading.
    fn is_live_held(&self) -> bool {
        let mut readings = self.replicas.iter().filter_map(|replica| replica.snapshot.as_ref());
        self.snapshot
            .as_ref()
            .is_some_and(|snapshot| readings.any(|other| Arc::ptr_eq(other, snapshot)))
    }

    fn judge(&mut self) {
        for index in 0..self.replicas.len() {
            let replica = &self.replicas[index];
            let apart = self.replicas.iter().find_map(|other| replica.apart_from(other));
            self.replicas[index].apart = apart;
        }
        if self.mismatch().is_some() || self.snapshot.is_some() {
            self.schema_valid = Some(self.mismatch().is_none());
        }
    }
}
