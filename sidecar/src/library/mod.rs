//! The public API, apart from the job reader. Every public item here is a promise to other
//! programs, so no type of the crate's inner modules appears in one.

mod background;
mod builder;
mod choices;
mod encoder;
mod error;
mod json;
mod schema;
mod walk;
mod writer;
mod zset;

pub use builder::Builder;
pub use choices::{ChangelogFormat, Compression, InsertFormat, OnBadRow, TimeUnit};
pub use encoder::{Check, Encoder, WireFormat};
pub use error::Error;
pub use schema::Schema;
pub use writer::{BlockingWriter, Rejection, Report, Writer};
pub use zset::{Operation, ZSet};
