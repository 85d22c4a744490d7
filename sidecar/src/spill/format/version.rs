//! The format's version, and which version each entry needs.
//!
//! A release leaves alone any file whose header has a newer version than it knows. So a header must
//! have at least the [`min_version`] of each of its entries.
//!
//! These functions name each variant and field of an entry, and each variant of `Format`. So a new
//! one does not compile until it has been given a version here. The compiler does not notice a new field
//! of `Cause` or of a format's options; whoever adds one must come here too.

use chsink_core::reader::{Format, Framing};

use super::pack::Pack;
use super::{Entry, Fate, Piece, Placement, RejectedRange, RequestEntry};

/// The newest version, which a file gets only once it needs it.
pub const VERSION: u32 = 4;
/// The version that new files get. Most never need more, so an earlier release can take them over.
pub const NEW_FILE_VERSION: u32 = 2;
/// The version of a file that is written from dead letters, whose packs hold their ids.
pub const LETTERS_VERSION: u32 = 4;

/// The oldest version whose release reads `entry` rightly.
pub fn min_version(entry: &Entry) -> u32 {
    match entry {
        _ if entry.is_compressed() => 4,
        Entry::Request(request) => of_request(request),
        Entry::Pieces(pieces) => of_pieces(pieces),
        Entry::Stored(_) => 1,
        Entry::Rejected(rejected) => of_rejections(rejected),
        Entry::Pack(Pack {
            records: _,
            held: _,
            bytes: _,
            rejected,
            unchanging: _,
            letters: _,
            largest,
        }) => of_rejections(rejected).max(if largest.is_some() { 4 } else { 2 }),
        Entry::Placed(Placement { shards: _, indexes: _, pieces }) => of_pieces(pieces).max(2),
        Entry::StoredOn { shard: _, records: _ } => 2,
        Entry::StoredOnly(_) => 3,
    }
}

fn of_request(request: &RequestEntry) -> u32 {
    let RequestEntry {
        records: _,
        received_at: _,
        format,
        first_line: _,
        source: _,
        unchecked: _,
        rejected,
        first_version,
        order,
        unchanging,
        letter,
        key,
        sent,
    } = request;
    if letter.is_some() || key.is_some() || sent.is_some() || !order.is_plain() {
        return 4;
    }
    let of_changelog = if first_version.is_some() || !unchanging.is_empty() { 2 } else { 1 };
    of_format(format).max(of_rejections(rejected)).max(of_changelog)
}

fn of_format(format: &Format) -> u32 {
    match format {
        Format::Json(
            Framing::Stream
            | Framing::Part
            | Framing::ArrayPart
            | Framing::ArrayEnd
            | Framing::OneRecord,
        ) => 1,
        Format::JsonEnvelopes(_) | Format::Otlp(_) => 4,
        Format::Values(options) if options.json => 4,
        Format::Csv(options) if !options.has_first_syntax() => 4,
        Format::Json(Framing::ByteLines | Framing::OneByteLine)
        | Format::JsonEvents(_)
        | Format::Values(_)
        | Format::Binary(_)
        | Format::Csv(_)
        | Format::Arrow(_)
        | Format::Yson(_) => 2,
        Format::Named { names: _, format } => of_format(format).max(2),
    }
}

fn of_pieces(pieces: &[Piece]) -> u32 {
    pieces.iter().map(of_piece).fold(1, u32::max)
}

fn of_piece(piece: &Piece) -> u32 {
    // Version 1 has no `urls`, but it has no shards either, so it loses nothing by ignoring them.
    // `sent_at` only serves a warning.
    let Piece { records: _, only, doubt: _, token: _, shard, urls: _, sent_at: _ } = piece;
    match (only, shard) {
        (Some(_), _) => 3,
        (None, Some(_)) => 2,
        (None, None) => 1,
    }
}

fn of_rejections(rejected: &[RejectedRange]) -> u32 {
    let of_rejection = |RejectedRange { records: _, only, at: _, fate, cause: _ }: &_| match fate {
        _ if only.is_some() => 3,
        Fate::Told | Fate::Untold | Fate::Skipped | Fate::Damaged => 1,
        Fate::MaybeStored { token: _, shard: None } => 1,
        Fate::MaybeStored { token: _, shard: Some(_) } => 2,
    };
    rejected.iter().map(of_rejection).fold(1, u32::max)
}
