//! The released API of the `chsink` crate. This file stops compiling if an item is removed or
//! changed.
//!
//! A function pointer's type pins a plain signature. A generic signature is pinned by a function
//! that has the released bounds and calls it.
#![expect(dead_code, reason = "most of this only has to compile")]
#![expect(clippy::type_complexity, reason = "a signature is spelled out in full")]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{self, Read, StdinLock};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use arrow_array::RecordBatch;
use chsink::job::{self, Event, Group, Groups, Reader, Row};
use chsink::{
    BlockingWriter, Builder, ChangelogFormat, Check, Compression, Encoder, Error, InsertFormat,
    OnBadRow, Operation, Rejection, Report, Schema, TimeUnit, WireFormat, Writer, ZSet,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Compiles only if each type has the traits.
macro_rules! implements {
    ($($type:ty),+ => $($traits:tt)+) => {{
        fn check<T: $($traits)+>() {}
        $(check::<$type>();)+
    }};
}

/// The traits that the compiler gives to a type of plain data.
trait PlainData: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> PlainData for T {}

/// Compiles only if the future has this output and can move between threads.
fn sendable<Output>(_: impl Future<Output = Output> + Send) {}

fn command() {
    let _: fn() -> ExitCode = chsink::main;
}

fn builder(builder: &Builder) {
    implements!(Builder => Clone + Debug + PlainData);

    fn generic<
        Text: Into<String>,
        Other: Into<String>,
        Folder: Into<PathBuf>,
        File: AsRef<Path>,
    >() {
        let _: fn(Text, Other) -> Builder = Builder::new;
        let _: fn(File, &str) -> Result<Builder, Error> = Builder::from_manifest;
        let _: fn(Builder, Text) -> Builder = Builder::database;
        let _: fn(Builder, Text, Other) -> Builder = Builder::credentials;
        let _: fn(Builder, Folder) -> Builder = Builder::secrets_dir;
        let _: fn(Builder, Folder) -> Builder = Builder::spill_dir;
    }
    let _: fn(Builder, u64) -> Builder = Builder::spill_bytes;
    let _: fn(Builder, u64) -> Builder = Builder::batch_rows;
    let _: fn(Builder, u64) -> Builder = Builder::batch_bytes;
    let _: fn(Builder, Duration) -> Builder = Builder::batch_wait;
    let _: fn(Builder, u32) -> Builder = Builder::workers;
    let _: fn(Builder, u32, Duration, Duration) -> Builder = Builder::retry;
    let _: fn(Builder, Compression) -> Builder = Builder::compression;
    let _: fn(Builder, InsertFormat) -> Builder = Builder::insert_format;
    let _: fn(Builder, OnBadRow) -> Builder = Builder::on_bad_row;
    let _: fn(Builder, ChangelogFormat) -> Builder = Builder::changelog;
    let _: fn(&Builder) -> Result<BlockingWriter, Error> = Builder::open_blocking;
    let _: fn(&Builder) -> Result<Schema, Error> = Builder::fetch_schema_blocking;
    sendable::<Result<Writer, Error>>(Builder::open(builder));
    sendable::<Result<Schema, Error>>(Builder::fetch_schema(builder));
}

fn writer(mut writer: Writer, batch: &RecordBatch) {
    implements!(Writer => Debug + Send + Sync + Unpin);

    async fn write<T: Serialize + ?Sized>(writer: &mut Writer, row: &T) -> Result<(), Error> {
        Writer::write::<T>(writer, row).await
    }
    fn write_from_any_thread<T: Serialize + Sync + ?Sized>(writer: &mut Writer, row: &T) {
        sendable(Writer::write(writer, row));
    }
    sendable::<Result<(), Error>>(Writer::write_batch(&mut writer, batch));
    sendable::<Result<(), Error>>(Writer::sync(&mut writer));
    sendable::<Result<Report, Error>>(Writer::flush(&mut writer));
    sendable::<Result<Report, Error>>(Writer::close(writer));
    let _: fn(&mut Writer) -> Report = Writer::report;
}

fn blocking_writer<T: Serialize + ?Sized>() {
    implements!(BlockingWriter => Debug + Send + Sync + Unpin);

    let _: fn(&mut BlockingWriter, &T) -> Result<(), Error> = BlockingWriter::write::<T>;
    let _: fn(&mut BlockingWriter, &RecordBatch) -> Result<(), Error> = BlockingWriter::write_batch;
    let _: fn(&mut BlockingWriter) -> Result<(), Error> = BlockingWriter::sync;
    let _: fn(&mut BlockingWriter) -> Result<Report, Error> = BlockingWriter::flush;
    let _: fn(BlockingWriter) -> Result<Report, Error> = BlockingWriter::close;
    let _: fn(&mut BlockingWriter) -> Report = BlockingWriter::report;
}

fn report(report: Report, rejection: Rejection) {
    implements!(Report, Rejection => Clone + Debug + Eq + PlainData);

    let _: u64 = report.stored;
    let _: u64 = report.rejected;
    let _: u64 = report.waiting;
    let _: Vec<Rejection> = report.rejections;
    let _: Vec<String> = report.unknown_fields;

    let _: u64 = rejection.row;
    let _: Option<String> = rejection.column;
    let _: String = rejection.reason;
}

fn error(error: Error) {
    implements!(Error => Clone + Debug + Display + Eq + std::error::Error + PlainData);

    let _: [fn(String) -> Error; 3] = [Error::Config, Error::Table, Error::Mismatch];
    match error {
        Error::BadRecord { column, reason, .. } => {
            drop::<(Option<String>, String)>((column, reason))
        }
        Error::Undelivered { waiting, reason, .. } => drop::<(u64, String)>((waiting, reason)),
        Error::Stopped { row, reason, .. } => drop::<(u64, String)>((row, reason)),
        _ => {}
    }
}

fn choices() {
    implements!(
        ChangelogFormat, Check, Compression, InsertFormat, OnBadRow, TimeUnit, WireFormat
            => Copy + Debug + Eq + PlainData
    );

    let _ = [ChangelogFormat::ZSet, ChangelogFormat::Debezium];
    let _ = [Check::Names, Check::Full];
    let _ = [Compression::Lz4, Compression::Zstd, Compression::Gzip, Compression::None];
    let _ = [InsertFormat::Native, InsertFormat::RowBinary, InsertFormat::ArrowStream];
    let _ = [OnBadRow::DeadLetter, OnBadRow::Skip, OnBadRow::Fail];
    let _ = [TimeUnit::Days, TimeUnit::Seconds, TimeUnit::Milliseconds];
    let _ = [TimeUnit::Microseconds, TimeUnit::Nanoseconds];
    let _ = [WireFormat::RowBinary, WireFormat::Native];
}

fn schema() {
    implements!(Schema => Clone + Debug + PlainData);

    fn new<N: Into<String>, T: Into<String>, Columns: IntoIterator<Item = (N, T)>>() {
        let _: fn(&str, Columns) -> Schema = Schema::new::<N, T>;
    }
    fn generic<Names: IntoIterator<Item: AsRef<str>>, Zone: Into<String>>() {
        let _: fn(Schema, Names) -> Result<Schema, Error> = Schema::select;
        let _: fn(Schema, Zone) -> Schema = Schema::time_zone;
    }
    fn columns(schema: &Schema) -> impl ExactSizeIterator<Item = (&str, &str)> + Send + Sync {
        Schema::columns(schema)
    }
    let _: fn(Schema, &str, TimeUnit) -> Result<Schema, Error> = Schema::unit;
}

fn encoder<T: Serialize + ?Sized>() {
    implements!(Encoder => Debug + PlainData);

    let _: fn(&Schema, WireFormat, Check) -> Result<Encoder, Error> = Encoder::new;
    let _: fn(&mut Encoder, &T) -> Result<(), Error> = Encoder::encode::<T>;
    let _: fn(&Encoder) -> usize = Encoder::buffered_rows;
    let _: fn(&Encoder) -> usize = Encoder::buffered_bytes;
    let _: fn(&mut Encoder) -> Option<Vec<u8>> = Encoder::finish;
    let _: fn(&Encoder) -> &str = Encoder::statement;
}

fn zset<T>(operation: Operation, weight: i64, emit_timestamp: i64, event: T) {
    implements!(Operation => Copy + Debug + Eq + Hash + Serialize + DeserializeOwned + PlainData);
    implements!(ZSet<String> => Clone + Debug + Eq + Hash + Serialize + DeserializeOwned + PlainData);
    implements!(ZSet<f64> => PartialEq);

    // Programs may match `Operation` without a wildcard and build a `ZSet` from its fields, so
    // neither may grow.
    match operation {
        Operation::Insert | Operation::Delete => {}
        Operation::UpdateBefore | Operation::UpdateAfter => {}
    }
    let _: ZSet<T> = ZSet { operation, weight, emit_timestamp, event };

    let _: fn(T, i64) -> ZSet<T> = ZSet::insert;
    let _: fn(T, i64) -> ZSet<T> = ZSet::delete;
    let _: fn(T, T, i64) -> [ZSet<T>; 2] = ZSet::update;
    let _: fn(&ZSet<T>) -> bool = ZSet::is_insert_like;
    let _: fn(&ZSet<T>) -> bool = ZSet::is_delete_like;
}

#[test]
fn a_zset_keeps_its_serialized_names() {
    let [before, after] = ZSet::update((), (), 7);
    for (change, operation, weight) in [
        (ZSet::insert((), 7), "insert", 1),
        (ZSet::delete((), 7), "delete", -1),
        (before, "update_before", -1),
        (after, "update_after", 1),
    ] {
        let released =
            json!({"operation": operation, "weight": weight, "emit_timestamp": 7, "event": null});
        assert_eq!(json!(change), released);
        assert_eq!(serde_json::from_value::<ZSet<()>>(released).unwrap(), change);
    }
}

fn job_reader<R: Read, Columns: IntoIterator<Item: AsRef<str>>>() {
    implements!(Reader<&[u8]> => PlainData);

    let _: fn() -> Reader<StdinLock<'static>> = Reader::stdin;
    let _: fn(R) -> Reader<R> = Reader::new;
    let _: fn(Reader<R>, usize) -> Reader<R> = Reader::buffer_bytes;
    let _: fn(Reader<R>, usize) -> Reader<R> = Reader::max_record_bytes;
    let _: fn(&mut Reader<R>) -> Result<Option<Event<'_>>, job::Error> = Reader::next_event;
    let _: fn(&mut Reader<R>) -> Result<Option<Row<'_>>, job::Error> = Reader::next_row;
    let _: fn(&mut Reader<R>) -> Groups<'_, R> = Reader::groups;
    let _: fn(&mut Reader<R>, Columns) -> Groups<'_, R> = Reader::groups_by;
}

fn job_groups<'a, R: Read + 'a>() {
    implements!(Groups<&[u8]>, Group<&[u8]> => Send + Sync + Unpin + RefUnwindSafe);

    let _: for<'b> fn(&'b mut Groups<'a, R>) -> Result<Option<Group<'b, R>>, job::Error> =
        Groups::next_group;
    let _: fn(&Group<'a, R>) -> Row<'a> = Group::key;
    let _: for<'b> fn(&'b mut Group<'a, R>) -> Result<Option<Row<'b>>, job::Error> =
        Group::next_row;
}

fn job_row<'a, T: Deserialize<'a>>(event: Event<'a>) {
    implements!(Event, Row => Copy + Debug + PlainData);

    // Programs may match `Event` without a wildcard, so it may not grow.
    let _: Option<Row<'a>> = match event {
        Event::Row(row) => Some(row),
        Event::KeySwitch => None,
    };
    let _: fn(Row<'a>) -> Event<'a> = Event::Row;

    let _: fn(&Row<'a>) -> &'a [u8] = Row::raw;
    let _: fn(&Row<'a>) -> Result<T, job::Error> = Row::parse::<T>;
    let _: fn(&Row<'a>, &str) -> Result<T, job::Error> = Row::get::<T>;
    let _: fn(&Row<'a>) -> u64 = Row::table_index;
    let _: fn(&Row<'a>) -> Option<u64> = Row::row_index;
    let _: fn(&Row<'a>) -> Option<u64> = Row::range_index;
    let _: fn(&Row<'a>) -> Option<u64> = Row::tablet_index;
    let _: fn(&Row<'a>) -> u64 = Row::group_index;
}

fn job_error(offset: u64, limit: usize, reason: String) {
    implements!(job::Error => std::error::Error + From<io::Error> + Send + Sync + Unpin);

    let _: fn(io::Error) -> job::Error = job::Error::Io;
    let _: fn(String) -> job::Error = job::Error::Mismatch;
    let _ = job::Error::RecordTooLarge { offset, limit };
    let _ = job::Error::Malformed { offset, reason };
}
