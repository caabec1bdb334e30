//! The TLS settings of a connection.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::model::{Connection, Credentials, Error, Result};
use crate::runtime::outgoing::cryptography;

/// The text of a file, without the mark that some editors put first.
pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

fn certificates(field: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(without_bom(pem).as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        Error::invalid(format!("`{field}` has no certificate in PEM; give the file's text, and not its name"))
    })
}

/// `None` if the connection's URL is not one with TLS.
pub fn client_config(connection: &Connection) -> Result<Option<ClientConfig>> {
    if !connection.url.uses_tls {
        return Ok(None);
    }
    let Credentials { authority, certificate, key, .. } = connection.credentials.clone().unwrap_or_default();
    let builder = ClientConfig::builder_with_provider(Arc::new(cryptography()));
    let builder = builder.with_safe_default_protocol_versions().map_err(Error::internal)?;
    let builder = match authority {
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            for root in certificates("authority", &pem)? {
                roots.add(root).map_err(|_| Error::invalid("`authority` has a certificate that cannot be read"))?;
            }
            builder.with_root_certificates(roots)
        }
        None => builder
            .with_platform_verifier()
            .map_err(|_| Error::invalid("this machine has no root certificates, so give an `authority`"))?,
    };
    let Some((chain, key)) = certificate.zip(key) else { return Ok(Some(builder.with_no_client_auth())) };
    let key = PrivateKeyDer::from_pem_slice(without_bom(&key).as_bytes())
        .map_err(|_| Error::invalid("`key` has no private key in PEM, or one that is encrypted"))?;
    let config = builder.with_client_auth_cert(certificates("certificate", &chain)?, key);
    config
        .map(Some)
        .map_err(|_| Error::invalid("`key` is not the key of `certificate`, or that is not of X.509 version 3"))
}
