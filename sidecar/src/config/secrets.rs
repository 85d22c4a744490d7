//! Secrets, from `DIRECTORY/NAME/KEY` or the environment.

use std::io;
use std::path::Path;

use anyhow::{Context, bail};
use chsink_crds::spec::{SecretRef, SinkSpec};

use crate::clickhouse::{ClientTls, Credentials};
use crate::runtime::tls::TlsIdentity;

/// In each field, an error says which Secret is not mounted.
#[derive(PartialEq)]
pub struct Secrets {
    pub clickhouse: Result<ClickHouseSecrets, String>,
    pub ingest: Result<IngestSecrets, String>,
}

#[derive(PartialEq)]
pub struct ClickHouseSecrets {
    pub credentials: Credentials,
    pub tls: ClientTls,
}

#[derive(Default, PartialEq)]
pub struct IngestSecrets {
    pub token: Option<String>,
    pub identity: Option<TlsIdentity>,
}

#[derive(Debug, thiserror::Error)]
#[error("Secret {name} is not mounted, or lacks the key {key}; create it with that key")]
struct MissingSecret {
    name: String,
    key: &'static str,
}

impl Secrets {
    pub fn read(spec: &SinkSpec, directory: Option<&Path>, serving: bool) -> anyhow::Result<Self> {
        let mounted = Mounted(directory);
        let ingest = if serving { mounted.ingest(spec) } else { Ok(IngestSecrets::default()) };
        Ok(Self { clickhouse: or_missing(mounted.clickhouse(spec))?, ingest: or_missing(ingest)? })
    }
}

/// Keeps a missing Secret apart from other errors, since a sidecar starts without it and waits.
fn or_missing<T>(read: anyhow::Result<T>) -> anyhow::Result<Result<T, String>> {
    match read {
        Err(error) if error.is::<MissingSecret>() => Ok(Err(error.to_string())),
        read => read.map(Ok),
    }
}

/// The directory in which Secrets are mounted, if one was given.
struct Mounted<'a>(Option<&'a Path>);

impl Mounted<'_> {
    fn clickhouse(&self, spec: &SinkSpec) -> anyhow::Result<ClickHouseSecrets> {
        let tls = spec.clickhouse.tls_secret_ref.as_ref();
        let tls = tls.map(|secret| self.client_tls(secret)).transpose()?.unwrap_or_default();
        let credentials = match (&spec.clickhouse.credentials_secret_ref, self.0) {
            (Some(secret), Some(_)) => {
                let user = self.line(secret, "clickhouse-username")?;
                let password = match self.line(secret, "clickhouse-password") {
                    // The client certificate is then the login.
                    Err(error) if error.is::<MissingSecret>() && tls.identity.is_some() => None,
                    password => Some(password?),
                };
                Credentials { user: Some(user), password }
            }
            _ => {
                let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
                Credentials {
                    user: variable("CLICKHOUSE_USER"),
                    password: variable("CLICKHOUSE_PASSWORD"),
                }
            }
        };
        Ok(ClickHouseSecrets { credentials, tls })
    }

    fn client_tls(&self, secret: &SecretRef) -> anyhow::Result<ClientTls> {
        let identity = match self.optional(secret, "clickhouse-tls.crt")? {
            Some(chain) => {
                Some(TlsIdentity { chain, key: self.file(secret, "clickhouse-tls.key")? })
            }
            None => None,
        };
        let authority = match identity {
            Some(_) => self.optional(secret, "clickhouse-ca.crt")?,
            None => Some(self.file(secret, "clickhouse-ca.crt")?),
        };
        Ok(ClientTls { authority, identity })
    }

    fn ingest(&self, spec: &SinkSpec) -> anyhow::Result<IngestSecrets> {
        let token = |secret| self.line(secret, "chsink-token");
        let token = spec.ingest.token_secret_ref.as_ref().map(token).transpose()?;
        if token.as_deref() == Some("") {
            bail!("the key chsink-token of ingest.tokenSecretRef is empty");
        }
        let identity = |secret| {
            anyhow::Ok(TlsIdentity {
                chain: self.file(secret, "tls.crt")?,
                key: self.file(secret, "tls.key")?,
            })
        };
        let identity = spec.ingest.tls_secret_ref.as_ref().map(identity).transpose()?;
        Ok(IngestSecrets { token, identity })
    }

    /// A key's text, without the newline that editors and `echo` end a file with.
    fn line(&self, secret: &SecretRef, key: &'static str) -> anyhow::Result<String> {
        let bytes = self.file(secret, key)?;
        let text = io::read_to_string(chsink_core::reader::utf8(bytes.as_slice()))
            .with_context(|| format!("the key {key} of Secret {} is not text", secret.name))?;
        Ok(text.trim_end_matches(['\r', '\n']).into())
    }

    fn file(&self, secret: &SecretRef, key: &'static str) -> anyhow::Result<Vec<u8>> {
        Ok(self
            .optional(secret, key)?
            .ok_or_else(|| MissingSecret { name: secret.name.clone(), key })?)
    }

    fn optional(
        &self,
        SecretRef { name }: &SecretRef,
        key: &str,
    ) -> anyhow::Result<Option<Vec<u8>>> {
        let Some(directory) = self.0 else {
            bail!(
                "the spec names Secret {name}; give --secrets-dir, or in a program \
                 Builder::secrets_dir, a directory with the file {name}/{key} in it"
            );
        };
        let path = directory.join(name).join(key);
        match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
        }
    }
}
