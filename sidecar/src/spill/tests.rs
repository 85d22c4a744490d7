//! Batch files under cuts, damage and power failures.

use std::fs;
use std::path::Path;

use chsink_core::cause::Cause;
use chsink_core::reader::Format;
use chsink_core::schema::TableId;
use jiff::Timestamp;

use super::*;

const BODIES: [&str; 3] =
    ["{\"id\":0}\n{\"id\":1}\n", "[{\"id\":2},{\"id\":300},\n{\"id\":4}]", "{\"id\":5}{\"id\":6}"];

fn open(directory: &Path) -> Arc<Spill> {
    Spill::new(Directory::scratch(directory))
}

pub(super) fn on(shard: &str) -> Scope {
    Scope::On(ShardName::of(shard))
}

fn rejection(record: u32, fate: Fate) -> RejectedRange {
    let cause =
        Cause { value: Some("300".into()), ..Cause::new("does not fit UInt8").in_column("id") };
    RejectedRange {
        records: record..record + 1,
        only: None,
        at: Timestamp::UNIX_EPOCH,
        fate,
        cause,
    }
}

/// Three requests, the second with a rejected row. Also gives the file's length after each.
fn three_requests(spill: &Arc<Spill>) -> (BatchFile, Vec<u64>) {
    let mut batch = BatchFile::new(spill, TableId::new("default", "events"));
    let append = |(body, records): (&str, RecordRange)| {
        let rejected = records.contains(&3).then(|| rejection(3, Fate::Told)).into_iter().collect();
        let entry = RequestEntry { records, rejected, ..RequestEntry::new(Format::JSON, 1, None) };
        batch.append(vec![(entry, Checksummed::new(body.as_bytes()))]).unwrap();
        batch.summary().bytes
    };
    let ends = BODIES.into_iter().zip([0..2, 2..5, 5..7]).map(append).collect();
    (batch, ends)
}

fn waiting(batch: &BatchFile) -> Vec<String> {
    let mut found = Vec::new();
    let waiting = batch.progress.waiting_in(&Scope::Whole, &ALL_RECORDS);
    let read = batch.read_and_repair(&waiting, |entry, body| {
        let waits = |index| batch.progress.waits(entry.records.start + index);
        entry.format.cut(body, &waits, &mut |cut| {
            found.push(String::from_utf8_lossy(&cut.body).into_owned());
            Ok(())
        })
    });
    read.map(|()| found).unwrap()
}

fn letters(batch: &BatchFile) -> Vec<(String, u64, Fate)> {
    let mut found = Vec::new();
    let read = batch.rejected(|RejectedRecord { record, line, rejection, .. }| {
        found.push((String::from_utf8_lossy(record).into_owned(), line, rejection.fate.clone()));
        Ok(())
    });
    assert_eq!(read.unwrap(), []);
    found
}

/// The rejection of each rejected record.
pub(super) fn rejections(batch: &BatchFile) -> Vec<RejectedRange> {
    let mut found = Vec::new();
    let read = batch.rejected(|letter| {
        found.push(letter.rejection.of_one(letter.number));
        Ok(())
    });
    assert_eq!(read.unwrap(), []);
    found
}

fn ids(ids: &[u32]) -> Vec<String> {
    ids.iter().map(|id| format!("{{\"id\":{id}}}")).collect()
}

/// Loads `bytes` as a batch file. Gives its waiting records, and the files of damage set aside.
fn recovered(name: &FileName, bytes: &[u8]) -> (Vec<String>, usize) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(name.to_string()), bytes).unwrap();
    let spill = open(directory.path());
    let records = spill.load(name, None).unwrap().as_ref().map(waiting).unwrap_or_default();
    (records, spill.list(FileKind::Damaged).unwrap().len())
}

#[test]
fn a_file_cut_at_any_byte_keeps_its_whole_requests_and_shows_no_damage() {
    let directory = tempfile::tempdir().unwrap();
    let (batch, ends) = three_requests(&open(directory.path()));
    let bytes = fs::read(directory.path().join(batch.name.to_string())).unwrap();
    for len in 0..=bytes.len() {
        let whole = ends.iter().filter(|&&end| end <= len as u64).count();
        let expected = ids(&[0, 1, 2, 4, 5, 6][..2 * whole]);
        assert_eq!(recovered(&batch.name, &bytes[..len]), (expected, 0), "cut at {len}");
    }
}

