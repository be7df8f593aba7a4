//! Provides a client of the xDS address that presents a certificate, a token, or no credentials.

use std::{fs, path::Path, sync::Arc};

use envoy_types::pb::envoy::service::ext_proc::v3::external_processor_client::ExternalProcessorClient;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::{Request, Status, transport::Channel};

use super::{CDS, Client, Leaf, Protocol, RUNTIME, TlsClient};

#[derive(Clone)]
pub struct Caller {
    pub xds: String,
    pub tls: Option<TlsClient>,
    pub token: Option<String>,
}

impl Caller {
    pub fn plain(xds: &str) -> Self {
        Self { xds: xds.to_owned(), tls: None, token: None }
    }

    /// Uses the credentials that `fleetgate bootstrap --out` wrote to `directory`.
    pub fn with_files(xds: &str, directory: &Path) -> Self {
        let read = |name: &str| fs::read_to_string(directory.join(name)).ok();
        let identity = read("identity.pem").map(|both| Leaf { certificate: both.clone(), key: both });
        Self {
            tls: Some(TlsClient::new(&read("ca.crt").unwrap(), identity.as_ref())),
            token: read("token"),
            ..Self::plain(xds)
        }
    }

    pub(super) async fn channel(&self) -> Result<Channel, Status> {
        let (endpoint, xds) = (Channel::from_shared(format!("http://{}", self.xds)).unwrap(), self.xds.clone());
        let failed = |error| Status::unavailable(format!("{error:?}"));
        let Some(TlsClient(config)) = self.tls.clone() else { return endpoint.connect().await.map_err(failed) };
        let connect = tower::service_fn(move |_| {
            let (connector, xds) = (TlsConnector::from(Arc::clone(&config)), xds.clone());
            async move {
                connector
                    .connect("xds.fleetgate".try_into().unwrap(), TcpStream::connect(xds).await?)
                    .await
                    .map(TokioIo::new)
            }
        });
        endpoint.connect_with_connector(connect).await.map_err(failed)
    }

    pub(super) fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(token) = &self.token {
            request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        request
    }

    /// Calls delta xDS, state-of-the-world xDS and the validator. Returns `served` or the error message for each.
    pub fn outcomes(&self, fleet: &str) -> [String; 3] {
        let [delta, world] = [Protocol::Delta, Protocol::StateOfTheWorld].map(|protocol| {
            outcome(|| {
                let mut client = Client::open(self, fleet, protocol)?;
                client.subscribe(CDS, &[]);
                client.try_next().map(drop)
            })
        });
        let validator = outcome(|| {
            RUNTIME.block_on(async {
                ExternalProcessorClient::new(self.channel().await?)
                    .process(self.request(tokio_stream::empty()))
                    .await
                    .map(drop)
            })
        });
        [delta, world, validator]
    }

    #[track_caller]
    pub fn assert_all(&self, fleet: &str, part: &str) {
        let outcomes = self.outcomes(fleet);
        assert!(outcomes.iter().all(|outcome| outcome.contains(part)), "{outcomes:?}");
    }

    /// Tells whether every call fails. The message is not checked, because it depends on which end fails the handshake
    /// first.
    pub fn is_shut_out(&self, fleet: &str) -> bool {
        !self.outcomes(fleet).contains(&"served".to_owned())
    }
}

/// A refusal comes with a GOAWAY. If hyper's client sees that frame right after it has sent the request, it drops the
/// response, so such a call is made once more.
fn outcome(call: impl Fn() -> Result<(), Status>) -> String {
    match call().or_else(|status| if format!("{status:?}").contains("GoAway") { call() } else { Err(status) }) {
        Ok(()) => "served".to_owned(),
        Err(status) if status.message().contains("protocol error") => format!("{status:?}"),
        Err(status) => status.message().to_owned(),
    }
}
