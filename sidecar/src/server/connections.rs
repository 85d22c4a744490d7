//! Accepts connections, with a deadline on everything that a client can make the server wait for.

use std::convert::Infallible;
use std::fmt;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::CONNECTION;
use axum::response::Response;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::watched_body::WatchedBody;

/// Further connections wait in the kernel's queue.
const MAX_CONNECTIONS: u32 = 1000;
/// Each connection's read buffer, which also bounds a request's headers.
const BUFFER_BYTES: usize = 64 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a request's headers may take to arrive, and so also how long a connection may be idle.
const HEADERS_TIMEOUT: Duration = Duration::from_secs(30);
/// How much an HTTP/2 client may send ahead of what has been read.
const WINDOW_BYTES: u32 = 256 << 10;
const MAX_STREAMS: u32 = 32;
/// How long a closing connection keeps reading what the client still sends.
const LINGER: Duration = Duration::from_secs(2);

/// `HOST:PORT`, or `:PORT` for every interface.
#[derive(Clone, Debug)]
pub struct ListenAddress {
    host: String,
    port: u16,
}

impl ListenAddress {
    pub fn loopback(port: u16) -> Self {
        Self { host: Ipv4Addr::LOCALHOST.to_string(), port }
    }
}

impl FromStr for ListenAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = parts.ok_or("expected HOST:PORT, or :PORT for every interface")?;
        Ok(Self { host: host.into(), port })
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub async fn bind(address: &ListenAddress) -> io::Result<TcpListener> {
    if !address.host.is_empty() {
        return TcpListener::bind(address.to_string()).await;
    }
    // The IPv6 address accepts IPv4 connections too. The IPv4 address is for hosts without IPv6.
    let every_interface: [SocketAddr; 2] = [
        (Ipv6Addr::UNSPECIFIED, address.port).into(),
        (Ipv4Addr::UNSPECIFIED, address.port).into(),
    ];
    TcpListener::bind(every_interface.as_slice()).await
}

/// The two steps in which a port stops.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// No connection is accepted, and each open one is closed after its next reply, which says so.
    /// That way no request of its client can meet a closed connection.
    pub closing: CancellationToken,
    /// Idle connections are closed, and no request waits for ClickHouse any longer.
    pub stop: CancellationToken,
}

/// What answers a port's requests. Whatever concerns them all belongs here and not in a layer of its
/// router, since each layer is boxed and cloned for each request.
pub trait Routes: Send + Sync + 'static {
    fn answer(&self, request: Request) -> impl Future<Output = Response> + Send;
}

impl Routes for axum::Router {
    async fn answer(&self, request: Request) -> Response {
        let Ok(reply) = TowerToHyperService::new(self.clone()).call(request).await;
        reply
    }
}

/// What a port's connections share.
struct Port<R> {
    routes: R,
    shutdown: Shutdown,
}

type Reply = Result<Response, Infallible>;

impl<R: Routes> Port<R> {
    async fn answer_http2(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        Ok(self.routes.answer(request.map(Body::new)).await)
    }

    /// The reply says so if it is its connection's last.
    async fn answer_http1(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let request = request.map(WatchedBody::new);
        let body_end = request.body().end();
        let mut reply = self.routes.answer(request.map(Body::new)).await;
        // hyper may close the connection rather than wait for the rest of a body, and does not say
        // so. The client would then send its next request into a closed connection.
        if !body_end.is_reached() || self.shutdown.closing.is_cancelled() {
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(reply)
    }
}

/// Serves until `shutdown`, and returns once the last connection has ended.
///
/// `tls` is called for each connection, so that a renewed certificate is used. It returns `None`
/// for plain HTTP.
pub async fn serve(
    listener: TcpListener,
    routes: impl Routes,
    tls: impl Fn() -> Option<Arc<rustls::ServerConfig>>,
    shutdown: Shutdown,
) {
    let port = Arc::new(Port { routes, shutdown });
    let closing = &port.shutdown.closing;
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    let accept = async || (Arc::clone(&slots).acquire_owned().await, listener.accept().await);
    while let Some((slot, accepted)) = closing.run_until_cancelled(accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        // Ends a connection whose client has stopped reading its replies.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(HEADERS_TIMEOUT));
        let port = Arc::clone(&port);
        let tls = tls().map(TlsAcceptor::from);
        tokio::spawn(async move {
            match tls {
                None => serve_connection(stream, port).await,
                Some(tls) => match timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
                    Ok(Ok(stream)) => serve_connection(stream, port).await,
                    failed => {
                        let error = failed.map(|handshake| handshake.map(drop));
                        tracing::debug!(?error, "no TLS handshake");
                    }
                },
            }
            drop(slot);
        });
    }
    drop(listener);
    // Every slot is free once the last connection has ended.
    let _ = slots.acquire_many(MAX_CONNECTIONS).await;
}

/// Speaks HTTP/2 to a client that begins with it, as those of gRPC do.
async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    port: Arc<Port<impl Routes>>,
) {
    const START: &[u8] = b"PRI ";
    let mut stream = BufReader::with_capacity(START.len(), stream);
    match port.shutdown.stop.run_until_cancelled(timeout(HEADERS_TIMEOUT, stream.fill_buf())).await
    {
        Some(Ok(Ok(START))) => serve_http2(stream, port).await,
        Some(Ok(Ok(_))) => serve_http1(stream, port).await,
        _ => {}
    }
}

/// The client is told as soon as the port is closing, and sends its next request elsewhere.
async fn serve_http2(stream: impl AsyncRead + AsyncWrite + Unpin, port: Arc<Port<impl Routes>>) {
    let closing = &port.shutdown.closing;
    let service = service_fn(|request| Arc::clone(&port).answer_http2(request));
    let mut http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    http.timer(TokioTimer::new())
        .keep_alive_interval(HEADERS_TIMEOUT)
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES);
    let connection = http.serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

async fn serve_http1(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    port: Arc<Port<impl Routes>>,
) {
    let stop = &port.shutdown.stop;
    let service = service_fn(|request| Arc::clone(&port).answer_http1(request));
    {
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HEADERS_TIMEOUT)
            .max_buf_size(BUFFER_BYTES);
        let connection = http.serve_connection(TokioIo::new(&mut stream), service);
        let mut connection = std::pin::pin!(connection);
        if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
            return;
        }
    }
    // Closing while a refused body is unread would reset the connection, and the client would lose
    // the reply that explains the refusal.
    let linger = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = stop.run_until_cancelled(timeout(LINGER, linger)).await;
}