#[test]
fn a_flipped_bit_at_any_byte_costs_only_its_request_and_is_set_aside() {
    let directory = tempfile::tempdir().unwrap();
    let (batch, ends) = three_requests(&open(directory.path()));
    let bytes = fs::read(directory.path().join(batch.name.to_string())).unwrap();
    let first_entry = memchr::memmem::find_iter(&bytes, b"\xffCHS").nth(2).unwrap();
    for place in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[place] ^= 1 << (place % 8);
        let mut expected = ids(&[0, 1, 2, 4, 5, 6]);
        if place >= first_entry {
            let request = ends.iter().filter(|&&end| end <= place as u64).count();
            expected.drain(2 * request..2 * request + 2);
        }
        let set_aside = usize::from(place >= first_entry);
        assert_eq!(recovered(&batch.name, &damaged), (expected, set_aside), "byte {place}");
    }
}

#[test]
fn a_large_request_ends_with_a_block_and_a_cut_file_keeps_the_whole_ones() {
    let directory = tempfile::tempdir().unwrap();
    let spill = Spill::new(Directory::existing(directory.path()).unwrap());
    let mut batch = BatchFile::new(&spill, TableId::new("default", "events"));
    let mut ends = Vec::new();
    for (id, spaces) in (0..).zip([40_000, 600_000, 0, 33_000]) {
        let body = format!("{{\"id\":{id}}}{}", " ".repeat(spaces));
        let entry =
            RequestEntry { records: id..id + 1, ..RequestEntry::new(Format::JSON, 1, None) };
        batch.append(vec![(entry, Checksummed::new(body.as_bytes()))]).unwrap();
        ends.push(batch.summary().bytes as usize);
    }
    assert_eq!(Vec::from_iter(ends.iter().map(|end| end % 4096 == 0)), [true, true, false, true]);
    assert_eq!(batch.progress.header.version, 2);

    let bytes = fs::read(directory.path().join(batch.name.to_string())).unwrap();
    assert_eq!(bytes.len(), ends[3]);
    for len in ends.iter().flat_map(|end| [end - 4096, end - 1, *end]) {
        let whole = ends.iter().filter(|end| **end <= len).count();
        assert_eq!(
            recovered(&batch.name, &bytes[..len]),
            (ids(&[0, 1, 2, 3][..whole]), 0),
            "{len}"
        );
    }
}

#[test]
fn a_file_of_a_newer_format_is_kept_and_named() {
    let directory = tempfile::tempdir().unwrap();
    let spill = open(directory.path());
    let mut batch = BatchFile::new(&spill, TableId::default());
    batch.progress.header.version = format::VERSION + 1;
    batch.append(Vec::new()).unwrap();

    let spill = open(directory.path());
    assert_eq!(spill.recover(spill.list(FileKind::Batch).unwrap(), Clone::clone), []);
    let why = spill.inventory().get(&batch.name).unwrap().unreadable.clone().unwrap();
    assert!(why.contains("from a newer chsink"), "{why}");
    assert_eq!(spill.list(FileKind::Batch).unwrap(), [batch.name]);
}

fn parked() -> Fate {
    Fate::MaybeStored { token: Some(Token("parked".into())), shard: None }
}

/// A batch with a note of each kind, in which records 5 and 6 wait.
fn noted(spill: &Arc<Spill>) -> BatchFile {
    let (mut batch, _) = three_requests(spill);
    let piece = |records, doubt| Piece { doubt, ..Piece::new(&Scope::Whole, records) };
    for note in [
        Entry::Pieces(vec![
            piece(0..2, Doubt::None),
            piece(2..5, Doubt::Any),
            piece(5..u32::MAX, Doubt::Under(Definition(7))),
        ]),
        Entry::Rejected(vec![rejection(0, Fate::Skipped)]),
        Entry::Stored(0..2),
        Entry::Rejected(vec![rejection(2, parked()), rejection(4, parked())]),
    ] {
        batch.note(&note).unwrap();
    }
    batch
}

