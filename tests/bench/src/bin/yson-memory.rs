//! The peak resident memory of the library's job reader over 2 GB of binary YSON.

use std::io::{self, Read};
use std::time::Instant;

use chsink::job::Reader;

const INPUT_BYTES: u64 = 2_000_000_000;
const ROWS_PER_GROUP: u64 = 1_000;
const LIMIT_KIB: u64 = 4 << 10;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(serde::Deserialize)]
struct Row<'a> {
    user: u64,
    id: u64,
    score: f64,
    payload: &'a [u8],
}

/// A row's payload. It holds every byte value, and its length varies with the row. One row in
/// 10,007 is large.
fn payload(bytes: &[u8], id: u64) -> &[u8] {
    let len = if id.is_multiple_of(10_007) { 100_000 } else { id * 37 % 700 };
    &bytes[id as usize % 256..][..len as usize]
}

/// A reduce job's input, made a row at a time.
struct Input<'a> {
    payloads: &'a [u8],
    row: Vec<u8>,
    taken: usize,
    rows: u64,
    bytes: u64,
}

impl Input<'_> {
    fn varint(&mut self, tag: u8, mut number: u64) {
        self.row.push(tag);
        while number > 0x7f {
            self.row.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.row.push(number as u8);
    }

    fn make_row(&mut self) {
        let id = self.rows;
        let payload = payload(self.payloads, self.rows);
        self.row.clear();
        if id == 0 {
            self.row.extend(b"<\x01\x12row_index=\x02\x00;>#;");
        } else if id.is_multiple_of(ROWS_PER_GROUP) {
            self.row.extend(b"<\x01\x14key_switch=\x05;>#;");
        }
        self.row.extend(b"{\x01\x08user=");
        self.varint(6, id / ROWS_PER_GROUP);
        self.row.extend(b";\x01\x04id=");
        self.varint(6, id);
        self.row.extend(b";\x01\x0ascore=\x03");
        self.row.extend((id as f64 / 4.0).to_le_bytes());
        self.row.extend(b";\x01\x0epayload=");
        self.varint(1, 2 * payload.len() as u64);
        self.row.extend(payload);
        self.row.extend(b";};");
        self.taken = 0;
        self.rows = id + 1;
        self.bytes += self.row.len() as u64;
    }
}

impl Read for Input<'_> {
    /// Fills all of `buffer`, so that each of the reader's pages is resident.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() && (self.taken < self.row.len() || self.bytes < INPUT_BYTES) {
            if self.taken == self.row.len() {
                self.make_row();
            }
            let len = (&self.row[self.taken..]).read(&mut buffer[filled..])?;
            self.taken += len;
            filled += len;
        }
        Ok(filled)
    }
}

fn status_kib(field: &str) -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let value = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(value.ok_or("this benchmark needs Linux")?.parse()?)
}

fn main() -> Result<()> {
    let payloads = Vec::from_iter((0..=u8::MAX).cycle().take(101_000));
    let mut input = Input { payloads: &payloads, row: Vec::new(), taken: 0, rows: 0, bytes: 0 };
    let idle = status_kib("VmRSS:")?;
    let start = Instant::now();

    let mut reader = Reader::new(&mut input);
    let mut rows = 0;
    let mut groups = reader.groups_by(["user"]);
    while let Some(mut group) = groups.next_group()? {
        let key: u64 = group.key().get("user")?;
        while let Some(row) = group.next_row()? {
            let read: Row = row.parse()?;
            let user = rows / ROWS_PER_GROUP;
            let right = (key, read.user, row.group_index()) == (user, user, user)
                && (read.id, row.row_index(), read.score) == (rows, Some(rows), rows as f64 / 4.0)
                && read.payload == payload(&payloads, rows);
            if !right {
                return Err(format!("row {rows} is not the one that was written").into());
            }
            rows += 1;
        }
    }
    // The kernel records the peak lazily, so it is asked while the buffer is still resident.
    let used = status_kib("VmHWM:")?.saturating_sub(idle);
    let time = start.elapsed();
    drop(reader);
    if rows != input.rows || input.bytes < INPUT_BYTES {
        return Err(format!("{rows} of {} rows were read", input.rows).into());
    }

    println!(
        "| Input | Rows | Idle | Peak beyond idle | Time, with making and checking the rows |"
    );
    println!("|---:|---:|---:|---:|---:|");
    println!("| {} MB | {rows} | {idle} KiB | {used} KiB | {time:.1?} |", input.bytes / 1_000_000);
    if used >= LIMIT_KIB {
        return Err(format!("{used} KiB is not under {LIMIT_KIB} KiB").into());
    }
    Ok(())
}
