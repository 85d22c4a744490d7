//! The writer, for a program without async code.

use arrow_array::RecordBatch;
use serde::Serialize;

use super::{Report, Writer};
use crate::library::Error;
use crate::library::background::block_on;

/// A [`Writer`] whose methods block the calling thread.
#[derive(Debug)]
pub struct BlockingWriter(pub(crate) Writer);

impl BlockingWriter {
    /// Takes a row; see [`Writer::write`].
    pub fn write<T: Serialize + ?Sized>(&mut self, row: &T) -> Result<(), Error> {
        block_on(self.0.write(row))
    }

    /// Takes the rows of an Arrow batch; see [`Writer::write_batch`].
    pub fn write_batch(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        block_on(self.0.write_batch(batch))
    }

    /// Waits until every row so far is in the spill; see [`Writer::sync`].
    pub fn sync(&mut self) -> Result<(), Error> {
        block_on(self.0.sync())
    }

    /// Waits until every row so far is stored or rejected; see [`Writer::flush`].
    pub fn flush(&mut self) -> Result<Report, Error> {
        block_on(self.0.flush())
    }

    /// Flushes and stops; see [`Writer::close`].
    pub fn close(self) -> Result<Report, Error> {
        block_on(self.0.close())
    }

    /// What has become of the rows so far, without waiting for any.
    pub fn report(&mut self) -> Report {
        self.0.report()
    }
}
