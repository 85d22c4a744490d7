//! A server that a test starts for itself, on loopback.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command};

use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::wait_until;

/// It is killed when dropped.
pub struct Process {
    child: Option<Child>,
    command: Command,
    /// The port that it listens on.
    pub port: Port,
    directory: TempDir,
}

/// A port that is bound but never listens, so that no other test takes it while its server is
/// stopped.
pub struct Port(Socket);

impl Process {
    /// Starts the command that `make` gives for a new directory and a free port. It may not listen yet.
    pub fn spawn(make: impl FnOnce(&Path, &str) -> Command) -> Self {
        let port = Port::reserve();
        let directory = TempDir::new().unwrap();
        let mut command = make(directory.path(), &port.number());
        let log = File::create(directory.path().join("log")).unwrap();
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        Self { child: Some(child), command, port, directory }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    /// Waits until it takes connections.
    pub fn await_listening(&mut self) {
        wait_until("the server listens", || {
            let ended = self.child.as_mut().unwrap().try_wait().unwrap().is_some();
            assert!(!ended, "{}", fs::read_to_string(self.directory.path().join("log")).unwrap());
            TcpStream::connect(self.port.address()).is_ok()
        });
    }

    /// Its URL over HTTP.
    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    /// Kills it, and keeps its port and directory.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// Kills it, and starts it again.
    pub fn restart(&mut self) {
        self.kill();
        self.child = Some(self.command.spawn().unwrap());
        self.await_listening();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Port {
    pub fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        socket.set_reuse_address(true).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }

    pub fn number(&self) -> String {
        self.address().port().to_string()
    }
}
