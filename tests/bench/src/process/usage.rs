//! What Linux says that a process has used.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chsink_harness::Server;

pub struct Usage(PathBuf);

impl Usage {
    pub fn of(server: &Server) -> Self {
        Self::of_process(server.pid())
    }

    pub fn of_process(id: impl std::fmt::Display) -> Self {
        Self(format!("/proc/{id}").into())
    }

    pub fn of_clickhouse() -> Result<Self> {
        let pid = std::env::var("CHSINK_TEST_CLICKHOUSE_PID").context(
            "this needs a server of its own: use tools/with-clickhouse, \
             or give its process id in CHSINK_TEST_CLICKHOUSE_PID",
        )?;
        Ok(Self::of_process(pid))
    }

    /// User and system time of all of the process's threads, in nanoseconds.
    pub fn cpu(&self) -> Result<f64> {
        let stat = fs::read_to_string(self.0.join("stat"))?;
        let fields = stat.rsplit_once(") ").context("stat has no name")?.1.split(' ');
        let ticks = fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(ticks * 1e9 / rustix::param::clock_ticks_per_second() as f64)
    }

    pub fn resident_mib(&self) -> Result<f64> {
        Ok(field(&self.0.join("status"), "VmRSS")? / 1024.0)
    }

    pub fn peak_mib(&self) -> Result<f64> {
        Ok(field(&self.0.join("status"), "VmHWM")? / 1024.0)
    }

    /// The bytes that the process has sent to the disk.
    pub fn written(&self) -> Result<f64> {
        field(&self.0.join("io"), "write_bytes")
    }

    /// How often the process's present threads have gone to sleep.
    pub fn sleeps(&self) -> Result<f64> {
        let threads = fs::read_dir(self.0.join("task"))?;
        threads.map(|thread| field(&thread?.path().join("status"), "voluntary_ctxt_switches")).sum()
    }
}

fn field(file: &Path, name: &str) -> Result<f64> {
    let text = fs::read_to_string(file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1));
    Ok(value.with_context(|| format!("{} has no {name}", file.display()))?.parse()?)
}
