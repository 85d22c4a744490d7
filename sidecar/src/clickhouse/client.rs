//! The HTTP client.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use chsink_core::schema::sql;
use chsink_crds::report::Reason;
use chsink_crds::spec;
use reqwest::header::{CONTENT_ENCODING, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;

use super::{ClickHouseError, ClientTls, InsertBody, SettingList};

/// The longest statement that ClickHouse parses, unless `max_query_size` is raised.
const MAX_STATEMENT_BYTES: usize = 256 << 10;
/// A proxy that refuses a body of this size is broken, so smaller inserts are not tried.
const MIN_BODY_LIMIT: usize = 16 << 10;
/// Far more than any table's description, and a bound on what a wrong address can make us hold.
const MAX_REPLY_BYTES: usize = 16 << 20;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    pub user: Option<String>,
    pub password: Option<String>,
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: Url,
    credentials: Arc<Credentials>,
    /// There is a client certificate and no password, so the certificate may be the login.
    may_log_in_by_certificate: bool,
    learned: Arc<Learned>,
}

/// What requests to one address have shown.
struct Learned {
    logs_in_by_certificate: AtomicBool,
    /// The size of the smallest insert that a proxy has refused as too large.
    refused_bytes: AtomicUsize,
}

fn connections(
    server: &spec::ClickHouse,
    tls: &ClientTls,
) -> anyhow::Result<reqwest::ClientBuilder> {
    Ok(reqwest::Client::builder()
        .tls_backend_preconfigured(tls.config()?)
        // A redirect would carry the password to another host.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(server.connect_timeout.0)
        // Every supported server keeps an idle connection for longer than this.
        .pool_idle_timeout(Duration::from_secs(5)))
}

/// A client for other programs' statements. It trusts the servers that the sink trusts, and has none of
/// the sink's ways to log in.
pub fn client_for_callers(
    server: &spec::ClickHouse,
    tls: &ClientTls,
) -> anyhow::Result<reqwest::Client> {
    let tls = ClientTls { authority: tls.authority.clone(), identity: None };
    // ClickHouse can report a long statement's progress in a header each time.
    Ok(connections(server, &tls)?.http1_max_headers(2000).build()?)
}

