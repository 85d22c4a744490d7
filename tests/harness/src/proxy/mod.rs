//! A loopback proxy in front of the real ClickHouse. It only injects faults: every success comes
//! from the server.

mod fault;
mod request;

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};

pub use fault::Fault;
pub use request::Request;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use socket2::{Domain, Socket, Type};

use crate::wire::Message;

type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

/// The proxy. It starts up and healthy, and stops when dropped.
pub struct Proxy {
    address: SocketAddr,
    /// This socket is bound but never listens, so that no other test takes the port while the proxy
    /// is down.
    _reservation: Socket,
    acceptor: Mutex<Option<JoinHandle<()>>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    tls: Option<Arc<ServerConfig>>,
    down: AtomicBool,
    rule: Mutex<Option<Rule>>,
    seen: Mutex<Vec<Request>>,
}

impl Proxy {
    /// Starts a proxy that speaks HTTP.
    pub fn start() -> Self {
        Self::with(Shared::default())
    }

    /// Starts a proxy that speaks HTTPS; see [`Authority::server`](crate::Authority::server).
    pub fn start_tls(config: ServerConfig) -> Self {
        Self::with(Shared { tls: Some(Arc::new(config)), ..Shared::default() })
    }

    fn with(shared: Shared) -> Self {
        let reservation = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        reservation.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        share_port(&reservation);
        let address = reservation.local_addr().unwrap().as_socket().unwrap();
        let acceptor = Mutex::default();
        let shared = Arc::new(shared);
        let proxy = Self { address, _reservation: reservation, acceptor, shared };
        proxy.up();
        proxy
    }

    /// The URL to use in place of ClickHouse's.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.shared.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Closes every connection and refuses new ones.
    pub fn down(&self) {
        let Some(acceptor) = self.acceptor.lock().unwrap().take() else { return };
        self.shared.down.store(true, Ordering::SeqCst);
        // Wakes the acceptor, unless another connection already has.
        let _ = TcpStream::connect(self.address);
        acceptor.join().unwrap();
    }

    /// Whether it is down, and ClickHouse has answered all that was passed on.
    pub fn is_idle(&self) -> bool {
        // The acceptor and each connection's thread hold a clone.
        Arc::strong_count(&self.shared) == 1
    }

    /// Takes connections again, on the same port.
    pub fn up(&self) {
        self.acceptor.lock().unwrap().get_or_insert_with(|| {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
            share_port(&socket);
            socket.bind(&self.address.into()).unwrap();
            socket.listen(128).unwrap();
            self.shared.down.store(false, Ordering::SeqCst);
            let shared = self.shared.clone();
            thread::spawn(move || accept(&socket.into(), &shared))
        });
    }

    /// Lets `rule` choose the fault of each request, in place of the rule before it. It runs before
    /// the request is passed on, so it can also change the table at that very moment.
    pub fn set_rule(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Some(Box::new(rule));
    }

    /// Passes every request on. It does not undo [`down`](Self::down).
    pub fn heal(&self) {
        self.set_rule(|_| None);
    }

    /// Fails every insert, and passes other queries on.
    pub fn fail_inserts(&self, fault: Fault) {
        self.set_rule(move |request| request.is_insert().then(|| fault.clone()));
    }

    /// Gives each of the next inserts one of `faults`, in order.
    pub fn fail_next_inserts(&self, faults: impl IntoIterator<Item = Fault>) {
        let mut faults = Vec::from_iter(faults).into_iter();
        self.set_rule(move |request| request.is_insert().then(|| faults.next()).flatten());
    }

    /// Gives a share of all requests, from 0 to 1, one of `faults`.
    pub fn fail_randomly(&self, seed: u64, share: f64, faults: Vec<Fault>) {
        let mut rng = fastrand::Rng::with_seed(seed);
        self.set_rule(move |_| rng.choice(&faults).filter(|_| rng.f64() < share).cloned());
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.seen.lock().unwrap().clone()
    }

    /// How many inserts have arrived.
    pub fn insert_count(&self) -> usize {
        self.shared.seen.lock().unwrap().iter().filter(|request| request.is_insert()).count()
    }

