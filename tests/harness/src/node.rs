//! ClickHouse servers of a test's own, which form the cluster `test`.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::{Child, Command};

use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::{Database, python, repository, wait_until};

/// One server, which is one shard. It is killed when dropped.
pub struct Node {
    /// The test's database, which has the same name on every node.
    pub database: Database,
    process: NodeProcess,
}

struct NodeProcess {
    child: Option<Child>,
    command: Command,
    http: Port,
    _tcp: Port,
    directory: TempDir,
}

/// A port that is bound but never listens, so that no other test takes it while its server is
/// stopped.
struct Port(Socket);

impl Node {
    /// Starts a server for each weight.
    pub fn cluster<const N: usize>(database: &str, weights: [u32; N]) -> [Self; N] {
        let shards = weights.map(|weight| (Port::reserve(), weight));
        let listed = shards.each_ref().map(|(tcp, weight)| format!("{}:{weight}", tcp.number()));
        let processes = shards.map(|(tcp, _)| {
            let http = Port::reserve();
            let directory = TempDir::new().unwrap();
            let mut command = python();
            command.arg(repository().join("tools/clickhouse-server.py")).arg(directory.path());
            command.args([&http.number(), "--tcp-port", &tcp.number(), "--shard"]).args(&listed);
            let log = File::create(directory.path().join("log")).unwrap();
            let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
            NodeProcess { child: Some(child), command, http, _tcp: tcp, directory }
        });
        processes.map(|mut process| {
            process.await_listening();
            Self { database: Database::create_at(process.url(), database), process }
        })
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
        self.process.kill();
        self.process.child = Some(self.process.command.spawn().unwrap());
        self.process.await_listening();
    }
}

impl NodeProcess {
    fn url(&self) -> String {
        format!("http://{}", self.http.address())
    }

    fn await_listening(&mut self) {
        wait_until("ClickHouse listens", || {
            let ended = self.child.as_mut().unwrap().try_wait().unwrap().is_some();
            assert!(!ended, "{}", fs::read_to_string(self.directory.path().join("log")).unwrap());
            TcpStream::connect(self.http.address()).is_ok()
        });
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for NodeProcess {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Port {
    fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        socket.set_reuse_address(true).unwrap();
        Self(socket)
    }

    fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }

    fn number(&self) -> String {
        self.address().port().to_string()
    }
}
