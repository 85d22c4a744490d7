//! The HTTP client.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chsink_core::schema::{TableId, sql};
use chsink_crds::spec;
use reqwest::header::{CONTENT_ENCODING, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, StatusCode, Url};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::de::DeserializeOwned;

use super::{ClickHouseError, InsertBody};
use crate::runtime::tls;
use crate::spill::Token;

/// Far more than any table's description, and a bound on what a wrong address can make us hold.
const MAX_REPLY_BYTES: usize = 16 << 20;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    pub user: Option<String>,
    pub password: Option<String>,
}

/// The PEM files for connections to ClickHouse.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ClientTls {
    pub authority: Option<Vec<u8>>,
    pub identity: Option<tls::TlsIdentity>,
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: Url,
    credentials: Arc<Credentials>,
}

impl Client {
    /// A client for each of the spec's addresses.
    pub fn for_each_url(
        server: &spec::ClickHouse,
        credentials: Credentials,
        tls: &ClientTls,
    ) -> anyhow::Result<BTreeMap<String, Self>> {
        let mut headers = HeaderMap::new();
        for (name, what, value) in [
            ("x-clickhouse-database", "database", Some(&server.database)),
            ("x-clickhouse-user", "user", credentials.user.as_ref()),
            ("x-clickhouse-key", "password", credentials.password.as_ref()),
        ] {
            let Some(value) = value else { continue };
            let mut value = HeaderValue::from_bytes(value.as_bytes())
                .with_context(|| format!("the ClickHouse {what} holds a control character"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls_config(tls)?)
            .user_agent(concat!("chsink/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            // A redirect would carry the password to another host.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(server.connect_timeout.0)
            .timeout(server.read_timeout.0)
            // Every supported server keeps an idle connection for longer than this.
            .pool_idle_timeout(Duration::from_secs(5))
            .build()?;
        let credentials = Arc::new(credentials);
        let client = |url: &String| {
            let http = http.clone();
            let credentials = Arc::clone(&credentials);
            Ok((url.clone(), Self { http, url: url.parse()?, credentials }))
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
        self.send(self.http.post(self.url.clone()).body(statement.to_owned())).await
    }

    pub async fn rows<T: DeserializeOwned>(&self, select: &str) -> Result<Vec<T>, ClickHouseError> {
        let reply = self.text(&format!("{select} FORMAT JSONEachRow")).await?;
        let text = String::from_utf8_lossy(&reply);
        let rows = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>();
        rows.map_err(|_| self.error_in_reply(StatusCode::OK, None, &reply))
    }

    pub async fn insert<'a>(
        &self,
        statement: &str,
        token: &Token,
        settings: impl Iterator<Item = (&'a str, String)>,
        body: InsertBody,
    ) -> Result<(), ClickHouseError> {
        let mut url = self.url.clone();
        url.query_pairs_mut()
            .append_pair("query", statement)
            .append_pair("insert_deduplication_token", token.as_str())
            .extend_pairs(settings);
        let mut request = self.http.post(url).body(body.bytes);
        if let Some(encoding) = body.encoding {
            request = request.header(CONTENT_ENCODING, encoding);
        }
        // An insert can fail with status 200, and then only the body says so.
        match self.send(request).await?.trim_ascii() {
            [] => Ok(()),
            reply => Err(self.error_in_reply(StatusCode::OK, None, reply)),
        }
    }

    pub fn insert_statement<'a>(
        table: &TableId,
        columns: impl Iterator<Item = &'a str>,
        format: &str,
    ) -> String {
        let columns: Vec<_> = columns.map(sql::identifier).collect();
        format!("INSERT INTO {} ({}) FORMAT {format}", table.sql(), columns.join(", "))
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

fn tls_config(files: &ClientTls) -> anyhow::Result<rustls::ClientConfig> {
    let mut roots = rustls::RootCertStore::empty();
    match &files.authority {
        Some(pem) => {
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
            anyhow::ensure!(!roots.is_empty(), "clickhouse-ca.crt holds no PEM certificate");
        }
        None => {
            roots.add_parsable_certificates(
                webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned(),
            );
        }
    }
    let builder = rustls::ClientConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let Some(identity) = &files.identity else { return Ok(builder.with_no_client_auth()) };
    let configure = || {
        let (chain, key) = identity.parse()?;
        anyhow::Ok(builder.with_client_auth_cert(chain, key)?)
    };
    configure().context("clickhouse-tls.crt and clickhouse-tls.key cannot be used")
}
