//! What the client and the server share of TLS.

use std::sync::Arc;

use anyhow::anyhow;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// ring builds with a C compiler alone, and the operator uses it too. rustls deprecates it because it
/// has no post-quantum key exchange.
#[allow(deprecated)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// A certificate chain and its key, as PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct TlsIdentity {
    pub chain: Vec<u8>,
    pub key: Vec<u8>,
}

impl TlsIdentity {
    /// The parser's own errors are dropped, because they can quote the key.
    pub fn parse(&self) -> anyhow::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let chain = CertificateDer::pem_slice_iter(&self.chain).collect::<Result<_, _>>();
        let key = PrivateKeyDer::from_pem_slice(&self.key);
        Ok((
            chain.map_err(|_| anyhow!("the certificate is not PEM"))?,
            key.map_err(|_| anyhow!("the key is not an unencrypted PEM key"))?,
        ))
    }
}