    /// Every insert so far, in order of arrival.
    pub fn inserts(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_insert).collect()
    }

    /// Like [`Self::inserts`], but the proxy then forgets every request so far.
    pub fn take_inserts(&self) -> Vec<Request> {
        let seen = std::mem::take(&mut *self.shared.seen.lock().unwrap());
        seen.into_iter().filter(Request::is_insert).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.down();
    }
}

fn share_port(socket: &Socket) {
    socket.set_reuse_address(true).unwrap();
    socket.set_reuse_port(true).unwrap();
}

fn accept(listener: &TcpListener, shared: &Arc<Shared>) {
    let mut open: Vec<Weak<TcpStream>> = Vec::new();
    for client in listener.incoming().flatten().take_while(|_| !shared.down.load(Ordering::SeqCst))
    {
        let client = Arc::new(client);
        let shared = shared.clone();
        open.retain(|client| client.strong_count() > 0);
        open.push(Arc::downgrade(&client));
        thread::spawn(move || {
            client.set_nodelay(true)?;
            let Some(config) = shared.tls.clone() else { return serve(&*client, &shared) };
            serve(StreamOwned::new(ServerConnection::new(config).unwrap(), &*client), &shared)
        });
    }
    for client in open.iter().filter_map(Weak::upgrade) {
        let _ = client.shutdown(Shutdown::Both);
    }
}

/// Serves a connection until either side ends it.
fn serve(client: impl Read + Write, shared: &Shared) -> io::Result<()> {
    let mut client = BufReader::new(client);
    loop {
        let message = Message::read(&mut client)?;
        let request = Request::new(&message);
        let fault = shared.rule.lock().unwrap().as_mut().and_then(|rule| rule(&request));
        shared.seen.lock().unwrap().push(Request { fault: fault.clone(), ..request });
        match fault {
            Some(fault) => fault.inflict(&message, &mut client)?,
            None => fault::pass(&message, &mut client)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Database, agent};

    /// Inserts two rows, and returns the status if a whole reply came.
    fn insert(agent: &ureq::Agent, proxy: &Proxy, database: &Database) -> Option<u16> {
        let sql = format!("INSERT INTO {}.t FORMAT RowBinary", database.name());
        let mut reply = agent.post(proxy.url() + "/").query("query", sql).send(&[1, 2]).ok()?;
        reply.body_mut().read_to_vec().ok().map(|_| reply.status().as_u16())
    }

    #[test]
    fn each_fault_stores_and_answers_what_it_says() {
        let proxy = Proxy::start();
        let database = Database::create();
        database.create_table("t", "n UInt8");
        for (fault, status, stored) in [
            (Fault::Close, None, 0),
            (Fault::CutBody, None, 0),
            (Fault::CutReply, None, 0),
            (Fault::Html(502), Some(502), 0),
            (Fault::Code(252), Some(500), 0),
            (Fault::CodeUnder200(209), Some(200), 0),
            (Fault::CodeInBody(209), Some(200), 0),
            (Fault::StaleKeepAlive, Some(200), 2),
            (Fault::LostReply, None, 2),
            (Fault::Html(504).after_running(), Some(504), 2),
        ] {
            database.query("TRUNCATE t");
            proxy.fail_next_inserts([fault.clone()]);
            let outcome = (insert(&agent(), &proxy, &database), database.count("t"));
            assert_eq!(outcome, (status, stored), "{fault:?}");
            assert_eq!(proxy.inserts().pop().unwrap().fault, Some(fault));
        }
    }

    #[test]
    fn a_stale_connection_fails_its_next_request() {
        let proxy = Proxy::start();
        let database = Database::create();
        let agent = agent();
        database.create_table("t", "n UInt8");
        proxy.fail_next_inserts([Fault::StaleKeepAlive]);
        let statuses = [(); 3].map(|()| insert(&agent, &proxy, &database));
        assert_eq!(statuses, [Some(200), None, Some(200)]);
    }

    #[test]
    fn a_proxy_that_is_down_refuses_connections_until_it_is_up() {
        let proxy = Proxy::start();
        let database = Database::create();
        let agent = agent();
        database.create_table("t", "n UInt8");
        assert_eq!(insert(&agent, &proxy, &database), Some(200));
        proxy.down();
        assert!(TcpStream::connect(proxy.address).is_err());
        assert_eq!(insert(&agent, &proxy, &database), None);
        proxy.up();
        assert_eq!(insert(&agent, &proxy, &database), Some(200));
    }
}
