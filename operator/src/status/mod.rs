//! Turns what a pass saw into a sink's status. Nothing here talks to the API.

mod conditions;
mod volumes;

use std::collections::BTreeSet;

use chsink_crds::report::{Problem, SidecarReport, TableReport, UnlistedTables};
use chsink_crds::spec::Mode;
use chsink_crds::status::{Pods, SinkStatus, TableStatus};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use self::conditions::{is_ready, transitions};
pub use self::volumes::{ClaimView, claim_trouble, claims, drain_failed};
use crate::build::{Sink, container};
use crate::names::{self, Role};
use crate::pods;

/// The most names in any list, so that a status stays small.
const MAX_NAMES: usize = 20;

/// What a pass saw of a sink that exists.
pub struct Observed<'a> {
    pub meta: &'a ObjectMeta,
    /// Absent if the spec is invalid.
    pub live: Option<Sink<'a>>,
    /// What the operator cannot get past without a person.
    pub stall: Option<Problem>,
    pub pods: &'a [PodView<'a>],
    pub claims: &'a [ClaimView<'a>],
    pub now: Timestamp,
}

/// A pod that takes rows or is about to, and its report if it gave one.
pub struct PodView<'a> {
    pub pod: &'a Pod,
    pub report: Option<&'a SidecarReport>,
}

impl Observed<'_> {
    fn reports(&self) -> impl Iterator<Item = (&Pod, &SidecarReport)> {
        self.pods.iter().filter_map(|view| Some((view.pod, view.report?)))
    }

    fn tables(&self) -> impl Iterator<Item = &TableReport> {
        self.reports().flat_map(|(_, report)| &report.tables)
    }

    fn outdated(&self) -> impl Fn(&Pod) -> bool {
        let current = self.live.map(container::fingerprint);
        move |pod| {
            current.is_some() && names::annotation(pod, names::FINGERPRINT) != current.as_deref()
        }
    }
}

pub fn status(observed: &Observed, previous: &SinkStatus) -> SinkStatus {
    let outdated = observed.outdated();
    let pods = Pods {
        total: count(observed.pods.iter()),
        ready: count(observed.pods.iter().filter(|view| pods::ready(view.pod))),
        outdated: count(observed.pods.iter().filter(|view| outdated(view.pod))),
    };
    let tables = tables(observed);
    let levels = tables.iter().filter_map(|table| Some(table.guarantee.as_ref()?.level));
    let rows = tables.iter().fold(0, |rows, table| table.backlog.rows.saturating_add(rows));
    let namespace = observed.meta.namespace.as_deref().unwrap_or_default();
    SinkStatus {
        observed_generation: observed.meta.generation,
        url: observed.live.map(|sink| match sink.spec.mode {
            Mode::Standalone => sink.service_url(namespace),
            Mode::Sidecar => sink.loopback_url(),
        }),
        selector: observed.live.map(|sink| {
            let role = Role::from(sink.spec.mode).label();
            format!("{}={},{}={role}", names::OWNER_LABEL, sink.name, names::ROLE_LABEL)
        }),
        pods,
        claims: claims(observed.claims),
        guarantee: levels.min(),
        backlog_rows: observed.reports().next().map(|_| rows),
        conditions: conditions::conditions(observed, pods, &previous.conditions),
        tables,
        unlisted_tables: unlisted_tables(observed),
    }
}

fn unlisted_tables(observed: &Observed) -> Option<UnlistedTables> {
    let reports = || observed.reports().filter_map(|(_, report)| report.unlisted_tables.as_ref());
    let names: BTreeSet<_> = reports().flat_map(|unlisted| &unlisted.names).collect();
    Some(UnlistedTables {
        events: reports().map(|unlisted| unlisted.events).reduce(u64::saturating_add)?,
        names: names.into_iter().take(MAX_NAMES).cloned().collect(),
    })
}

fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    items.count().try_into().unwrap_or(u32::MAX)
}

fn tables(observed: &Observed) -> Vec<TableStatus> {
    let names: BTreeSet<_> = observed.tables().map(|table| &table.name).collect();
    let sum = |name: &String| {
        let mut sum = TableStatus { name: name.clone(), ..TableStatus::default() };
        let reports = || observed.tables().filter(|table| table.name == *name);
        for TableReport { backlog, dead_letters, .. } in reports() {
            sum.backlog.batches = sum.backlog.batches.saturating_add(backlog.batches);
            sum.backlog.rows = sum.backlog.rows.saturating_add(backlog.rows);
            sum.backlog.bytes = sum.backlog.bytes.saturating_add(backlog.bytes);
            sum.backlog.age_seconds = sum.backlog.age_seconds.max(backlog.age_seconds);
            sum.dead_letters = sum.dead_letters.saturating_add(*dead_letters);
        }
        let guarantees = reports().filter_map(|table| table.guarantee.as_ref());
        sum.guarantee = guarantees.min_by_key(|guarantee| guarantee.level).cloned();
        let fields: BTreeSet<_> = reports().flat_map(|table| &table.unknown_fields).collect();
        sum.unknown_fields = fields.into_iter().take(MAX_NAMES).cloned().collect();
        sum
    };
    names.into_iter().map(sum).collect()
}

/// Whether two statuses differ in nothing but counts of rows and the wording of messages.
pub fn differ_only_in_figures(a: &SinkStatus, b: &SinkStatus) -> bool {
    let outline = |status: &SinkStatus| {
        let mut status = SinkStatus { backlog_rows: None, unlisted_tables: None, ..status.clone() };
        for table in &mut status.tables {
            (table.backlog, table.dead_letters, table.unknown_fields) = Default::default();
        }
        status.conditions.iter_mut().for_each(|condition| condition.message.clear());
        status
    };
    outline(a) == outline(b)
}

#[cfg(test)]
mod tests;
