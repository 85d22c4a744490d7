//! The files, folders or standard input that a command reads.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use chsink_core::reader::{Chunk, InputFormat};
use chsink_core::schema::TableId;
use indicatif::{ProgressBar, ProgressStyle};
use walkdir::{DirEntry, WalkDir};

use super::input::{Cutting, Input, STANDARD_INPUT};
use super::output::note;
use super::target::TargetArgs;
use crate::config::Config;

#[derive(clap::Args)]
pub struct InputArgs {
    /// Files of records, which may end in .gz or .zst, and folders of them; `-` is standard input
    #[arg(value_name = "FILE")]
    pub paths: Vec<PathBuf>,
    /// The records' format: json, csv, tsv, tabseparated, yson, arrow or parquet
    /// [default: by the file's name, else json]
    #[arg(long)]
    format: Option<InputFormat>,
}

/// Inputs that are all known to exist.
pub struct Inputs {
    pub all: Vec<Input>,
    /// The bar shows only on a terminal.
    pub progress: ProgressBar,
}

impl InputArgs {
    /// Checks every file's name, so that a mistake is found before the first file is loaded. `spill_dir`
    /// is left out if it lies in one of the folders.
    pub fn open(self, spill_dir: Option<&Path>) -> anyhow::Result<Inputs> {
        let paths = if self.paths.is_empty() { vec![STANDARD_INPUT.into()] } else { self.paths };
        let mut all = Vec::new();
        for path in paths {
            let is_folder = path != Path::new(STANDARD_INPUT) && path.is_dir();
            for file in if is_folder { files_in(&path, spill_dir)? } else { vec![path] } {
                let input = Input::new(&file, self.format);
                all.push(input.with_context(|| format!("cannot read {}", file.display()))?);
            }
        }
        let (progress, template) = match all.iter().map(|input| input.len).sum() {
            Some(total) => (
                ProgressBar::new(total),
                "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta} left",
            ),
            None => (ProgressBar::no_length(), "{spinner} {bytes} {bytes_per_sec}"),
        };
        Ok(Inputs { all, progress: progress.with_style(ProgressStyle::with_template(template)?) })
    }
}

/// The files at any depth of a folder, in the order of their names.
fn files_in(folder: &Path, spill_dir: Option<&Path>) -> anyhow::Result<Vec<PathBuf>> {
    let spill_dir = spill_dir.and_then(|path| path.canonicalize().ok());
    let is_spill = |entry: &DirEntry| {
        entry.file_type().is_dir()
            && spill_dir.is_some()
            && entry.path().canonicalize().ok() == spill_dir
    };
    let is_wanted = |entry: &DirEntry| {
        (entry.depth() == 0 || !is_passed_over(&entry.file_name().to_string_lossy()))
            && !is_spill(entry)
    };
    let mut files = Vec::new();
    let mut partition = None;
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_wanted)
    {
        let entry = match entry {
            // An editor's lock is a hidden link to nothing.
            Err(error)
                if error
                    .path()
                    .and_then(Path::file_name)
                    .is_some_and(|name| is_passed_over(&name.to_string_lossy())) =>
            {
                continue;
            }
            entry => entry?,
        };
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        } else if entry.depth() > 0 && entry.file_name().to_string_lossy().contains('=') {
            partition.get_or_insert(entry.into_path());
        }
    }
    if let Some(path) = partition {
        note(format_args!(
            "warning: the value in a folder's name, as in {}, is no field of its rows",
            path.display()
        ));
    }
    // A link such as `latest` may lead to files that the folder has anyway.
    let mut real_paths = HashSet::new();
    files.retain(|file| real_paths.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    ensure!(!files.is_empty(), "the folder {} has no file to read", folder.display());
    Ok(files)
}

/// Whether a name is that of a hidden file, or of a marker that a tool leaves beside its data.
fn is_passed_over(name: &str) -> bool {
    let is_marker = name.starts_with('_') && !name.contains('=');
    is_marker
        || name.starts_with('.')
        || name.ends_with("_$folder$")
        || ["Thumbs.db", "desktop.ini"].contains(&name)
}

impl Inputs {
    /// The one table that the rows go to. If every input is YSON, whose rows can name their table,
    /// this may be all of the manifest's tables.
    pub fn tables(&self, target: &TargetArgs, config: &Config) -> anyhow::Result<Vec<TableId>> {
        if self.all.iter().all(|input| input.format == InputFormat::Yson) {
            target.tables(config)
        } else {
            Ok(vec![target.one_table(config)?])
        }
    }

    /// Hands `each` the chunks of the inputs in turn, with their input's name.
    pub fn read(
        &self,
        cutting: &Cutting,
        mut each: impl FnMut(&str, Chunk) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let read = self.all.iter().try_for_each(|input| {
            let read = input.read(cutting, &self.progress, |chunk| each(&input.name, chunk));
            read.with_context(|| format!("cannot read {}", input.name))
        });
        self.progress.finish_and_clear();
        read
    }
}