#[test]
fn parked_rows_are_replayed_under_their_token_and_no_other_row_joins_them() {
    let directory = tempfile::tempdir().unwrap();
    let spill = open(directory.path());
    let mut batch = noted(&spill);
    batch.note(&Entry::Stored(ALL_RECORDS)).unwrap();
    batch.finish().unwrap();
    DeadLetterLock::try_lock(&spill)
        .unwrap()
        .unwrap()
        .revive(&mut batch, &(0..1000).collect(), &|_| Ok(None), ReplayTokens::Original)
        .unwrap();

    let mut batch = open(directory.path()).peek(&batch.name).unwrap();
    assert_eq!(waiting(&batch), ids(&[300, 2, 4]));
    let fresh = batch.progress.pieces(&Scope::Whole).next().unwrap();
    assert_eq!((&fresh.records, fresh.doubt, &fresh.token), (&(0..1), Doubt::None, &None));
    batch.note(&Entry::Stored(fresh.records)).unwrap();
    let again = batch.progress.pieces(&Scope::Whole).next().unwrap();
    assert_eq!(
        (&again.records, again.doubt, batch.progress.token(&again).as_str()),
        (&(1..3), Doubt::Any, "parked")
    );
}

#[test]
fn another_process_sees_every_letter_of_a_batch_that_finishes_while_it_reads() {
    let directory = tempfile::tempdir().unwrap();
    let mut batch = noted(&open(directory.path()));
    batch.note(&Entry::Stored(ALL_RECORDS)).unwrap();
    let before = letters(&batch);
    let list = || open(directory.path()).peek_all(&[FileKind::Batch, FileKind::Dead]).unwrap();
    let listed = list();
    let (_, peeked) = list().next().unwrap();

    batch.finish().unwrap();
    assert_eq!(letters(&peeked.unwrap()), before);
    let listed = Vec::from_iter(listed.flat_map(|(_, batch)| letters(&batch.unwrap())));
    // The first record was only skipped, and left with its batch.
    assert_eq!((listed.len(), &listed[..]), (3, &before[1..]));
}

#[test]
fn a_batch_that_is_listed_under_both_its_names_is_read_once() {
    let directory = tempfile::tempdir().unwrap();
    let spill = open(directory.path());
    let name = noted(&spill).name;
    let path = |name: &FileName| directory.path().join(name.to_string());
    fs::copy(path(&name), path(&name.as_kind(FileKind::Dead))).unwrap();
    let listed = spill.peek_all(&[FileKind::Batch, FileKind::Dead]).unwrap();
    fs::remove_file(path(&name)).unwrap();
    assert_eq!(Vec::from_iter(listed.map(|(name, _)| name.kind)), [FileKind::Dead]);
}

/// These files stand for what a release wrote. They are never written again.
#[test]
fn files_of_format_version_1_open_whole() {
    let spill = open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/spill-v1"));
    let only = |kind| spill.peek(&spill.list(kind).unwrap()[0]).unwrap();
    let dead = [
        ("{\"id\":2}".into(), 1, parked()),
        ("{\"id\":300}".into(), 1, Fate::Told),
        ("{\"id\":4}".into(), 2, parked()),
    ];

    let batch = only(FileKind::Batch);
    assert_eq!(batch.progress.header.table, TableId::new("default", "events"));
    assert_eq!(waiting(&batch), ids(&[5, 6]));
    assert_eq!(letters(&batch)[1..], dead);
    let piece = batch.progress.pieces(&Scope::Whole).next().unwrap();
    assert_eq!(piece.doubt, Doubt::Under(Definition(7)));
    assert_eq!(
        batch.progress.token(&piece).as_str(),
        "21b56454-4a1a-4043-8d5e-70e4c63c6af1-5-4294967295"
    );

    let finished = only(FileKind::Dead);
    assert_eq!(letters(&finished), dead);
    assert_eq!(rejections(&finished)[1], rejection(1, Fate::Told));
}

/// Even records are for the shard `a`, and odd ones for `b`.
fn placed(records: u32) -> Entry {
    Entry::Placed(Placement {
        shards: vec![ShardName::of("a"), ShardName::of("b")],
        indexes: (0..records).map(|record| (record % 2) as u8).collect(),
        pieces: ["a", "b"].map(|shard| Piece::new(&on(shard), ALL_RECORDS)).into(),
    })
}

