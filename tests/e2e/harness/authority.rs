//! A certificate authority, and servers with its certificates.

use std::{
    net::{SocketAddr, TcpListener},
    sync::Arc,
};

use axum::Router;
use axum_server::tls_rustls::RustlsConfig;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use tokio::task::JoinHandle;

use super::{RUNTIME, manifest};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A Secret with its certificate.
    pub fn secret(&self, name: &str) -> String {
        manifest::secret(name, "ca.crt", &self.pem())
    }

    #[expect(deprecated, reason = "fleetgate is built with ring alone")]
    fn server(&self, name: &str) -> ServerConfig {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key)
            .unwrap();
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        config
    }
}

/// With `tls`, under a certificate of that authority for that name.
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
