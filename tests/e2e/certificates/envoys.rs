//! Gives certificate files directly to real Envoys, without fleetgate, and reports what they accept.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::net::UnixStream,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme, StreamOwned,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Case;
use crate::harness::*;

pub type Chain = Vec<CertificateDer<'static>>;

/// This Envoy reads listeners or clusters from a file. It loads the valid ones and rejects the others.
struct Direct {
    envoy: Envoy,
    home: TempDir,
}

impl Direct {
    fn start(version: EnvoyVersion, service: &str, resources: impl FnOnce(&TempDir) -> Vec<Value>) -> Self {
        let (home, admin) = (TempDir::new().unwrap(), free_port());
        let file = home.path().join("resources.json");
        fs::write(&file, json!({"resources": resources(&home)}).to_string()).unwrap();
        let bootstrap = json!({
            "node": {"id": "direct", "cluster": "direct"},
            "admin": {"address": {"socket_address": {"address": "127.0.0.1", "port_value": admin}}},
            "dynamic_resources": {service: {"path_config_source": {"path": file}}},
        });
        let mut envoy = Envoy::of_version(version, &bootstrap.to_string(), 0, admin, 1);
        envoy.may_reject = true;
        envoy.await_ready();
        Self { envoy, home }
    }

    /// The listener `case<index>` echoes what a client sends after the handshake.
    fn with_listeners(version: EnvoyVersion, contexts: impl Iterator<Item = Value>) -> Self {
        let echo = typed("filters.network.echo.v3.Echo", json!({}));
        Self::start(version, "lds_config", |home| {
            let listener = |(index, context)| {
                json!({
                    "@type": LDS,
                    "name": format!("case{index}"),
                    "address": {"pipe": {"path": home.path().join(format!("case{index}"))}},
                    "filter_chains": [{
                        "filters": [echo],
                        "transport_socket": typed("transport_sockets.tls.v3.DownstreamTlsContext", context),
                    }],
                })
            };
            contexts.enumerate().map(listener).collect()
        })
    }

    fn connect(&self, index: usize, identity: Option<&Leaf>) -> Result<Tls<UnixStream>, String> {
        let socket = UnixStream::connect(self.home.path().join(format!("case{index}"))).map_err(|_| {
            let log = self.envoy.process.output();
            let reason = log.split_once(&format!("case{index}: ")).and_then(|(_, rest)| rest.lines().next());
            reason.expect("Envoy logs why it has no such listener").to_owned()
        })?;
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        handshake(socket, "a.test", identity)
    }
}

fn typed(name: &str, mut config: Value) -> Value {
    config["@type"] = format!("type.googleapis.com/envoy.extensions.{name}").into();
    json!({"name": name, "typed_config": config})
}

fn inline(bytes: impl AsRef<[u8]>) -> Value {
    json!({"inline_bytes": BASE64_STANDARD.encode(bytes)})
}

fn presenting(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Value {
    json!({"common_tls_context": {"tls_certificates": [{"certificate_chain": inline(chain), "private_key": inline(key)}]}})
}

/// Returns, for each case, the chain that Envoy presents or the reason why it presents none.
pub fn serve_directly(version: EnvoyVersion, cases: &[Case]) -> Vec<Result<Chain, String>> {
    let direct = Direct::with_listeners(version, cases.iter().map(|case| presenting(&case.certificates, &case.key)));
    (0..cases.len()).map(|index| direct.connect(index, None).map(chain_of)).collect()
}

/// Returns, for each case, whether Envoy admits the client, or an error if Envoy rejects the bundle.
pub fn verify_directly(
    version: EnvoyVersion,
    cases: &[Case],
    server: &Leaf,
    client: &Leaf,
) -> Vec<Result<bool, String>> {
    let context = |case: &Case| {
        let mut context = presenting(&server.certificate, &server.key);
        context["common_tls_context"]["validation_context"] = json!({"trusted_ca": inline(&case.certificates)});
        context["require_client_certificate"] = true.into();
        context
    };
    let direct = Direct::with_listeners(version, cases.iter().map(context));
    let is_admitted = |mut tls: Tls<UnixStream>| tls.write_all(b"?").and_then(|()| tls.read_exact(&mut [0])).is_ok();
    (0..cases.len()).map(|index| direct.connect(index, Some(client)).map(is_admitted)).collect()
}

/// Returns, for each case, whether Envoy loads a cluster that presents the case's certificate.
pub fn load_for_backends(version: EnvoyVersion, cases: &[Case]) -> Vec<Result<(), String>> {
    let cluster = |(index, case): (usize, &Case)| {
        let socket = typed("transport_sockets.tls.v3.UpstreamTlsContext", presenting(&case.certificates, &case.key));
        json!({"@type": CDS, "name": format!("case{index}"), "transport_socket": socket})
    };
    let direct = Direct::start(version, "cds_config", |_| cases.iter().enumerate().map(cluster).collect());
    let loaded = direct.envoy.admin("/clusters").body;
    let verdict = |index| loaded.contains(&format!("case{index}::")).then_some(()).ok_or("rejected".to_owned());
    (0..cases.len()).map(verdict).collect()
}

pub fn chain_at(port: u16, sni: &str) -> Result<Chain, String> {
    let socket = TcpStream::connect(("127.0.0.1", port)).map_err(|error| error.to_string())?;
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    handshake(socket, sni, None).map(chain_of)
}

type Tls<S> = StreamOwned<ClientConnection, S>;

fn chain_of<S: Read + Write>(tls: Tls<S>) -> Chain {
    tls.conn.peer_certificates().unwrap().to_vec()
}

fn handshake<S: Read + Write>(mut socket: S, sni: &str, identity: Option<&Leaf>) -> Result<Tls<S>, String> {
    let builder = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions().unwrap();
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(TrustingAll));
    let config = match identity {
        Some(leaf) => builder.with_client_auth_cert(leaf.chain(), leaf.private_key()).unwrap(),
        None => builder.with_no_client_auth(),
    };
    let mut tls = ClientConnection::new(config.into(), sni.to_owned().try_into().unwrap()).unwrap();
    while tls.is_handshaking() {
        tls.complete_io(&mut socket).map_err(|error| format!("the handshake fails: {error}"))?;
    }
    Ok(StreamOwned::new(tls, socket))
}

/// This verifier accepts any certificate, because the tests ask what Envoy serves and not what a client trusts.
#[derive(Debug)]
struct TrustingAll;

type Verified = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for TrustingAll {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Verified {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Verified {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        // The client offers every scheme of RFC 8446, so that it is never the reason why a handshake fails.
        [0x0403, 0x0503, 0x0603].into_iter().chain(0x0804..=0x080b).map(SignatureScheme::from).collect()
    }
}