#[test]
fn a_file_of_version_1_gains_version_2_with_its_shards() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/spill-v1");
    let name = &open(&fixture).list(FileKind::Batch).unwrap()[0];
    let directory = tempfile::tempdir().unwrap();
    fs::copy(fixture.join(name.to_string()), directory.path().join(name.to_string())).unwrap();
    let mut batch = open(directory.path()).load(name, None).unwrap().unwrap();
    let before = (waiting(&batch), letters(&batch), batch.progress.header.id);
    batch.note(&placed(7)).unwrap();

    let batch = open(directory.path()).peek(name).unwrap();
    assert_eq!((waiting(&batch), letters(&batch), batch.progress.header.id), before);
    assert_eq!(batch.progress.header.version, 2);
    assert_eq!(
        batch.progress.waiting_by_shard(),
        [(ShardName::of("a"), 1), (ShardName::of("b"), 1)]
    );
}

#[test]
fn damage_to_a_placement_costs_nothing_and_to_both_its_copies_leaves_doubt() {
    let directory = tempfile::tempdir().unwrap();
    let (mut batch, _) = three_requests(&open(directory.path()));
    batch.note(&placed(7)).unwrap();
    batch.note(&Entry::stored(&Piece::new(&on("a"), ALL_RECORDS), RecordSet::new())).unwrap();
    let path = directory.path().join(batch.name.to_string());
    let damage_one = || {
        let mut bytes = fs::read(&path).unwrap();
        let at = memchr::memmem::find(&bytes, b"placed").unwrap();
        bytes[at] ^= 1;
        fs::write(&path, bytes).unwrap();
        open(directory.path()).peek(&batch.name).unwrap()
    };
    assert_eq!(waiting(&damage_one()), ids(&[1, 5]));
    let doubts: Vec<_> =
        damage_one().progress.pieces(&Scope::Whole).map(|piece| piece.doubt).collect();
    assert_eq!(doubts, [Doubt::Any]);
}

#[test]
fn packing_changes_nothing_but_the_size_wherever_the_power_fails() {
    let state = |batch: &BatchFile| {
        let scope = on("b");
        let pieces =
            batch.progress.pieces(&scope).map(|piece| (batch.progress.token(&piece), piece.doubt));
        (waiting(batch), letters(batch), pieces.collect::<Vec<_>>())
    };
    for changes in 0..12 {
        let disk = faulty::FaultyDisk::new(changes.into());
        let (mut batch, _) = three_requests(&Spill::new(disk.clone()));
        let mut requests = Vec::new();
        let body = ids(&Vec::from_iter(7..2000)).join("\n");
        let read = batch.read_waiting(|entry, _| {
            requests.push(entry.clone());
            Ok(())
        });
        read.unwrap();
        let entry = RequestEntry { records: 7..2000, ..requests.remove(0) };
        batch.append(vec![(entry, Checksummed::new(body.as_bytes()))]).unwrap();
        let halves = [0..900, 900..u32::MAX].map(|records| Piece::new(&on("b"), records));
        for note in [
            placed(2000),
            Entry::stored(&Piece::new(&on("a"), ALL_RECORDS), RecordSet::new()),
            Entry::Pieces(halves.to_vec()),
        ] {
            batch.note(&note).unwrap();
        }
        let before = state(&batch);
        let bytes = batch.summary().bytes;

        disk.state().changes_left = Some(changes);
        let packed = batch.pack().is_ok();
        let sent = Piece { doubt: Doubt::Any, ..halves[0].clone() };
        let noted = batch.note(&Entry::Pieces(vec![sent])).is_ok();
        assert!(packed && noted || changes < 11);
        assert!(!packed || batch.summary().bytes < bytes / 2);

        let mut after = state(&Spill::new(disk.after_power_cut()).peek(&batch.name).unwrap());
        assert!(std::mem::replace(&mut after.2[0].1, Doubt::None) == Doubt::Any || !noted);
        assert!(after == before, "after {changes} changes");
    }
}

#[test]
fn a_whole_backlog_and_how_far_its_file_was_sent_survive_packing_wherever_the_power_fails() {
    for changes in 0..20 {
        let disk = faulty::FaultyDisk::new(changes.into());
        let (mut batch, _) = three_requests(&Spill::new(disk.clone()));
        let sent = SentPart { path: "a".into(), end: 9, ..SentPart::default() };
        let entry = RequestEntry {
            records: 7..2000,
            sent: Some(sent.clone().into()),
            ..RequestEntry::new(Format::JSON, 1, None)
        };
        let body = ids(&Vec::from_iter(7..2000)).join("\n");
        batch.append(vec![(entry, Checksummed::new(body.as_bytes()))]).unwrap();
        let before = (waiting(&batch), letters(&batch));

        disk.state().changes_left = Some(changes);
        let is_packed = batch.pack().is_ok();
        assert!(is_packed || changes < 19);
        assert!(!is_packed || batch.summary().bytes < body.len() as u64 / 4);

        let spill = Spill::new(disk.after_power_cut());
        let after = spill.load_or_hold(&batch.name).unwrap();
        assert!((waiting(&after), letters(&after)) == before, "after {changes} changes");
        assert_eq!(Vec::from_iter(spill.sent_parts().unwrap().into_values()), [sent]);
    }
}

