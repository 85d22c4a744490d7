//! What the events of a Debezium table have shown that may make its rows wrong.

use chsink_core::schema::TableId;
use chsink_crds::report::{Problem, Reason};

use super::Sink;

impl Sink {
    pub fn source_warnings(&self, id: &TableId) -> Vec<Problem> {
        let config = self.config();
        let Some(table) = config.table(id).filter(|table| table.is_debezium()) else {
            return Vec::new();
        };
        let logs = self.spill().sources_of(id).map(|sources| sources.logs).unwrap_or_default();
        let mut warnings = Vec::new();
        if let Some((source, _)) = logs.iter().find(|(_, log)| log.has_started_again)
            && !table.orders_by_arrival()
        {
            warnings.push(Reason::LogStartedAgain.because(format!(
                "the log of {source:?} has started again from a lower position, as after a \
                 fail-over, so its changes lose to older rows; set the changelog's `order: Arrival`, \
                 and then take a snapshot"
            )));
        }
        let mut named = logs.keys().filter(|source| source.contains('.'));
        if let Some((first, second)) = named.next().zip(named.next())
            && table.changelog.as_ref().is_some_and(|changelog| changelog.sources.is_empty())
        {
            warnings.push(Reason::SeveralSources.because(format!(
                "both {first:?} and {second:?} fill it, so a change in one replaces the other's row \
                 of the same key; list those that are meant in the changelog's `sources`"
            )));
        }
        warnings
    }
}