impl Client {
    /// A client for each of the spec's addresses.
    pub fn for_each_url(
        server: &spec::ClickHouse,
        credentials: Credentials,
        tls: &ClientTls,
    ) -> anyhow::Result<BTreeMap<String, Self>> {
        let password = credentials.password.as_ref().filter(|password| !password.is_empty());
        let may_log_in_by_certificate = tls.identity.is_some() && password.is_none();
        let mut headers = HeaderMap::new();
        for (name, what, value) in [
            ("x-clickhouse-database", "database", Some(&server.database)),
            ("x-clickhouse-user", "user", credentials.user.as_ref()),
            ("x-clickhouse-key", "password", password),
        ] {
            let Some(value) = value else { continue };
            let mut value = HeaderValue::from_bytes(value.as_bytes())
                .with_context(|| format!("the ClickHouse {what} holds a control character"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let http = connections(server, tls)?
            .user_agent(concat!("chsink/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .timeout(server.read_timeout.0)
            .build()?;
        let credentials = Arc::new(credentials);
        let client = |url: &String| {
            let learned = Learned {
                logs_in_by_certificate: (may_log_in_by_certificate && credentials.user.is_some())
                    .into(),
                refused_bytes: usize::MAX.into(),
            };
            let client = Self {
                http: http.clone(),
                url: url.parse()?,
                credentials: Arc::clone(&credentials),
                may_log_in_by_certificate,
                learned: learned.into(),
            };
            Ok((url.clone(), client))
        };
        let of_shards = server.shards.iter().flat_map(|shard| &shard.urls);
        server.urls.iter().chain(of_shards).map(client).collect()
    }

    /// The user, for a statement that a person will read.
    pub fn user(&self) -> String {
        sql::shown(self.credentials.user.as_deref().unwrap_or("default"))
    }

    /// Runs a statement and returns its output.
    pub async fn text(&self, statement: &str) -> Result<Vec<u8>, ClickHouseError> {
        let url = self.url_for(statement, &SettingList::default());
        self.post(url, statement.to_owned().into(), None).await
    }

    pub async fn rows<T: DeserializeOwned>(&self, select: &str) -> Result<Vec<T>, ClickHouseError> {
        self.rows_under(select, &SettingList::default()).await
    }

    pub(super) async fn rows_under<T: DeserializeOwned>(
        &self,
        select: &str,
        settings: &SettingList,
    ) -> Result<Vec<T>, ClickHouseError> {
        // The brackets keep chproxy from answering out of its cache, which holds statements that
        // start with SELECT or WITH.
        let statement = format!("({select}{settings}) FORMAT JSONEachRow");
        let reply = self.post(self.url_for(&statement, settings), statement.into(), None).await?;
        let text = String::from_utf8_lossy(&reply);
        let rows = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>();
        rows.map_err(|_| self.error_in_reply(StatusCode::OK, None, &reply))
    }

    pub async fn insert(&self, body: InsertBody) -> Result<(), ClickHouseError> {
        let bytes = body.len();
        let url = self.url_for(&body.statement.text, &body.statement.settings);
        match self.post(url, body.bytes, body.encoding).await {
            Ok(reply) if reply.trim_ascii().is_empty() => Ok(()),
            // An insert can fail with status 200, and then only the body says so.
            Ok(reply) => Err(self.error_in_reply(StatusCode::OK, None, &reply)),
            Err(ClickHouseError::Foreign { status: StatusCode::PAYLOAD_TOO_LARGE, .. })
                if bytes > MIN_BODY_LIMIT =>
            {
                self.learned.refused_bytes.fetch_min(bytes, Relaxed);
                Err(ClickHouseError::TooLarge { url: self.url.to_string(), bytes })
            }
            Err(error) => Err(error),
        }
    }

    /// Whether a proxy has refused an insert that was no larger than `body`.
    pub fn would_refuse(&self, body: &InsertBody) -> bool {
        body.len() >= self.learned.refused_bytes.load(Relaxed)
    }

    /// The statement carries its settings itself. The URL repeats them, since ClickHouse uses a few
    /// before it reads the statement.
    fn url_for(&self, statement: &str, settings: &SettingList) -> Url {
        let mut url = self.url.clone();
        let mut settings = settings.clone();
        if statement.len() + 1024 > MAX_STATEMENT_BYTES {
            settings.push("max_query_size", 2 * statement.len());
        }
        if !settings.0.is_empty() {
            url.query_pairs_mut().extend_pairs(&settings.0);
        }
        url
    }

    /// A client certificate without a password may be the login. It may also only open the
    /// connection, for a user who needs no password. So if one way is refused, the other is tried.
    async fn post(
        &self,
        url: Url,
        body: Bytes,
        encoding: Option<&'static str>,
    ) -> Result<Vec<u8>, ClickHouseError> {
        let request = |by_certificate: bool| {
            let mut request = self.http.post(url.clone()).body(body.clone());
            if let Some(encoding) = encoding {
                request = request.header(CONTENT_ENCODING, encoding);
            }
            if by_certificate {
                request = request.header("x-clickhouse-ssl-certificate-auth", "on");
            }
            request
        };
        let by_certificate = self.learned.logs_in_by_certificate.load(Relaxed);
        let reply = self.send(request(by_certificate)).await;
        let failure = reply.as_ref().err().and_then(ClickHouseError::reason_to_hold);
        if self.may_log_in_by_certificate && failure == Some(Reason::AuthenticationFailed) {
            self.learned.logs_in_by_certificate.store(!by_certificate, Relaxed);
            return self.send(request(!by_certificate)).await;
        }
        reply
    }

    async fn send(&self, request: RequestBuilder) -> Result<Vec<u8>, ClickHouseError> {
        let mut response = request.send().await.map_err(|error| self.transport_error(error))?;
        let code = response.headers().get("x-clickhouse-exception-code");
        let code =
            code.map(|code| code.to_str().ok().and_then(|code| code.parse().ok()).unwrap_or(0));
        let mut reply = Vec::new();
        while let Some(chunk) =
            response.chunk().await.map_err(|error| self.transport_error(error))?
        {
            reply.extend(chunk);
            if reply.len() > MAX_REPLY_BYTES {
                return Err(self.error_in_reply(response.status(), code, &reply));
            }
        }
        match (response.status(), code) {
            (StatusCode::OK, None) => Ok(reply),
            (status, code) => Err(self.error_in_reply(status, code, &reply)),
        }
    }

    fn transport_error(&self, error: reqwest::Error) -> ClickHouseError {
        let url = self.url.to_string();
        let connecting = error.is_connect();
        let why = if error.is_timeout() {
            format!("{} passed", if connecting { "connectTimeout" } else { "readTimeout" })
        } else {
            anyhow::Error::new(error.without_url()).root_cause().to_string()
        };
        if connecting {
            ClickHouseError::NotSent { url, why }
        } else {
            ClickHouseError::NoAnswer { url, why }
        }
    }

    fn error_in_reply(
        &self,
        status: StatusCode,
        code: Option<u32>,
        reply: &[u8],
    ) -> ClickHouseError {
        ClickHouseError::from_reply(
            self.url.as_str(),
            status,
            code,
            &String::from_utf8_lossy(reply),
        )
    }
}
