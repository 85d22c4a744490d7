//! What all tables share.

use std::sync::Arc;

use super::reread::RereadError;
use crate::runtime::memory::{Budget, Reservation};
use crate::runtime::meters::Meters;
use crate::runtime::spares::Spares;
use crate::spill::{FileName, Spill};

/// What reading and writing rejected rows takes beside their entries: a window of them, and compression.
pub(super) const LETTER_BUFFER_BYTES: usize = 3 << 20;

pub struct Resources {
    pub spill: Arc<Spill>,
    pub budget: Budget,
    pub meters: Meters,
    /// The emptied blocks of requests.
    pub spare_requests: Spares,
    /// The emptied block of the last large batch, until its table's open batch moves into it.
    pub spare_batch: Spares,
}

/// The memory for work on one file of the spill.
pub(super) struct FileMemory {
    reservation: Reservation,
    /// Held while an entry is read that is larger than this process would accept.
    _instead_of_large_request: Reservation,
}

impl FileMemory {
    pub fn is_overdrawn(&self) -> bool {
        self.reservation.is_overdrawn()
    }

    /// The memory to keep for the rows, once the file has been read.
    pub fn into_reservation(self) -> Reservation {
        self.reservation
    }
}

impl Resources {
    /// Waits for the memory that reading a file takes, and `more` bytes. The caller must hold no other
    /// memory for files, nor the file's lock.
    pub(super) async fn memory_for(
        &self,
        file: &FileName,
        more: usize,
    ) -> Result<FileMemory, RereadError> {
        let Budget { requests, rereading, request_bytes, entry_bytes, .. } = &self.budget;
        let reading_bytes = self.spill.inventory().get(file).map_or(0, |file| file.reading_bytes);
        let bytes = reading_bytes as usize;
        if bytes > *entry_bytes {
            return Err(RereadError::NeedsMemory(reading_bytes.div_ceil(1 << 20)));
        }
        let mut reservation = rereading.reservation();
        reservation.resize(bytes.saturating_add(more)).await;
        let mut large_request = requests.reservation();
        if bytes > request_bytes.saturating_add(request_bytes / 2) {
            large_request.overdraw().await;
        }
        Ok(FileMemory { reservation, _instead_of_large_request: large_request })
    }

    pub fn new(spill: Arc<Spill>, budget: Budget) -> prometheus::Result<Self> {
        Ok(Self {
            spare_requests: Spares::new(budget.spare.clone(), 256),
            spare_batch: Spares::new(budget.columns.clone(), 1),
            spill,
            budget,
            meters: Meters::new()?,
        })
    }
}