fn rejection_of(records: impl IntoIterator<Item = u32>, cause: &str) -> Vec<RejectedRange> {
    let records = records.into_iter().collect();
    RejectedRange::of(records, Timestamp::UNIX_EPOCH, &Fate::Untold, &Cause::new(cause))
}

/// A batch of one request, whose records are their own numbers.
fn numbered(spill: &Arc<Spill>, records: u32) -> BatchFile {
    let mut batch = BatchFile::new(spill, TableId::new("default", "events"));
    let body = ids(&Vec::from_iter(0..records)).join("\n");
    let entry = RequestEntry { records: 0..records, ..RequestEntry::new(Format::JSON, 1, None) };
    batch.append(vec![(entry, Checksummed::new(body.as_bytes()))]).unwrap();
    batch
}

#[test]
fn each_record_finds_its_rejection_among_interleaved_notes() {
    let directory = tempfile::tempdir().unwrap();
    let mut batch = numbered(&open(directory.path()), 45_000);
    for remainder in [2, 0] {
        let records = (0..45_000).filter(|record| record % 3 == remainder);
        batch.note(&Entry::Rejected(rejection_of(records, &remainder.to_string()))).unwrap();
    }
    let found = rejections(&open(directory.path()).peek(&batch.name).unwrap());
    assert_eq!(found.len(), 30_000);
    assert!(found.iter().all(|one| one.cause.cause == (one.records.start % 3).to_string()));
}

#[test]
fn a_file_gains_version_3_only_with_a_set_and_stays_whole_wherever_the_power_fails() {
    for changes in 0..8 {
        let disk = faulty::FaultyDisk::new(changes.into());
        let mut batch = numbered(&Spill::new(disk.clone()), 100);
        batch.note(&Entry::Rejected(rejection_of([0, 2], "few"))).unwrap();
        assert_eq!(batch.progress.header.version, 2);

        disk.state().changes_left = Some(changes);
        let noted = batch.note(&Entry::Rejected(rejection_of((4..100).step_by(2), "many"))).is_ok();
        let after = Spill::new(disk.after_power_cut()).peek(&batch.name).unwrap();
        let state = (after.progress.header.version, waiting(&after).len());
        assert!(matches!((state, noted), ((3, 50), _) | ((2 | 3, 98), false)), "{state:?}");
        assert!(noted || changes < 7);
    }
}

#[test]
fn pieces_of_scattered_records_have_their_own_rows_and_tokens() {
    let directory = tempfile::tempdir().unwrap();
    let mut batch = numbered(&open(directory.path()), 9);
    let group = |first| Piece::of_only(&Scope::Whole, (first..9).step_by(3).collect());
    batch.note(&Entry::Pieces(vec![group(0), group(1), group(2)])).unwrap();
    batch.note(&Entry::stored(&group(0), batch.progress.waiting_of(&group(0)))).unwrap();
    batch.note(&Entry::Pieces(batch.progress.divide(&group(1), &[0, 1, 3]))).unwrap();

    let progress = open(directory.path()).peek(&batch.name).unwrap().progress;
    let describe =
        |piece: Piece| (piece.records.clone(), Vec::from_iter(progress.waiting_of(&piece)));
    let pieces = Vec::from_iter(progress.pieces(&Scope::Whole).map(describe));
    assert_eq!(pieces, [(1..4, vec![1]), (2..9, vec![2, 5, 8]), (4..8, vec![4, 7])]);
}

