//! Batch files that are not as they were written.

use std::fs;

use crate::support::*;

/// A rig with one batch of three requests, for ids 0 to 30, changed by `damage`.
fn damaged(damage: impl FnOnce(&mut Vec<u8>)) -> Rig {
    let rig = rig("id UInt64");
    leave_backlog(&rig, &[rows(0..10), rows(10..20), rows(20..30)]);
    let [path] = rig.spilled("batch").try_into().unwrap();
    let mut bytes = fs::read(&path).unwrap();
    damage(&mut bytes);
    fs::write(path, bytes).unwrap();
    rig
}

fn offset_of(id: u64, bytes: &[u8]) -> usize {
    let row = rows(id..id + 1);
    bytes.windows(row.len()).position(|window| window == row.as_bytes()).unwrap()
}

/// Delivers the spill, and returns how many damaged entries were counted.
fn deliver(rig: &Rig) -> f64 {
    let server = rig.serve();
    server.accept("t", rows(100..101));
    server.flush();
    server.metrics().sum("chsink_damaged_entries_total")
}

#[test]
fn a_torn_tail_is_cut_and_is_not_damage() {
    let rig = damaged(|bytes| bytes.truncate(offset_of(25, bytes)));
    assert_eq!(deliver(&rig), 0.0);
    assert_stored(&rig, "t", (0..20).chain([100]));
    assert_eq!(rig.spilled("damaged").len(), 0);
}

#[test]
fn zeros_after_the_last_entry_cost_nothing() {
    let rig = damaged(|bytes| bytes.extend([0; 4096]));
    deliver(&rig);
    assert_stored(&rig, "t", (0..30).chain([100]));
}

#[test]
fn a_damaged_entry_is_set_aside_and_counted_and_the_rest_is_delivered() {
    // The id 15 becomes 14: still a good row, so only a checksum can tell.
    let rig = damaged(|bytes| {
        let digit = offset_of(15, bytes) + r#"{"id":1"#.len();
        bytes[digit] ^= 1;
    });
    assert_eq!(deliver(&rig), 1.0);
    assert_stored(&rig, "t", (0..10).chain(20..30).chain([100]));
    let [aside] = rig.spilled("damaged").try_into().unwrap();
    offset_of(19, &fs::read(aside).unwrap());
}

#[test]
fn a_damaged_last_entry_is_not_mistaken_for_a_torn_tail() {
    let rig = damaged(|bytes| {
        let brace = offset_of(25, bytes);
        bytes[brace] ^= 1;
    });
    assert_eq!(deliver(&rig), 1.0);
    assert_stored(&rig, "t", (0..20).chain([100]));
}

#[test]
fn damage_to_the_framing_of_an_entry_spares_the_entries_after_it() {
    let rig = damaged(|bytes| {
        let between = offset_of(9, bytes) + rows(9..10).len()..offset_of(10, bytes);
        bytes[between].fill(0xff);
    });
    assert!(deliver(&rig) >= 1.0);
    assert_stored(&rig, "t WHERE id >= 10", (20..30).chain([100]));
}

#[test]
fn damage_at_the_start_of_a_file_costs_no_rows() {
    let rig = damaged(|bytes| bytes[..16].fill(b'?'));
    deliver(&rig);
    assert_stored(&rig, "t", (0..30).chain([100]));
}

#[test]
fn a_file_without_a_readable_header_is_kept_and_its_spill_is_not_called_empty() {
    let rig = damaged(|bytes| {
        let first_row = offset_of(0, bytes);
        bytes[..first_row].fill(b'?');
    });
    assert_eq!(deliver(&rig), 1.0);
    assert_stored(&rig, "t", [100]);
    let [aside] = rig.spilled("damaged").try_into().unwrap();
    offset_of(29, &fs::read(aside).unwrap());
    rig.run(&format!("drain {SPILL} --timeout 5s --termination-log remains.json"));
    let remains = remains(&rig);
    assert!(remains.waiting_batches + remains.dead_letters > 0, "{remains:?}");
}

#[test]
fn an_empty_batch_file_and_other_peoples_files_are_harmless() {
    let rig = damaged(Vec::clear);
    rig.write("spill/lost+found/keep", "mine");
    rig.write("spill/notes.txt", "mine");
    deliver(&rig);
    assert_stored(&rig, "t", [100]);
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert!(rig.path("spill/notes.txt").exists());
}
