//! Runs servers with the certificates that an [`Authority`] issues.

use std::{
    net::{SocketAddr, TcpListener},
    sync::Arc,
};

use axum::Router;
use axum_server::tls_rustls::RustlsConfig;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::task::JoinHandle;

use super::{Authority, Leaf, RUNTIME};

impl Authority {
    pub fn key_pem(&self) -> String {
        self.0.key().serialize_pem()
    }

    fn server(&self, name: &str) -> ServerConfig {
        let leaf = self.issue(&[name]);
        let mut config = ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(leaf.chain(), leaf.private_key())
            .unwrap();
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        config
    }
}

impl Leaf {
    pub const EXPIRES: &str = "2040-01-01T00:00:00Z";

    pub fn chain(&self) -> Vec<CertificateDer<'static>> {
        CertificateDer::pem_slice_iter(self.certificate.as_bytes()).map(Result::unwrap).collect()
    }

    pub fn private_key(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap()
    }
}

#[expect(deprecated, reason = "fleetgate is built with ring alone")]
pub fn crypto() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Serves `router` at `address`. If `tls` is given, its authority issues the server a certificate for its name.
pub(super) fn serve(router: Router, address: &str, tls: Option<(&Authority, &str)>) -> (SocketAddr, JoinHandle<()>) {
    use axum::serve::ListenerExt;
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind(address)).unwrap();
    let address = listener.local_addr().unwrap();
    let Some((authority, name)) = tls else {
        let listener = listener.tap_io(|connection| connection.set_nodelay(true).unwrap());
        return (address, RUNTIME.spawn(async { axum::serve(listener, router).await.unwrap() }));
    };
    let (config, listener): (_, TcpListener) =
        (RustlsConfig::from_config(Arc::new(authority.server(name))), listener.into_std().unwrap());
    let serving = async {
        axum_server::from_tcp_rustls(listener, config).unwrap().serve(router.into_make_service()).await.unwrap()
    };
    (address, RUNTIME.spawn(serving))
}
