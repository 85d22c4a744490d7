//! The files, or standard input, that `send` and `check` read.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use chsink_core::reader::{Chunk, ChunkLimits, InputFormat};
use chsink_core::schema::TableId;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::count;
use super::target::TargetArgs;
use crate::catalog::TableSnapshot;
use crate::config::Config;

#[derive(clap::Args)]
pub struct InputArgs {
    /// Files of records, which may end in .gz or .zst; `-` is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The records' format: json, csv, tsv, tabseparated, yson or arrow [default: by the file's name, else json]
    #[arg(long)]
    format: Option<InputFormat>,
}

/// Inputs that are all known to exist.
pub struct Inputs {
    files: Vec<PathBuf>,
    format: Option<InputFormat>,
    /// The bar shows only on a terminal.
    pub progress: ProgressBar,
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

impl InputArgs {
    /// Checks every file's name, so that a mistake is found before the first file is loaded.
    pub fn open(self) -> anyhow::Result<Inputs> {
        let files = if self.files.is_empty() { vec!["-".into()] } else { self.files };
        // The total is `None` if the length of any input is unknown.
        let mut total = Some(0);
        for path in &files {
            let len =
                readable_len(path).with_context(|| format!("cannot read {}", path.display()))?;
            total = total.zip(len).map(|(total, len)| total + len);
        }
        let (progress, template) = match total {
            Some(total) => {
                (ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}")
            }
            None => (ProgressBar::no_length(), "{spinner} {bytes} {bytes_per_sec}"),
        };
        Ok(Inputs {
            files,
            format: self.format,
            progress: progress.with_style(ProgressStyle::with_template(template)?),
        })
    }
}

/// Checks that an input can be read, and returns its length. A pipe or a device has none.
fn readable_len(path: &Path) -> anyhow::Result<Option<u64>> {
    if is_standard_input(path) {
        return Ok(None);
    }
    let metadata = path.metadata()?;
    ensure!(!metadata.is_dir(), "it is a directory");
    if metadata.is_file() {
        File::open(path)?;
    }
    Ok(metadata.is_file().then_some(metadata.len()))
}

/// Wraps a file's bytes in a reader that decompresses them.
type Decompressor = fn(Box<dyn Read>) -> io::Result<Box<dyn Read>>;

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// The decompressor that a file's extension calls for, or `None` if the file is not compressed.
fn decompressor(path: &Path) -> Option<Decompressor> {
    match extension(path).as_str() {
        "gz" => Some(|input| Ok(Box::new(flate2::read::MultiGzDecoder::new(input)))),
        "zst" => Some(|input| Ok(Box::new(zstd::Decoder::new(input)?))),
        _ => None,
    }
}

/// A table that the inputs go to.
pub struct InputTable {
    pub id: TableId,
    pub snapshot: Arc<TableSnapshot>,
}

/// Decides which table each chunk of the inputs goes to.
pub struct TableRouting {
    pub tables: Vec<InputTable>,
    /// Whether YSON's `table_index` picks the table, because the user named none.
    pub by_index: bool,
}

impl TableRouting {
    /// The index of the chunk's table in `tables`.
    fn index_of(&self, chunk: &Chunk) -> io::Result<usize> {
        let index = chunk.table.filter(|_| self.by_index).unwrap_or(0);
        if index >= self.tables.len() {
            return Err(io::Error::other(format!(
                "record {} has table_index {index}, but the manifest lists {}; \
                 add to its tables, or send every row to one with --table",
                chunk.first_line,
                count(self.tables.len() as u64, "table"),
            )));
        }
        Ok(index)
    }
}

impl Inputs {
    /// The format from `--format`, or else from the extension before any `.gz` or `.zst`.
    fn format_of(&self, path: &Path) -> InputFormat {
        self.format.unwrap_or_else(|| {
            let is_compressed = decompressor(path).is_some();
            let plain_name = if is_compressed { &path.with_extension("") } else { path };
            InputFormat::of_extension(&extension(plain_name))
        })
    }

    /// The one table that the rows go to. If every input is YSON, whose rows can name their table,
    /// this may be all of the manifest's tables.
    pub fn tables(&self, target: &TargetArgs, config: &Config) -> anyhow::Result<Vec<TableId>> {
        if self.files.iter().all(|path| self.format_of(path) == InputFormat::Yson) {
            target.tables(config)
        } else {
            Ok(vec![target.one_table(config)?])
        }
    }

    /// Reads the inputs in turn. Calls `each` with the input's name, the index of the table in
    /// `routing`, and the chunk, until `each` returns false.
    pub fn read(
        &self,
        routing: &TableRouting,
        mut each: impl FnMut(&str, usize, Chunk) -> bool,
    ) -> anyhow::Result<()> {
        let first_table = &routing.tables.first().context("there is no table")?.snapshot;
        let spec = first_table.config.table(&first_table.table);
        let records_at = spec.and_then(|table| table.records_at.as_deref());
        for path in &self.files {
            let name =
                if is_standard_input(path) { "stdin".into() } else { path.display().to_string() };
            let mut read_input = || {
                let input = self.open(path)?;
                let mut chunk_limits = ChunkLimits {
                    may_pause: is_standard_input(path) || !path.is_file(),
                    fields: Some(first_table.plan.fields()),
                    spelling: first_table.plan.spelling,
                    table_is_named: !routing.by_index,
                    ..ChunkLimits::of(&first_table.config.spec)
                };
                // An envelope is never cut, so it may be as large as a request.
                if records_at.is_some() && self.format_of(path) == InputFormat::Json {
                    chunk_limits.record_bytes = chunk_limits.request_bytes;
                }
                for chunk in self.format_of(path).chunks(input, &chunk_limits) {
                    let mut chunk = chunk?;
                    chunk.format.find_records_at(records_at);
                    if !each(&name, routing.index_of(&chunk)?, chunk) {
                        return Ok(false);
                    }
                }
                anyhow::Ok(true)
            };
            let wants_more = read_input().with_context(|| format!("cannot read {name}"))?;
            if !wants_more {
                break;
            }
        }
        Ok(())
    }

    /// Opens an input, which is decompressed and moves the progress bar as it is read.
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        let input: Box<dyn Read> = if is_standard_input(path) {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        let input = Box::new(self.progress.wrap_read(input));
        match decompressor(path) {
            Some(decompress) => decompress(input),
            None => Ok(input),
        }
    }
}
