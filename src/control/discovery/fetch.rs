//! Reads one provider's discovery document. The URL comes from a policy, so the request goes only by HTTPS and only to a
//! public address, follows no redirect, and is bounded in size and time.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{Request, StatusCode, Uri, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;

use crate::{
    common::text::printable,
    engine::{Discovered, WantedDiscovery},
    ir::Cidr,
    pem,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DOCUMENT_BYTES: usize = 256 << 10;

/// These ranges hold a cloud's metadata service, and are never allowed.
const LINK_LOCAL: [&str; 3] = ["169.254.0.0/16", "fe80::/10", "fd00:ec2::254"];
/// These are the ranges of IANA's special-purpose registries that are not reachable from the internet, and those that
/// translate to IPv4.
const PRIVATE: [&str; 20] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    "::/96",
    "64:ff9b::/32",
    "100::/64",
    "2001::/32",
    "2001:db8::/32",
    "2002::/16",
    "fc00::/7",
    "fec0::/10",
];

/// The error completes the sentence "the provider's endpoints are unknown, since …".
pub async fn fetch(wanted: &WantedDiscovery, allows_private: bool) -> Result<Discovered, String> {
    let url = format!("{}/.well-known/openid-configuration", wanted.issuer.trim_end_matches('/'));
    let fetched = tokio::time::timeout(TIMEOUT, get(&url, wanted, allows_private)).await;
    let body = fetched.unwrap_or_else(|_| Err(format!("there was no answer within {TIMEOUT:?}")));
    let document = body
        .and_then(|body| serde_json::from_slice(&body).map_err(|_| "the answer is no discovery document".to_owned()));
    document.map_err(|cause| {
        format!(
            "{url} cannot be read: {}; correct `issuer`, or write `authorizationEndpoint` and `tokenEndpoint`",
            printable(&cause, 200)
        )
    })
}

fn refusal_of(address: IpAddr, allows_private: bool) -> Option<&'static str> {
    let is_in = |ranges: &[&str]| ranges.iter().any(|it| it.parse::<Cidr>().is_ok_and(|it| it.covers(address.into())));
    if is_in(&LINK_LOCAL) {
        return Some("its address is link-local, or a cloud's metadata service");
    }
    (!allows_private && is_in(&PRIVATE))
        .then_some("its address is private, and fleetgate runs without --allow-private-issuers")
}

async fn get(url: &str, wanted: &WantedDiscovery, allows_private: bool) -> Result<Bytes, String> {
    let text = |error: &dyn std::fmt::Display| error.to_string();
    let (uri, host) = (url.parse::<Uri>().map_err(|it| text(&it))?, wanted.server.host_name());
    let addresses: Vec<SocketAddr> =
        lookup_host((host.as_str(), uri.port_u16().unwrap_or(443))).await.map_err(|it| text(&it))?.collect();
    // The connection goes to the addresses that were checked, so a second lookup cannot give another answer.
    addresses.iter().find_map(|it| refusal_of(it.ip(), allows_private)).map_or(Ok(()), Err)?;
    let socket = TcpStream::connect(&addresses[..]).await.map_err(|it| text(&it))?;

    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(wanted.roots.reveal()).flatten());
    let config = ClientConfig::builder_with_provider(pem::crypto()).with_safe_default_protocol_versions();
    let config = config.map_err(|it| text(&it))?.with_root_certificates(roots).with_no_client_auth();
    let connector = TlsConnector::from(Arc::new(config));
    let name = ServerName::try_from(host).map_err(|it| text(&it))?;
    let stream = connector.connect(name, socket).await.map_err(|it| text(&it))?;

    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(|it| text(&it))?;
    let request = Request::get(uri.path())
        .header(header::HOST, uri.authority().map_or("", |it| it.as_str()))
        .header(header::ACCEPT, "application/json")
        .header(header::USER_AGENT, "fleetgate")
        .body(Empty::<Bytes>::new())
        .map_err(|it| text(&it))?;
    let exchange = async move {
        let response = sender.send_request(request).await.map_err(|it| text(&it))?;
        if response.status() != StatusCode::OK {
            return Err(format!("the server answered {}", response.status().as_u16()));
        }
        let body = Limited::new(response.into_body(), MAX_DOCUMENT_BYTES).collect().await;
        body.map(|it| it.to_bytes()).map_err(|_| "the answer broke off, or is larger than 256 KiB".to_owned())
    };
    // The connection ends once the exchange has dropped its sender.
    tokio::join!(exchange, connection).0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_public_address_is_allowed_without_the_flag() {
        assert!(LINK_LOCAL.iter().chain(&PRIVATE).all(|it| it.parse::<Cidr>().is_ok()));
        let allowed = |address: &str| [false, true].map(|flag| refusal_of(address.parse().unwrap(), flag).is_none());
        for public in ["8.8.8.8", "2606:4700::1"] {
            assert_eq!(allowed(public), [true, true], "{public}");
        }
        for private in ["10.1.2.3", "127.0.0.1", "0.0.0.0", "::1", "::ffff:192.168.0.1", "fd12::1", "64:ff9b::a00:1"] {
            assert_eq!(allowed(private), [false, true], "{private}");
        }
        for link_local in ["169.254.1.1", "::ffff:169.254.1.1", "fe80::1"] {
            assert_eq!(allowed(link_local), [false, false], "{link_local}");
        }
    }
}
