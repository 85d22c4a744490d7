//! ClickHouse servers of a test's own, and a ZooKeeper for them.

use std::io::{self, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use crate::process::{Port, Process};
use crate::{Database, python, repository, wait_until};

/// One server. It is killed when dropped.
pub struct Node {
    /// It is dropped first, since dropping a database waits for a Keeper that a test may have stopped.
    process: Process,
    /// The test's database, which has the same name on every node.
    pub database: Database,
    _tcp: Option<Port>,
}

impl Node {
    /// Starts a server with these options of `clickhouse-server.py`.
    pub fn with_options(database: &str, options: &[&str]) -> Self {
        Self::once_listening(database, spawn(options), None)
    }

    /// Starts a server for each weight. They are the shards of the cluster `test`.
    pub fn cluster<const N: usize>(database: &str, weights: [u32; N]) -> [Self; N] {
        let shards = weights.map(|weight| (Port::reserve(), weight));
        let listed = shards.each_ref().map(|(tcp, weight)| format!("{}:{weight}", tcp.number()));
        let spawned = shards.map(|(tcp, _)| {
            let number = tcp.number();
            let mut options = vec!["--tcp-port", &number, "--shard"];
            options.extend(listed.iter().map(String::as_str));
            (spawn(&options), tcp)
        });
        spawned.map(|(process, tcp)| Self::once_listening(database, process, Some(tcp)))
    }

    fn once_listening(database: &str, mut process: Process, tcp: Option<Port>) -> Self {
        process.await_listening();
        Self { database: Database::create_at(process.url(), database), process, _tcp: tcp }
    }

    /// The URL of its HTTP interface.
    pub fn url(&self) -> String {
        self.process.url()
    }

    /// Kills the server. Its tables stay.
    pub fn stop(&mut self) {
        self.process.kill();
    }

    /// Starts the server again, on the same ports.
    pub fn start(&mut self) {
        self.process.restart();
    }
}

fn spawn(options: &[&str]) -> Process {
    Process::spawn(|directory, port| {
        let mut command = python();
        command.arg(repository().join("tools/clickhouse-server.py")).arg(directory).arg(port);
        command.args(options);
        command
    })
}

/// It stands in for ClickHouse Keeper, and is killed when dropped.
pub struct ZooKeeper(Process);

impl ZooKeeper {
    /// Starts Debian's ZooKeeper.
    pub fn start() -> Self {
        let mut process = Process::spawn(|directory, port| {
            let mut command = Command::new(repository().join("tools/zookeeper"));
            command.arg(directory).arg(port);
            command
        });
        process.await_listening();
        let keeper = Self(process);
        // It listens a moment before it serves, and closes the sessions that come meanwhile.
        wait_until("ZooKeeper serves", || keeper.state().is_ok_and(|it| it.contains("Mode: ")));
        keeper
    }

    fn state(&self) -> io::Result<String> {
        let mut stream = TcpStream::connect(self.0.port.address())?;
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        stream.write_all(b"srvr")?;
        io::read_to_string(stream)
    }

    /// `HOST:PORT`.
    pub fn address(&self) -> String {
        self.0.port.address().to_string()
    }
}
