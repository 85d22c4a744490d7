//! Whether the spill has room for more data.

use chsink_core::schema::TableId;

use super::Spill;

/// What the spec allows.
pub struct Capacity {
    pub bytes: u64,
    pub tables: Vec<TableId>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Full {
    #[error(
        "the spill is full; restore delivery, replay or purge dead letters, or raise spill.size"
    )]
    Spill,
    #[error("table {0} has used its part of the spill; restore its delivery, or raise spill.size")]
    Table(TableId),
    #[error(
        "the spill's volume is full; restore delivery to ClickHouse, or free or grow the volume"
    )]
    Volume,
}

impl Capacity {
    /// The last tenth is kept for notes and dead letters, so that delivery can always go on.
    pub fn admitted(&self) -> u64 {
        self.bytes - self.bytes / 10
    }

    /// What is kept for each table whatever the others do: a quarter, shared out.
    fn reserved(&self) -> u64 {
        self.admitted() / 4 / self.tables.len().max(1) as u64
    }

    /// The most that one table can hold.
    pub fn of_one_table(&self) -> u64 {
        self.admitted() - self.reserved() * (self.tables.len() as u64).saturating_sub(1)
    }
}

impl Spill {
    /// How many more bytes `table` may write, and what stops it there.
    pub fn room_for(&self, table: &TableId, capacity: &Capacity) -> (u64, Full) {
        let inventory = self.inventory();
        let spill = capacity.admitted().saturating_sub(inventory.used_bytes());
        let others = capacity.tables.iter().filter(|other| *other != table);
        let kept: u64 = others
            .map(|other| capacity.reserved().saturating_sub(inventory.totals(other).bytes))
            .sum();
        drop(inventory);

        // The volume may be smaller than the spec says, or shared. One that reports no size is
        // left to fail its writes.
        let volume =
            self.disk.room().ok().filter(|room| room.total > 0).map_or(u64::MAX, |room| {
                room.free.saturating_sub(room.total.min(capacity.bytes) / 10)
            });
        match spill.saturating_sub(kept) {
            room if volume < room => (volume, Full::Volume),
            room if kept > 0 => (room, Full::Table(table.clone())),
            room => (room, Full::Spill),
        }
    }
}
