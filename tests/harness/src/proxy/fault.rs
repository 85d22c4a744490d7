//! What can go wrong between a client and ClickHouse.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};

use crate::wire::Message;

/// What the proxy does to a request in place of passing it on. Unless a fault says so, ClickHouse
/// never sees the request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The connection closes without a reply.
    Close,
    /// ClickHouse gets half of the body, and then both connections close.
    CutBody,
    /// No reply comes, until the client gives up or the proxy goes down.
    Hang,
    /// A proxy's own page of HTML, under this status. With 200, it is a login page.
    Html(u16),
    /// ClickHouse's exception of this code, under status 500.
    Code(u32),
    /// ClickHouse's exception of this code, header and text, under status 200.
    CodeUnder200(u32),
    /// The text of ClickHouse's exception under status 200, too late for its header.
    CodeInBody(u32),
    /// A 200 whose body ends early.
    CutReply,
    /// The request succeeds, but the connection is dead by the time that it is used again.
    StaleKeepAlive,
    /// ClickHouse runs the request, and the connection closes without a reply.
    LostReply,
    /// ClickHouse answers the query with the first text in it replaced by the second.
    Reworded(&'static str, &'static str),
    /// ClickHouse gets the request without the parameters of its URL.
    NoParameters,
    /// ClickHouse gets the request without this header.
    NoHeader(&'static str),
    /// ClickHouse runs the request, but the client sees the other fault.
    AfterRunning(Box<Fault>),
}

impl Fault {
    /// One of each fault that a retry mends without a timeout.
    pub fn transient() -> Vec<Self> {
        vec![
            Self::Close,
            Self::CutBody,
            Self::Html(200),
            Self::Html(502),
            Self::Html(503),
            Self::Code(241),
            Self::CodeUnder200(209),
            Self::CodeInBody(209),
            Self::CutReply,
            Self::StaleKeepAlive,
            Self::LostReply,
            Self::Html(504).after_running(),
            Self::Code(159).after_running(),
        ]
    }

    /// The same fault, once ClickHouse has run the request.
    pub fn after_running(self) -> Self {
        Self::AfterRunning(Box::new(self))
    }

    /// Answers `request`. An error closes the client's connection.
    pub(super) fn inflict<S: Read + Write>(
        &self,
        request: &Message,
        client: &mut BufReader<S>,
    ) -> io::Result<()> {
        match self {
            Self::Close => {}
            Self::CutBody => {
                let bytes = request.to_bytes();
                let mut server = connect()?;
                server.write_all(&bytes[..bytes.len() - request.body.len().div_ceil(2)])?;
                server.shutdown(Shutdown::Write)?;
                Message::read(&mut BufReader::new(server))?;
            }
            Self::Hang => drop(client.fill_buf()?),
            Self::Html(status) => return send(client, &page(*status).to_bytes()),
            Self::Code(code) => return send(client, &exception(500, *code).to_bytes()),
            Self::CodeUnder200(code) => return send(client, &exception(200, *code).to_bytes()),
            Self::CodeInBody(code) => {
                let reply = Message { headers: Vec::new(), ..exception(200, *code) };
                return send(client, &reply.to_bytes());
            }
            Self::CutReply => {
                send(client, b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")?
            }
            Self::StaleKeepAlive => {
                pass(request, client)?;
                client.fill_buf()?;
            }
            Self::LostReply => drop(forward(request)?),
            Self::Reworded(from, to) => {
                let body = String::from_utf8_lossy(&request.body).replace(from, to).into();
                return pass(&Message { body, ..request.clone() }, client);
            }
            Self::NoParameters => {
                let start = "POST / HTTP/1.1".into();
                return pass(&Message { start, ..request.clone() }, client);
            }
            Self::NoHeader(unwanted) => {
                let mut request = request.clone();
                request.headers.retain(|(name, _)| name != unwanted);
                return pass(&request, client);
            }
            Self::AfterRunning(fault) => {
                forward(request)?;
                return fault.inflict(request, client);
            }
        }
        Err(ErrorKind::ConnectionAborted.into())
    }
}

/// Answers `request` as ClickHouse does.
pub(super) fn pass(request: &Message, client: &mut BufReader<impl Write>) -> io::Result<()> {
    send(client, &forward(request)?.to_bytes())
}

fn connect() -> io::Result<TcpStream> {
    let server = TcpStream::connect(crate::server_url().trim_start_matches("http://"))?;
    server.set_nodelay(true)?;
    Ok(server)
}

fn forward(request: &Message) -> io::Result<Message> {
    let mut server = connect()?;
    // ClickHouse may refuse a request before it has read all of it, and its reply still counts.
    let _ = server.write_all(&request.to_bytes());
    Message::read(&mut BufReader::new(server))
}

fn send(client: &mut BufReader<impl Write>, bytes: &[u8]) -> io::Result<()> {
    client.get_mut().write_all(bytes)?;
    client.get_mut().flush()
}

fn page(status: u16) -> Message {
    Message {
        start: format!("HTTP/1.1 {status} Proxy"),
        headers: vec![("content-type".into(), "text/html".into())],
        body: format!("<html><body><h1>{status} from the proxy</h1></body></html>\n").into(),
    }
}

fn exception(status: u16, code: u32) -> Message {
    Message {
        start: format!("HTTP/1.1 {status} Exception"),
        headers: vec![("x-clickhouse-exception-code".into(), code.to_string())],
        body: format!("Code: {code}. DB::Exception: Injected by the proxy. (INJECTED)\n").into(),
    }
}
