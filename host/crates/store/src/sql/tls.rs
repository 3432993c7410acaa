//! TLS to PostgreSQL, as the `ssl` parameters of libpq's URLs ask for it.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Default)]
pub struct Tls {
    mode: Option<Mode>,
    roots: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Tls {
    /// Takes a parameter of the URL, or returns false if it is not about TLS.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        match (name, value) {
            ("sslmode", "disable") => self.mode = Some(Mode::Disable),
            ("sslmode", "allow" | "prefer") => self.mode = Some(Mode::Prefer),
            ("sslmode", "require") => self.mode = Some(Mode::Require),
            ("sslmode", "verify-ca") => self.mode = Some(Mode::VerifyCa),
            ("sslmode", "verify-full") => self.mode = Some(Mode::VerifyFull),
            ("sslmode", _) => {
                bail!("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full")
            }
            ("sslrootcert", _) => self.roots = Some(value.into()),
            ("sslcert", _) => self.certificate = Some(value.into()),
            ("sslkey", _) => self.key = Some(value.into()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Naming a root asks for verification. Anyone can get a certificate from the system's roots, so
    /// with those the name is always checked too.
    fn mode(&self) -> Mode {
        match (self.mode.unwrap_or(Mode::Prefer), self.roots.as_deref()) {
            (Mode::Disable, _) => Mode::Disable,
            (Mode::VerifyFull, _) | (_, Some("system")) | (Mode::VerifyCa, None) => {
                Mode::VerifyFull
            }
            (_, Some(_)) => Mode::VerifyCa,
            (mode, None) => mode,
        }
    }

    pub fn negotiation(&self) -> SslMode {
        match self.mode() {
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        }
    }

    pub fn check(&self) -> Result<()> {
        self.connector().map(drop)
    }

    /// The files are read for each connection, so that renewed certificates are picked up.
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let (mode, provider) = (self.mode(), rustls::crypto::aws_lc_rs::default_provider());
        let trusted = match self.roots.as_deref() {
            _ if mode < Mode::VerifyCa => Vec::new(),
            None | Some("system") => rustls_native_certs::load_native_certs().certs,
            Some(path) => certificates(path).context("cannot read `sslrootcert`")?,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier {
                mode,
                trusted,
                roots,
                algorithms,
            }));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => builder.with_client_auth_cert(
                certificates(certificate).context("cannot read `sslcert`")?,
                PrivateKeyDer::from_pem_file(key).context("cannot read `sslkey`")?,
            )?,
            _ => bail!("`sslcert` and `sslkey` go together"),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let file = std::fs::read(path).with_context(|| path.to_owned())?;
    let pem = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file);
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
    ensure!(!found.is_empty(), "{path} holds no PEM certificate");
    Ok(found)
}

#[derive(Debug)]
struct Verifier {
    mode: Mode,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.mode >= Mode::VerifyCa {
            let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            // A self-signed certificate is often its own root, which a chain does not allow.
            if !self.trusted.iter().any(|root| root[..] == certificate[..]) {
                verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, all)?;
            }
            if self.mode == Mode::VerifyFull {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        // Many servers have a certificate of X.509 version 1, which only the parser of roots reads.
        // This takes its key and nothing more, and does not make it trusted.
        let parsed = webpki::anchor_from_trusted_cert(certificate)
            .map_err(|_| Error::InvalidCertificate(CertificateError::BadEncoding))?;
        let key = webpki::spki_for_anchor(&parsed);
        verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
