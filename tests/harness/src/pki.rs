//! A private certificate authority.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

/// A CA that nothing trusts by default.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, as PEM.
pub struct Identity {
    /// The certificate.
    pub certificate: String,
    /// The private key.
    pub key: String,
}

impl Authority {
    /// Makes an authority with a new key.
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, format!("CA {}", fastrand::u64(..)));
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// The authority's own certificate, as PEM.
    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    /// Issues a certificate for a host name or address, good for servers and clients.
    pub fn issue(&self, name: &str) -> Identity {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new([name.into()]).unwrap();
        let certificate = params.signed_by(&key, &self.0).unwrap().pem();
        Identity { certificate, key: key.serialize_pem() }
    }

    /// A client that trusts only this authority.
    pub fn client(&self) -> ClientConfig {
        let builder =
            ClientConfig::builder_with_provider(ring()).with_safe_default_protocol_versions();
        builder.unwrap().with_root_certificates(self.roots()).with_no_client_auth()
    }

    /// A server named `name`. With `clients`, it demands a certificate from that authority.
    pub fn server(&self, name: &str, clients: Option<&Self>) -> ServerConfig {
        let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |clients| {
            WebPkiClientVerifier::builder_with_provider(clients.roots(), ring()).build().unwrap()
        });
        self.issue(name).server(verifier)
    }

    fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        Arc::new(roots)
    }
}

impl Identity {
    /// What `openssl req -x509` makes: a CA that has signed itself, and names no host.
    pub fn self_signed() -> Self {
        let Authority(issuer) = Authority::generate();
        Self { certificate: issuer.pem(), key: issuer.key().serialize_pem() }
    }

    /// A server that presents this certificate to any client.
    pub fn open_server(&self) -> ServerConfig {
        self.server(WebPkiClientVerifier::no_client_auth())
    }

    fn server(&self, clients: Arc<dyn ClientCertVerifier>) -> ServerConfig {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap();
        let builder =
            ServerConfig::builder_with_provider(ring()).with_safe_default_protocol_versions();
        builder.unwrap().with_client_cert_verifier(clients).with_single_cert(chain, key).unwrap()
    }
}

#[expect(deprecated, reason = "the provider that the product itself uses")]
fn ring() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
