//! Listening, and a deadline on everything that a connection can make us wait for.

use std::fmt;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

/// More wait in the kernel's queue.
const MOST_CONNECTIONS: u32 = 1000;
/// Each connection's read buffer, which also bounds a request's headers.
const BUFFER_BYTES: usize = 64 << 10;
const HANDSHAKE: Duration = Duration::from_secs(10);
/// For a request's headers, and so also for an idle connection.
const HEADERS: Duration = Duration::from_secs(30);
const LINGER: Duration = Duration::from_secs(2);

/// `HOST:PORT`, or `:PORT` for every interface.
#[derive(Clone, Debug)]
pub struct Address {
    host: String,
    port: u16,
}

impl Address {
    pub fn loopback(port: u16) -> Self {
        Self { host: Ipv4Addr::LOCALHOST.to_string(), port }
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = parts.ok_or("expected HOST:PORT, or :PORT for every interface")?;
        Ok(Self { host: host.into(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub async fn bind(address: &Address) -> io::Result<TcpListener> {
    if !address.host.is_empty() {
        return TcpListener::bind(address.to_string()).await;
    }
    // The first takes IPv4 too; the second is for hosts without IPv6.
    let every: [SocketAddr; 2] = [
        (Ipv6Addr::UNSPECIFIED, address.port).into(),
        (Ipv4Addr::UNSPECIFIED, address.port).into(),
    ];
    TcpListener::bind(every.as_slice()).await
}

/// Serves until `stop`, then returns once the requests in progress are answered.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    tls: impl Fn() -> Option<Arc<rustls::ServerConfig>>,
    stop: CancellationToken,
) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS as usize));
    let accept = async || (Arc::clone(&slots).acquire_owned().await, listener.accept().await);
    while let Some((slot, accepted)) = stop.run_until_cancelled(accept()).await {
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
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(HEADERS));
        let (router, stop, tls) = (router.clone(), stop.clone(), tls().map(TlsAcceptor::from));
        tokio::spawn(async move {
            match tls {
                None => converse(stream, router, stop).await,
                Some(tls) => match timeout(HANDSHAKE, tls.accept(stream)).await {
                    Ok(Ok(stream)) => converse(stream, router, stop).await,
                    failed => {
                        tracing::debug!(error = ?failed.map(|tls| tls.map(drop)), "no TLS handshake")
                    }
                },
            }
            drop(slot);
        });
    }
    drop(listener);
    let _ = slots.acquire_many(MOST_CONNECTIONS).await;
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    stop: CancellationToken,
) {
    {
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADERS).max_buf_size(BUFFER_BYTES);
        let connection =
            http.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router));
        let mut connection = std::pin::pin!(connection);
        if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
            return;
        }
    }
    // Closing with a refused body unread would reset the connection, and lose the reply that says why.
    let linger = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = stop.run_until_cancelled(timeout(LINGER, linger)).await;
}
