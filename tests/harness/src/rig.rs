//! Everything that one run of the `chsink` binary needs.

use std::cell::RefCell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Database, PATIENCE, Proxy, Server};

/// A database behind a proxy, and a working directory that holds the manifest `sink.json` and the
/// directories `spill` and `secrets`. The manifest starts with one table, `t`, and short delays.
pub struct Rig {
    /// The sink's database.
    pub database: Database,
    /// What the manifest names as ClickHouse.
    pub proxy: Proxy,
    binary: PathBuf,
    directory: TempDir,
    manifest: RefCell<Value>,
}

/// A command that has finished.
#[derive(Debug)]
pub struct Outcome {
    /// The exit code, or `None` if a signal ended the command.
    pub code: Option<i32>,
    /// The standard output.
    pub stdout: String,
    /// The standard error.
    pub stderr: String,
}

impl Rig {
    /// Prepares to run `binary`. It creates no table.
    pub fn new(binary: impl AsRef<Path>) -> Self {
        let database = Database::create();
        let proxy = Proxy::start();
        let manifest = RefCell::new(json!({
            "apiVersion": "chsink.dev/v1",
            "kind": "ClickHouseSink",
            "metadata": {"name": "test", "generation": 0},
            "spec": {
                "clickhouse": {"urls": [proxy.url()], "database": database.name()},
                "tables": [{"name": "t"}],
                "batch": {"maxWait": "10ms"},
                "retry": {"baseDelay": "10ms", "maxDelay": "100ms"},
            },
        }));
        let binary = binary.as_ref().canonicalize().unwrap();
        let directory = TempDir::new().unwrap();
        let rig = Self { database, proxy, binary, directory, manifest };
        fs::create_dir(rig.path("spill")).unwrap();
        fs::create_dir(rig.path("secrets")).unwrap();
        rig.configure(json!({}));
        rig
    }

    /// Applies a JSON merge patch to the spec, and returns the manifest's new generation.
    pub fn configure(&self, spec: Value) -> i64 {
        let mut manifest = self.manifest.borrow_mut();
        let generation = manifest["metadata"]["generation"].as_i64().unwrap() + 1;
        let patch = json!({"metadata": {"generation": generation}, "spec": spec});
        json_patch::merge(&mut manifest, &patch);
        self.write("sink.json", manifest.to_string());
        generation
    }

    /// The full path of a file in the working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Replaces a file in the working directory in one step, as the kubelet does.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let draft = self.path("draft");
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// The spill's files that have this extension, sorted.
    pub fn spilled(&self, extension: &str) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path("spill")).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> =
            files.filter(|path| path.extension().is_some_and(|e| e == extension)).collect();
        files.sort();
        files
    }

    /// The binary in the working directory, with `arguments` split at spaces and nothing inherited.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments.split_whitespace()).current_dir(&self.directory).env_clear();
        command.stdin(std::process::Stdio::null());
        command
    }

    /// Runs a command to its end.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// Starts `chsink serve` on the manifest, the spill and the secrets.
    #[track_caller]
    pub fn serve(&self) -> Server {
        Server::start(self.command(
            "serve --config sink.json --spill-dir spill --secrets-dir secrets \
             --termination-log remains.json",
        ))
    }
}

impl Outcome {
    /// Runs a command to its end, and kills one that hangs.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let directory = TempDir::new().unwrap();
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| directory.path().join(name));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let mut child = command.spawn().unwrap();
        let start = Instant::now();
        while child.try_wait().unwrap().is_none() && start.elapsed() < 3 * PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
        child.kill().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|path| fs::read_to_string(path).unwrap());
        Self { code: child.wait().unwrap().code(), stdout, stderr }
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Both outputs.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}
