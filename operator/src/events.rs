//! What the operator says in a Kubernetes Event.

use chsink_crds::report::Reason;
use kube::runtime::events::EventType;

/// An Event about a sink or one of its claims, before it is published.
#[derive(Clone, Debug, PartialEq)]
pub struct SinkEvent {
    pub type_: EventType,
    pub reason: Reason,
    pub note: String,
}

impl SinkEvent {
    pub fn normal(reason: Reason, note: String) -> Self {
        Self { type_: EventType::Normal, reason, note }
    }

    pub fn warning(reason: Reason, note: String) -> Self {
        Self { type_: EventType::Warning, reason, note }
    }
}
