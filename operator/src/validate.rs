//! Checks that the operator can act on a sink. The CRD refuses most faults before they are stored.

use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec::{ClickHouseSink, SinkSpec};
use kube::core::DeserializeGuard;

use crate::build;

/// A sink as it is read from the API. It may hold an error in place of the sink, so that a sink
/// that does not decode does not stop the watch.
pub type StoredSink = DeserializeGuard<ClickHouseSink>;

/// The spec travels in annotations, which Kubernetes limits to 256 KiB an object.
const MAX_SPEC_BYTES: usize = 200 << 10;

/// The sink's spec if it is valid, or else the problem for the sink's status.
pub fn spec(sink: &StoredSink) -> Result<&SinkSpec, Problem> {
    let invalid = |message: String| Reason::InvalidSpec.because(message);
    let spec = match &sink.0 {
        Ok(sink) => &sink.spec,
        Err(error) => return Err(invalid(format!("the spec cannot be read: {error}"))),
    };
    spec.validate().map_err(|error| invalid(error.to_string()))?;
    if build::recorded_spec(spec).to_string().len() > MAX_SPEC_BYTES {
        return Err(invalid("the spec is over 200 KiB; split its tables between sinks".into()));
    }
    Ok(spec)
}
