use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tempfile::TempDir;

use super::cryptography;

/// A private certificate authority, with the files `ca`, and `cert` and `key` for 127.0.0.1.
pub struct Authority {
    pub issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
        let authority = Self { issuer, folder: tempfile::tempdir().unwrap() };
        std::fs::write(authority.path("ca"), authority.issuer.pem()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority.issuer).unwrap();
        std::fs::write(authority.path("cert"), certificate.pem()).unwrap();
        std::fs::write(authority.path("key"), key.serialize_pem()).unwrap();
        authority
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    /// For a server with this authority's certificate, which lets in only those of `clients`.
    pub fn server_config(&self, clients: &Self) -> ServerConfig {
        let mut roots = RootCertStore::empty();
        roots.add(clients.issuer.der().clone()).unwrap();
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), cryptography().into()).build().unwrap();
        let builder =
            ServerConfig::builder_with_provider(cryptography().into()).with_safe_default_protocol_versions().unwrap();
        let chain = CertificateDer::from_pem_file(self.path("cert")).unwrap();
        let key = PrivateKeyDer::from_pem_file(self.path("key")).unwrap();
        builder.with_client_cert_verifier(verifier).with_single_cert(vec![chain], key).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }
}