#[test]
fn a_file_with_an_entry_of_a_newer_release_is_kept_whole() {
    let directory = tempfile::tempdir().unwrap();
    let (batch, _) = three_requests(&open(directory.path()));
    let path = directory.path().join(batch.name.to_string());
    let mut bytes = fs::read(&path).unwrap();
    let seed = format::frame::seed(&batch.progress.header);
    format::frame::write(&mut bytes, seed, &serde_json::json!({"new": 1}), Checksummed::default())
        .unwrap();
    fs::write(&path, &bytes).unwrap();

    let spill = open(directory.path());
    assert_eq!(spill.recover(vec![batch.name.clone()], Clone::clone), []);
    let why = spill.inventory().get(&batch.name).unwrap().unreadable.clone().unwrap();
    assert!(why.contains("from a newer chsink"), "{why}");
    assert_eq!((fs::read(&path).unwrap(), spill.list(FileKind::Damaged).unwrap()), (bytes, vec![]));
}

#[test]
fn ending_a_batch_never_grows_it() {
    let directory = tempfile::tempdir().unwrap();
    let mut batch = BatchFile::new(&open(directory.path()), TableId::new("default", "events"));
    let entry = RequestEntry { records: 0..9000, ..RequestEntry::new(Format::JSON, 1, None) };
    batch.append(vec![(entry, Checksummed::new("{}".repeat(9000).as_bytes()))]).unwrap();
    let of_parity = |parity| rejection_of((parity..8900).step_by(2), &format!("cause {parity}"));
    batch.note(&Entry::Rejected([0, 1].map(of_parity).concat())).unwrap();
    batch.note(&Entry::Stored(ALL_RECORDS)).unwrap();
    let bytes = batch.summary().bytes;
    batch.finish().unwrap();

    let dead = open(directory.path()).peek(&batch.name).unwrap();
    assert_eq!((dead.name.kind, dead.summary().bytes), (FileKind::Dead, bytes));
    assert_eq!((letters(&dead).len(), dead.progress.waiting_rows()), (8900, 0));
}

/// The dead letters of [`noted`], and their lock.
fn finished(spill: &Arc<Spill>) -> (BatchFile, DeadLetterLock) {
    let mut batch = noted(spill);
    batch.note(&Entry::Stored(ALL_RECORDS)).unwrap();
    batch.finish().unwrap();
    (batch, DeadLetterLock::try_lock(spill).unwrap().unwrap())
}

#[test]
fn dead_letters_keep_their_token_for_the_table_until_they_are_replayed() {
    let (mut batch, lock) = finished(&Spill::new(faulty::FaultyDisk::new(0)));
    let token = |batch: &BatchFile| Token::of_dead_letters(&batch.progress.header);
    let first = token(&batch);
    lock.purge(&mut batch, |letter| letter.rejection.fate == Fate::Told).unwrap();
    assert_eq!((token(&batch), letters(&batch).len()), (first.clone(), 2));
    lock.revive(&mut batch, &(0..1000).collect(), &|_| Ok(None), ReplayTokens::New).unwrap();
    assert_ne!(token(&batch), first);
}

#[test]
fn an_interrupted_replay_is_not_purged_and_is_taken_over_once_the_disk_works() {
    let disk = faulty::FaultyDisk::new(0);
    let spill = Spill::new(disk.clone());
    let (mut batch, lock) = finished(&spill);
    lock.revive(&mut batch, &(0..1000).collect(), &|_| Ok(None), ReplayTokens::Original).unwrap();
    disk.state().failing = 1.0;
    assert_eq!(lock.take_stock().unwrap(), []);
    disk.state().failing = 0.0;
    assert!(lock.purge(&mut batch, |_| true).is_err());

    let [name] = &lock.try_again()[..] else { panic!("the replay was not taken over") };
    assert_eq!(waiting(&spill.peek(name).unwrap()), ids(&[300, 2, 4]));
}

#[test]
fn dead_letters_that_could_not_be_read_are_read_again() {
    let directory = tempfile::tempdir().unwrap();
    let spill = open(directory.path());
    let (batch, lock) = finished(&spill);
    let path = directory.path().join(batch.name.to_string());
    let away = directory.path().join("away");
    fs::rename(&path, &away).unwrap();
    fs::create_dir(&path).unwrap();
    lock.take_stock().unwrap();
    assert!(spill.inventory().get(&batch.name).unwrap().unreadable.is_some());

    fs::remove_dir(&path).unwrap();
    fs::rename(&away, &path).unwrap();
    lock.try_again();
    assert_eq!(spill.inventory().get(&batch.name).unwrap().letters.count, 3);
}
