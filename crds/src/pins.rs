//! The ClickHouse settings that chsink pins: each insert carries its own value for them, where the
//! server allows that.
//!
//! They are in this crate so that the operator refuses every spec that a sidecar would refuse.

/// What is at stake if a user's profile fixes a setting at another value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stake {
    /// Rows could be lost or changed, so nothing is sent.
    Rows,
    /// A retry could store rows twice.
    Duplicates,
    /// Every insert is asynchronous, which is harmless while it is taken past the queue.
    Async,
    /// An asynchronous insert would wait in the queue, where a retry could store rows twice.
    DuplicatesIfAsync,
    /// At worst the reply has another form, a row format is cut into other blocks, or the server
    /// refuses the insert.
    Little,
}

const THROW_IF_ASYNC: &str =
    "throw_if_deduplication_in_dependent_materialized_views_enabled_with_async_insert";

/// Each pinned setting's name, its value, and what is at stake without that value.
pub const PINS: &[(&str, &str, Stake)] = &[
    ("async_insert", "0", Stake::Async),
    // A table's own `async_insert` wins over the query's. The server then still inserts at once
    // whatever is larger than this, provided that it does not refuse the insert first.
    ("async_insert_max_data_size", "1", Stake::DuplicatesIfAsync),
    (THROW_IF_ASYNC, "0", Stake::Little),
    ("wait_for_async_insert", "1", Stake::Rows),
    ("insert_deduplicate", "1", Stake::Duplicates),
    ("deduplicate_insert", "enable", Stake::Duplicates),
    ("deduplicate_blocks_in_dependent_materialized_views", "1", Stake::Duplicates),
    ("use_strict_insert_block_limits", "0", Stake::Duplicates),
    ("distributed_foreground_insert", "1", Stake::Rows),
    ("skip_unavailable_shards", "0", Stake::Rows),
    ("timeout_overflow_mode", "throw", Stake::Rows),
    ("materialized_views_ignore_errors", "0", Stake::Rows),
    ("input_format_allow_errors_num", "0", Stake::Rows),
    ("input_format_allow_errors_ratio", "0", Stake::Rows),
    ("input_format_skip_unknown_fields", "0", Stake::Rows),
    ("input_format_null_as_default", "1", Stake::Rows),
    ("input_format_defaults_for_omitted_fields", "1", Stake::Rows),
    ("input_format_native_allow_types_conversion", "0", Stake::Rows),
    ("input_format_native_decode_types_in_binary_format", "0", Stake::Rows),
    ("input_format_binary_decode_types_in_binary_format", "0", Stake::Rows),
    ("input_format_binary_read_json_as_string", "1", Stake::Little),
    ("input_format_arrow_case_insensitive_column_matching", "0", Stake::Little),
    ("input_format_with_names_use_header", "1", Stake::Little),
    ("input_format_with_types_use_header", "1", Stake::Little),
    ("send_progress_in_http_headers", "0", Stake::Little),
    ("input_format_parallel_parsing", "0", Stake::Little),
    ("input_format_max_block_size_bytes", "0", Stake::Little),
    ("max_insert_block_size_bytes", "0", Stake::Little),
    ("min_insert_block_size_bytes", "0", Stake::Little),
];

/// Pinned settings for which a spec may give another value. The spec's value is ignored.
pub const OVERRULED: [&str; 5] = [
    "async_insert_max_data_size",
    THROW_IF_ASYNC,
    "skip_unavailable_shards",
    "input_format_binary_read_json_as_string",
    "input_format_arrow_case_insensitive_column_matching",
];

/// A deduplication token covers one block, so these limits are set above each insert's row count.
pub const BLOCK_ROWS: [&str; 2] = ["max_insert_block_size", "min_insert_block_size_rows"];

/// More settings that a spec may not give: those that chsink decides for itself, and other names
/// for pinned ones.
const RESERVED: [&str; 5] = [
    "insert_deduplication_token",
    "max_insert_block_size_rows",
    "insert_distributed_sync",
    "readonly",
    "dialect",
];

/// Whether a spec that gives this setting is refused.
pub(crate) fn refuses(name: &str, value: &str) -> bool {
    let contradicts = PINS.iter().any(|&(pinned, pin, _)| pinned == name && pin != value);
    (contradicts && !OVERRULED.contains(&name))
        || BLOCK_ROWS.contains(&name)
        || RESERVED.contains(&name)
}
