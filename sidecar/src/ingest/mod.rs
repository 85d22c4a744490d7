//! From a request to a synced batch.
//!
//! Every way in, whether HTTP, `send` or the library's writer, takes the same steps:
//!
//! 1. It makes a [`Request`] for one table. A body for several tables becomes several requests,
//!    which `routed` accepts together.
//! 2. [`check`] reads its rows against the table, which gives a [`CheckedRequest`].
//! 3. [`commit`] has the table's lane write and sync it, which gives a [`Receipt`].
//!
//! Checking and committing may each end in a [`Refusal`] instead. Then none of the request is kept,
//! unless a failed write could not be undone. A request whose key is known gets the counts of
//! the first one, and nothing of it is written.

mod changes;
mod check;
mod commit;
mod framing;
mod keys;
mod lane;
mod lanes;
mod open_batch;
mod pace;
mod refusal;
mod request;
mod routed;
mod versions;

pub use changes::{AcceptedChanges, accept_changes};
pub use check::check;
pub use commit::{MAX_LISTED, Pending, Receipt, Settled, commit};
pub use framing::chunk;
pub use keys::{KeySource, recall};
pub use lane::Lane;
pub use lanes::Lanes;
pub use pace::longest_wait;
pub use refusal::Refusal;
pub use request::{CheckedRequest, Request};
pub use routed::{RoutedRefusal, accept_routed};
