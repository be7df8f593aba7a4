//! The server and the client of the gRPC call by which an Envoy's machine renews its identity.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::{Request, Response, Status, transport::Endpoint};

use self::proto::{
    RenewRequest, RenewResponse,
    identity_client::IdentityClient,
    identity_server::{Identity, IdentityServer},
};
use super::{Credentials, Principal};
use crate::{
    ir::{SERVER_NAME, ServerAddress},
    pem,
};

mod proto {
    tonic::include_proto!("fleetgate.identity.v1");

    impl std::fmt::Debug for RenewResponse {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("[redacted]")
        }
    }
}

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Renewer;

pub fn service() -> IdentityServer<Renewer> {
    IdentityServer::new(Renewer)
}

#[tonic::async_trait]
impl Identity for Renewer {
    async fn renew(&self, request: Request<RenewRequest>) -> Result<Response<RenewResponse>, Status> {
        let principal: &Principal =
            request.extensions().get().ok_or_else(|| Status::unauthenticated("the client is not authenticated"))?;
        let Credentials { identity, roots } = principal.renew()?;
        Ok(Response::new(RenewResponse { identity: String::from_utf8_lossy(identity.reveal()).into_owned(), roots }))
    }
}

pub async fn fetch(server: &ServerAddress, current: &Credentials) -> anyhow::Result<Credentials> {
    let (connector, address) = (TlsConnector::from(Arc::new(client_config(current)?)), server.to_string());
    let name = ServerName::try_from(server.host.unbracketed().to_owned())?;
    let connect = tower::service_fn(move |_| {
        let (connector, address, name) = (connector.clone(), address.clone(), name.clone());
        async move {
            let socket = TcpStream::connect(address).await?;
            anyhow::Ok(TokioIo::new(connector.connect(name, socket).await?))
        }
    });
    let calling = async {
        let channel = Endpoint::from_shared(format!("http://{server}"))?.connect_with_connector(connect).await?;
        anyhow::Ok(IdentityClient::new(channel).renew(RenewRequest {}).await?.into_inner())
    };
    let answer = tokio::time::timeout(TIMEOUT, calling).await.context("the request timed out")?;
    let RenewResponse { identity, roots } =
        answer.map_err(|error| match error.root_cause().downcast_ref::<Status>() {
            Some(status) => anyhow!("{}", status.message()),
            None => anyhow!("{}", error.root_cause()),
        })?;
    Ok(Credentials { identity: identity.as_bytes().into(), roots })
}

fn client_config(Credentials { identity, roots }: &Credentials) -> anyhow::Result<ClientConfig> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(
        pem::read_certificates(roots.as_bytes()).context("the CA certificates are not PEM")?,
    );
    let pair = pem::read_certificates(identity.reveal()).zip(PrivateKeyDer::from_pem_slice(identity.reveal()).ok());
    let (chain, key) = pair.context("the identity is not a certificate and a key in PEM")?;
    let builder = ClientConfig::builder_with_provider(pem::crypto()).with_safe_default_protocol_versions()?;
    let verifier =
        ServerNameVerifier(WebPkiServerVerifier::builder_with_provider(store.into(), pem::crypto()).build()?);
    let mut config =
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_client_auth_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(config)
}

/// Verifies the server's certificate against fleetgate's own name. The SNI is still the host of the address, as in
/// Envoy's connections, since a proxy in between may route by it.
#[derive(Debug)]
struct ServerNameVerifier(Arc<WebPkiServerVerifier>);

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for ServerNameVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        _: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        let name = ServerName::try_from(SERVER_NAME).map_err(|_| rustls::Error::UnsupportedNameType)?;
        self.0.verify_server_cert(leaf, chain, &name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        self.0.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        self.0.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
