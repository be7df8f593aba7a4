//! Provides a TLS client whose SNI can differ from its `Host` header.

use std::{
    io::{self, BufReader, Write},
    net::TcpStream,
    sync::Arc,
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::{Authority, DEADLINE, Envoy, Leaf, Reply, authority::crypto, envoy::split, eventually, http::read_reply};

#[derive(Clone)]
pub struct TlsClient(pub(super) Arc<ClientConfig>);

impl TlsClient {
    pub fn trusting(authority: &Authority) -> Self {
        Self::new(&authority.pem(), None)
    }

    pub fn new(roots: &str, identity: Option<&Leaf>) -> Self {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(CertificateDer::pem_slice_iter(roots.as_bytes()).flatten());
        let builder = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions().unwrap();
        let builder = builder.with_root_certificates(store);
        let mut config = match identity {
            Some(leaf) => builder.with_client_auth_cert(leaf.chain(), leaf.private_key()).unwrap(),
            None => builder.with_no_client_auth(),
        };
        config.resumption = rustls::client::Resumption::disabled();
        Self(config.into())
    }

    pub fn config(&self) -> Arc<ClientConfig> {
        self.0.clone()
    }

    pub fn connect(&self, port: u16, sni: &str) -> io::Result<TlsConnection> {
        let mut socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_read_timeout(Some(DEADLINE))?;
        let mut tls = ClientConnection::new(self.0.clone(), sni.to_owned().try_into().unwrap()).unwrap();
        tls.complete_io(&mut socket)?;
        Ok(TlsConnection(BufReader::new(StreamOwned::new(tls, socket))))
    }

    /// Sends a GET on a new connection. A target is `host/path`, or `sni>host/path`.
    pub fn get(&self, envoy: &Envoy, target: &str) -> Reply {
        self.get_at(envoy.port, target)
    }

    pub fn get_at(&self, port: u16, target: &str) -> Reply {
        let (sni, target) = target.split_once('>').unwrap_or((split(target).0, target));
        self.connect(port, sni).map_or_else(failure, |mut connection| connection.get(target))
    }

    #[track_caller]
    pub fn expect(&self, envoy: &Envoy, target: &str, outcome: &str) -> Reply {
        eventually(&format!("{outcome} for {target}"), || self.get(envoy, target), |reply| reply.outcome() == outcome)
    }

    /// Asserts each outcome without waiting. A failed handshake has the outcome `0`.
    #[track_caller]
    pub fn assert(&self, envoy: &Envoy, expectations: &[(&str, &str)]) {
        for (target, outcome) in expectations {
            let reply = self.get(envoy, target);
            assert_eq!(reply.outcome(), *outcome, "{target}: {reply:?}");
        }
    }

    #[track_caller]
    pub fn await_certificate(&self, envoy: &Envoy, sni: &str, leaf: &Leaf) {
        let is_shown = || self.connect(envoy.port, sni).is_ok_and(|it| it.certificate() == leaf.chain()[0]);
        eventually(&format!("the certificate of {sni}"), is_shown, |is_shown| *is_shown);
    }
}

fn failure(error: io::Error) -> Reply {
    Reply { body: error.to_string(), ..Reply::default() }
}

pub struct TlsConnection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl TlsConnection {
    pub fn certificate(&self) -> CertificateDer<'static> {
        self.0.get_ref().conn.peer_certificates().unwrap()[0].clone()
    }

    /// Asserts that the backend answers, and that Envoy is not draining this connection.
    #[track_caller]
    pub fn assert_alive(&mut self, target: &str) {
        let reply = self.get(target);
        assert_eq!((reply.status, reply.header("connection")), (200, None), "{reply:?}");
    }

    pub fn get(&mut self, target: &str) -> Reply {
        let (host, path) = split(target);
        self.send(&format!("GET {path} HTTP/1.1\r\nhost: {host}\r\n\r\n"))
    }

    /// `head` is a whole request without a body.
    pub fn send(&mut self, head: &str) -> Reply {
        self.0.get_mut().write_all(head.as_bytes()).and_then(|()| read_reply(&mut self.0)).unwrap_or_else(failure)
    }
}
