//! The process that decodes. Its input is the file. Its output is the count of rows, then an Arrow stream.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::process::ExitCode;

use anyhow::{Context, bail};
use arrow_ipc::writer::StreamWriter;
use chsink_core::cause::excerpt;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use rustix::process::{Resource, Rlimit, setrlimit};

use super::int96;

/// The size to aim for in a record batch.
const BATCH_BYTES: i64 = 1 << 20;
const MAX_BATCH_ROWS: i64 = 8192;
/// The processor time that a request's file may take.
const MAX_SECONDS: u64 = 60;
const DAMAGED: &str = "the Parquet file is damaged";

#[derive(clap::Args)]
pub struct Args {
    max_bytes: Option<u64>,
}

pub fn run(args: Args) -> ExitCode {
    let say = |message: String| drop(writeln!(io::stderr(), "{message}"));
    std::panic::set_hook(Box::new(move |panic| {
        let cause = panic.payload_as_str().unwrap_or_default();
        say(format!("{DAMAGED}: {}", excerpt(cause.as_bytes())));
        std::process::exit(1);
    }));
    match limit_resources(args).and_then(|()| decode()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say(format!("{error:#}").chars().filter(|it| !it.is_control()).take(400).collect());
            ExitCode::FAILURE
        }
    }
}

fn limit_resources(Args { max_bytes }: Args) -> anyhow::Result<()> {
    let limit = |resource, value| {
        setrlimit(resource, Rlimit { current: Some(value), maximum: Some(value) })
    };
    limit(Resource::Core, 0)?;
    if let Some(max_bytes) = max_bytes {
        limit(Resource::Data, max_bytes)?;
        limit(Resource::Cpu, MAX_SECONDS)?;
    }
    Ok(())
}

fn decode() -> anyhow::Result<()> {
    let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut out =
        BufWriter::with_capacity(1 << 16, File::from(io::stdout().as_fd().try_clone_to_owned()?));
    // With room for a whole batch, the two processes seldom wait for each other. A system may refuse that.
    let _ = rustix::pipe::fcntl_setpipe_size(io::stdout(), BATCH_BYTES as usize);
    if file.metadata()?.len() == 0 {
        out.write_all(&0_u64.to_le_bytes())?;
        return Ok(out.flush()?);
    }
    check_ends(&file)?;
    let metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).context(DAMAGED)?;
    let stated_rows =
        metadata.metadata().row_groups().iter().map(RowGroupMetaData::num_rows).sum::<i64>();
    out.write_all(&stated_rows.to_le_bytes())?;

    // Where only some columns are encrypted, they look like damage.
    let unreadable = || format!("{DAMAGED}, or has encrypted columns");
    let metadata = int96::with_fitting_units(&file, metadata).with_context(unreadable)?;
    let mut writer = StreamWriter::try_new(out, metadata.schema())?;
    let batch_rows = batch_rows(metadata.metadata());
    let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
        .with_batch_size(batch_rows);
    let mut rows = 0;
    for batch in batches.build().with_context(unreadable)? {
        let batch = batch.with_context(unreadable)?;
        rows += batch.num_rows() as i64;
        writer.write(&batch)?;
    }
    if rows != stated_rows {
        bail!("{DAMAGED}: it has {rows} rows, and its footer says {stated_rows}");
    }
    Ok(writer.finish()?)
}

/// Names the faults that the first and last bytes show.
fn check_ends(file: &File) -> anyhow::Result<()> {
    let (mut first, mut last) = ([0; 4], [0; 4]);
    file.read_at(&mut first, 0)?;
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(4))?;
    match (&first, &last) {
        (b"PAR1", b"PAR1") => Ok(()),
        (b"PARE", _) => bail!("the Parquet file is encrypted; decrypt it first"),
        (b"PAR1", _) => bail!("the Parquet file is cut short, or is still being written"),
        _ => bail!("the input is not a Parquet file; check its format"),
    }
}

/// How many rows make about [`BATCH_BYTES`], in the row group whose rows are largest.
fn batch_rows(metadata: &ParquetMetaData) -> usize {
    let decoded_bytes = |column: &ColumnChunkMetaData| {
        column.unencoded_byte_array_data_bytes().unwrap_or(0).max(column.uncompressed_size())
    };
    let row_bytes = |group: &RowGroupMetaData| {
        group.columns().iter().map(decoded_bytes).fold(0, i64::saturating_add)
            / group.num_rows().max(1)
    };
    let largest = metadata.row_groups().iter().map(row_bytes).fold(1, i64::max);
    // Older writers do not say how large a dictionary's texts are once they are repeated.
    let is_unsized = |column: &ColumnChunkMetaData| {
        column.column_type() == Type::BYTE_ARRAY
            && column.unencoded_byte_array_data_bytes().is_none()
    };
    let has_unsized =
        metadata.row_groups().iter().flat_map(RowGroupMetaData::columns).any(is_unsized);
    (BATCH_BYTES / largest).clamp(1, if has_unsized { MAX_BATCH_ROWS / 16 } else { MAX_BATCH_ROWS })
        as usize
}
