//! The files, or standard input, that `send` and `check` read.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::reader::{Chunk, Cutting, Kind};

#[derive(clap::Args)]
pub struct InputArgs {
    /// Files of records; `-` is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The records' format: json [default: by the file's name, else json]
    #[arg(long)]
    format: Option<Kind>,
}

/// Inputs that are all known to exist.
pub struct Inputs {
    files: Vec<PathBuf>,
    format: Option<Kind>,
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

impl Inputs {
    /// Hands `each` the chunks of every input in turn, with its name, until `each` returns false.
    pub fn read(
        &self,
        cutting: &Cutting,
        mut each: impl FnMut(&str, Chunk) -> bool,
    ) -> anyhow::Result<()> {
        for path in &self.files {
            let name =
                if is_standard_input(path) { "stdin".into() } else { path.display().to_string() };
            let mut read = || {
                let (input, live): (Box<dyn Read>, _) = match is_standard_input(path) {
                    true => (Box::new(io::stdin()), true),
                    false => (Box::new(File::open(path)?), !path.is_file()),
                };
                let extension = path.extension().unwrap_or_default().to_string_lossy();
                let kind = self.format.unwrap_or_else(|| Kind::of_extension(&extension));
                let cutting = Cutting { live, fields: cutting.fields.clone(), ..*cutting };
                for chunk in kind.chunks(self.progress.wrap_read(input), &cutting) {
                    if !each(&name, chunk?) {
                        return Ok(false);
                    }
                }
                io::Result::Ok(true)
            };
            if !read().with_context(|| format!("cannot read {name}"))? {
                break;
            }
        }
        Ok(())
    }
}
