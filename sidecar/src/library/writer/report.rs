//! What became of a writer's rows.

/// What became of a table's rows since the writer opened. The counts include any backlog that it
/// found in the spill.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Rows that ClickHouse has.
    pub stored: u64,
    /// Rows that became dead letters or were skipped.
    pub rejected: u64,
    /// Rows in the spill that are neither yet.
    pub waiting: u64,
    /// The rows of this writer that were rejected since its last report, up to 10,000.
    pub rejections: Vec<Rejection>,
    /// Fields that matched no column, and whose values are therefore in none of their own.
    pub unknown_fields: Vec<String>,
}

/// A row that did not fit the table, or that ClickHouse refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejection {
    /// Its place among the rows that the writer has taken, counting from zero.
    pub row: u64,
    /// The column at fault, if it is one.
    pub column: Option<String>,
    /// Such as `300 does not fit UInt8`.
    pub reason: String,
}
