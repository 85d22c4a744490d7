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
    /// The records' format: json, csv, tsv, yson or arrow [default: by the file's name, else json]
    #[arg(long)]
    format: Option<InputFormat>,
}

/// Inputs that are all known to exist.
pub struct Inputs {
    files: Vec<PathBuf>,
    format: Option<InputFormat>,
    /// It shows only on a terminal.
    pub progress: ProgressBar,
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

impl InputArgs {
    /// Finds a mistake in any file's name before the first file is loaded.
    pub fn open(self) -> anyhow::Result<Inputs> {
        let files = if self.files.is_empty() { vec!["-".into()] } else { self.files };
        let mut total = Some(0);
        for path in &files {
            let len = measure(path).with_context(|| format!("cannot read {}", path.display()))?;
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

fn measure(path: &Path) -> anyhow::Result<Option<u64>> {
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

type Decoder = fn(Box<dyn Read>) -> io::Result<Box<dyn Read>>;

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// How a file's name says that it is compressed, and the name without that.
fn unpacked(path: &Path) -> (Decoder, PathBuf) {
    let decoder: Decoder = match extension(path).as_str() {
        "gz" => |input| Ok(Box::new(flate2::read::MultiGzDecoder::new(input))),
        "zst" => |input| Ok(Box::new(zstd::Decoder::new(input)?)),
        _ => return (Ok, path.into()),
    };
    (decoder, path.with_extension(""))
}

/// The tables that the inputs go to.
pub struct Destinations {
    pub tables: Vec<(TableId, Arc<TableSnapshot>)>,
    /// The caller named none, so YSON's `table_index` picks.
    pub by_index: bool,
}

impl Destinations {
    fn of(&self, chunk: &Chunk) -> io::Result<usize> {
        match chunk.table.filter(|_| self.by_index).unwrap_or(0) {
            index if index < self.tables.len() => Ok(index),
            index => Err(io::Error::other(format!(
                "record {} has table_index {index}, but the manifest lists {}; \
                 add to its tables, or send every row to one with --table",
                chunk.first_line,
                count(self.tables.len() as u64, "table"),
            ))),
        }
    }
}

impl Inputs {
    fn kind(&self, path: &Path) -> InputFormat {
        self.format.unwrap_or_else(|| InputFormat::of_extension(&extension(&unpacked(path).1)))
    }

    /// The one table that the rows go to, or all of the manifest's if each row says which.
    pub fn tables(&self, target: &TargetArgs, config: &Config) -> anyhow::Result<Vec<TableId>> {
        match self.files.iter().all(|path| self.kind(path) == InputFormat::Yson) {
            true => target.tables(config),
            false => Ok(vec![target.one_table(config)?]),
        }
    }

    /// Hands `each` the chunks of every input in turn, with its name and the place of its table
    /// among `to`, until `each` returns false.
    pub fn read(
        &self,
        to: &Destinations,
        mut each: impl FnMut(&str, usize, Chunk) -> bool,
    ) -> anyhow::Result<()> {
        let (_, first) = to.tables.first().context("there is no table")?;
        for path in &self.files {
            let name =
                if is_standard_input(path) { "stdin".into() } else { path.display().to_string() };
            let mut read = || {
                let (input, live): (Box<dyn Read>, _) = match is_standard_input(path) {
                    true => (Box::new(io::stdin()), true),
                    false => (Box::new(File::open(path)?), !path.is_file()),
                };
                let input = unpacked(path).0(Box::new(self.progress.wrap_read(input)))?;
                let fields = Some(first.plan.fields());
                let chunk_limits = ChunkLimits {
                    live,
                    fields,
                    table_is_named: !to.by_index,
                    ..ChunkLimits::of(&first.config.spec)
                };
                for chunk in self.kind(path).chunks(input, &chunk_limits) {
                    let chunk = chunk?;
                    if !each(&name, to.of(&chunk)?, chunk) {
                        return Ok(false);
                    }
                }
                anyhow::Ok(true)
            };
            if !read().with_context(|| format!("cannot read {name}"))? {
                break;
            }
        }
        Ok(())
    }
}
