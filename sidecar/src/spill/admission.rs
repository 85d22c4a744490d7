//! Whether the spill has room for more data.

use chsink_core::schema::TableId;

use super::Spill;

/// The spill's size and the tables that share it, as the spec has them.
pub struct Capacity {
    pub bytes: u64,
    pub tables: Vec<TableId>,
}

/// How many more bytes a table may write.
pub struct Room {
    pub bytes: u64,
    /// Why it may not write more than that.
    pub limit: Full,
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
    /// The bytes that requests may fill. The last tenth is kept for notes and dead letters, so that
    /// delivery can always go on.
    pub fn admitted(&self) -> u64 {
        self.bytes - self.bytes / 10
    }

    /// The bytes kept for each table, whatever the others do. A quarter is shared out for this.
    fn reserved(&self) -> u64 {
        self.admitted() / 4 / self.tables.len().max(1) as u64
    }

    /// The most that one table can hold.
    pub fn of_one_table(&self) -> u64 {
        self.admitted() - self.reserved() * (self.tables.len() as u64).saturating_sub(1)
    }
}

impl Spill {
    pub fn room_for(&self, table: &TableId, capacity: &Capacity) -> Room {
        let inventory = self.inventory();
        let unused = capacity.admitted().saturating_sub(inventory.used_bytes());
        let others = capacity.tables.iter().filter(|other| *other != table);
        let kept_for_others: u64 = others
            .map(|other| capacity.reserved().saturating_sub(inventory.totals(other).bytes))
            .sum();
        drop(inventory);
        let in_spill = unused.saturating_sub(kept_for_others);

        // The volume may be smaller than the spec says, or shared. If it reports no size, only a
        // failed write shows that it is full.
        let space = self.disk.space().ok().filter(|space| space.total > 0);
        let on_volume = space.map_or(u64::MAX, |space| {
            space.free.saturating_sub(space.total.min(capacity.bytes) / 10)
        });
        if on_volume < in_spill {
            Room { bytes: on_volume, limit: Full::Volume }
        } else if kept_for_others > 0 {
            Room { bytes: in_spill, limit: Full::Table(table.clone()) }
        } else {
            Room { bytes: in_spill, limit: Full::Spill }
        }
    }
}
