//! Reads the annotations that decide how Envoy connects to a backend, and which of its endpoints gets a request.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::{ServiceBackend, annotations::Annotations, client_check::max_depth, snippets, values};
use crate::{
    common::{Invalid, invalid, text::quoted},
    compile::{fields::header_name, fleet::tls::CIPHERS},
    ir::{
        Applied, Backend, BackendSetting, CookieAttributes, DnsName, HashKey, Host, Interpolation, LoadBalancer,
        Mirror, MirrorRequest, Part, RouteBackendSettings, SecretRef, Session, TlsSettings, TlsVersion, Transport,
        Upstream, UpstreamTls,
    },
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Protocol {
    #[default]
    Http,
    Https,
    Grpc,
    Grpcs,
    /// The backend gets the scheme that the client used.
    OfRequest,
}

impl Protocol {
    pub fn read(annotations: &mut Annotations) -> Self {
        let choices = [
            ("HTTP", Self::Http),
            ("HTTPS", Self::Https),
            ("GRPC", Self::Grpc),
            ("GRPCS", Self::Grpcs),
            ("AUTO_HTTP", Self::OfRequest),
        ];
        let written = annotations.get("backend-protocol", |text| match text.to_ascii_uppercase().as_str() {
            "FCGI" | "AJP" => invalid!("Envoy speaks neither FastCGI nor AJP; put an HTTP server in the backend's pod"),
            _ => values::one_of(&choices)(text),
        });
        match (written.unwrap_or_default(), annotations.is_on("ssl-passthrough")) {
            (Self::Grpcs, _) => Self::Grpcs,
            (_, true) => Self::Https,
            (written, false) => written,
        }
    }

    pub fn is_grpc(self) -> bool {
        matches!(self, Self::Grpc | Self::Grpcs)
    }
}

/// A canary has its own balancing, and takes all else from the Ingress that it joins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Balancing {
    balancer: Option<Applied<BackendSetting>>,
    pub hash_keys: Vec<HashKey>,
}

impl Balancing {
    pub fn read(annotations: &mut Annotations) -> Self {
        let hash_keys = annotations.get("upstream-hash-by", hash_keys).unwrap_or_default();
        let balancer = match hash_keys.first() {
            Some(key) => Some(("upstream-hash-by", LoadBalancer::ConsistentHash(key.clone()))),
            None => annotations.get("load-balance", values::one_of(&[("round_robin", false), ("ewma", true)])).map(
                |is_ewma| {
                    (
                        "load-balance",
                        if is_ewma {
                            LoadBalancer::LeastRequest { slow_start: None }
                        } else {
                            LoadBalancer::RoundRobin { slow_start: None }
                        },
                    )
                },
            ),
        };
        let applied =
            |(name, it)| Applied { source: annotations.source(name), setting: BackendSetting::LoadBalancer(it).into() };
        Self { balancer: balancer.map(applied), hash_keys }
    }
}

/// The text between the variables does not change which requests hash alike.
fn hash_keys(text: &str) -> Result<Vec<HashKey>, Invalid> {
    let names = text
        .split('$')
        .skip(1)
        .filter_map(|it| it.trim_start_matches('{').split(|it: char| !it.is_ascii_alphanumeric() && it != '_').next());
    let key = |name: &str| match (name, name.split_once('_')) {
        ("request_uri", _) => Ok(HashKey::Path),
        ("host" | "http_host", _) => Ok(HashKey::Host),
        ("remote_addr" | "binary_remote_addr", _) => Ok(HashKey::ClientIp),
        (_, Some(("http", header))) => header_name(&header.replace('_', "-")).map(HashKey::Header),
        (_, Some(("cookie", cookie))) => cookie.parse().map(HashKey::Cookie),
        (_, Some(("arg", parameter))) => parameter.parse().map(HashKey::QueryParameter),
        _ => invalid!(
            "Envoy cannot hash by {}; use `$request_uri`, `$host`, `$remote_addr`, `$http_NAME`, `$cookie_NAME` or `$arg_NAME`",
            quoted(name)
        ),
    };
    match names.take(values::MAX_ENTRIES).map(key).collect::<Result<Vec<_>, _>>()? {
        keys if keys.is_empty() => invalid!("this has no variable to hash by; write one such as `$request_uri`"),
        keys => Ok(keys),
    }
}

pub fn upstream(
    annotations: &mut Annotations,
    service: &ServiceBackend,
    protocol: Protocol,
    balancing: &Balancing,
) -> Upstream {
    let address = annotations.is_on("service-upstream").then_some(service.cluster_ip).flatten();
    let timeout = annotations.get("proxy-connect-timeout", values::seconds).filter(|it| !it.is_zero());
    let timeout = timeout.map(|it| Applied {
        source: annotations.source("proxy-connect-timeout"),
        setting: BackendSetting::ConnectTimeout(it).into(),
    });
    let settings: Arc<[_]> = balancing.balancer.iter().cloned().chain(timeout).collect();
    let route_settings = (!settings.is_empty())
        .then(|| RouteBackendSettings { id: xxh3_64(format!("{settings:?}").as_bytes()), settings });
    let upstream = Upstream {
        is_http2: (protocol.is_grpc() || (service.wants_http2 && !annotations.is_of_nginx)).then_some(true),
        tls: matches!(protocol, Protocol::Https | Protocol::Grpcs).then(|| tls(annotations, service).into()),
        route_settings: route_settings.map(Arc::new),
        ..address.map_or_else(|| service.backend(), |it| Backend::Ip(it, service.port)).into()
    };
    if upstream.cluster_name().len() > Upstream::MAX_CLUSTER_NAME_LEN {
        annotations.refuse(
            "proxy-ssl-secret",
            "the names of the Service, the server and the Secret are too long together; shorten one",
        );
    }
    upstream
}

fn tls(annotations: &mut Annotations, service: &ServiceBackend) -> UpstreamTls {
    let namespace = annotations.ingress.namespace();
    let secret = annotations.look_up("proxy-ssl-secret", |surroundings, text| {
        let name = values::object_name(text, namespace)?;
        let (roots, client) = (SecretRef::Roots(name.clone()), SecretRef::ClientCertificate(name));
        // The Secret needs only one of the two, and ingress-nginx too does without a certificate that it cannot read.
        match (surroundings.check_secret(&roots), surroundings.check_secret(&client)) {
            (Err(refusal), Err(_)) => Err(refusal),
            (has_roots, has_client) => Ok((has_roots.map(|()| roots), has_client.ok().map(|()| client))),
        }
    });
    let (roots, client) = secret.unzip();
    let roots = roots
        .filter(|_| annotations.is_on("proxy-ssl-verify"))
        .and_then(|roots| roots.map_err(|refusal| annotations.refuse("proxy-ssl-verify", refusal.message)).ok());
    let versions = [
        ("TLSv1", TlsVersion::V1_0),
        ("TLSv1.1", TlsVersion::V1_1),
        ("TLSv1.2", TlsVersion::V1_2),
        ("TLSv1.3", TlsVersion::V1_3),
    ];
    let versions =
        annotations.get("proxy-ssl-protocols", |it| values::list(it, 8, values::one_of(&versions))).unwrap_or_default();
    let known_ciphers = |text: &str| {
        Ok(text
            .split([':', ',', ' '])
            .filter(|it| CIPHERS.contains(it))
            .take(CIPHERS.len())
            .map(String::from)
            .collect())
    };
    let name = annotations
        .get("proxy-ssl-name", str::parse::<DnsName>)
        .map_or_else(|| service.backend().host_name(), |it| it.to_string());
    UpstreamTls {
        server_name: name.trim_end_matches('.').to_owned(),
        max_depth: roots.is_some().then(|| max_depth(annotations, "proxy-ssl-verify-depth")),
        roots,
        other_names: Vec::new(),
        client: client.flatten(),
        omits_sni: !annotations.is_on("proxy-ssl-server-name"),
        settings: TlsSettings {
            min_version: versions.iter().min().copied(),
            max_version: versions.iter().max().copied(),
            ciphers: annotations.get("proxy-ssl-ciphers", known_ciphers).unwrap_or_default(),
        },
    }
}

/// `path` is the cookie's default path.
pub fn session(
    annotations: &mut Annotations,
    path: &str,
    is_only_https: bool,
    canary_ignores_it: bool,
) -> Option<Session> {
    annotations.get("affinity", values::one_of(&[("cookie", ())]))?;
    annotations.get("affinity-mode", values::one_of(&[("balanced", ()), ("persistent", ())]));
    annotations.flag("session-cookie-change-on-failure");
    let attribute = |text: &str| match text.len() <= 1024 && text.bytes().all(|it| it.is_ascii_graphic() && it != b';')
    {
        true => Ok(text.to_owned()),
        false => invalid!("{} cannot be part of a cookie; write it without a space or `;`", quoted(text)),
    };
    let same_site = annotations
        .get("session-cookie-samesite", values::one_of(&[("None", "None"), ("Lax", "Lax"), ("Strict", "Strict")]));
    let others = [
        annotations.get("session-cookie-domain", attribute).map(|it| ("Domain", it)),
        same_site.map(|it| ("SameSite", it.to_owned())),
        (annotations.is_on("session-cookie-secure") || is_only_https).then(|| ("Secure", String::new())),
    ];
    let attributes = CookieAttributes {
        path: annotations.get("session-cookie-path", attribute).or_else(|| attribute(path).ok()),
        others: others.into_iter().flatten().collect(),
        ignores_split: ignores_sessions(annotations) || canary_ignores_it,
    };
    let [max_age, expires] =
        ["session-cookie-max-age", "session-cookie-expires"].map(|it| annotations.get(it, values::seconds));
    let name = annotations.get("session-cookie-name", str::parse).or("INGRESSCOOKIE".parse().ok())?;
    Some(Session::Cookie { name, max_age: max_age.or(expires).filter(|it| !it.is_zero()), attributes })
}

pub fn mirror(annotations: &mut Annotations, host: &Host) -> Option<Mirror> {
    let (mut url, upstream) = annotations.look_up("mirror-target", |surroundings, text| {
        let (url, upstream) = values::called_url(text, host, Transport::ToMirror)?;
        surroundings.permit(&upstream.backend).map(|()| (url, upstream))
    })?;
    if let Some(name) = annotations.get("mirror-host", snippets::host_header) {
        url = with_authority(&url, name.map_or(Part::Authority, |it| Part::Text(it.to_string())));
    }
    let has_body = annotations.flag("mirror-request-body") != Some(false);
    Some(Mirror { upstream, per_million: 1_000_000, request: Some(MirrorRequest { url, has_body }.into()) })
}

/// The URL's scheme and server are plain text.
fn with_authority(Interpolation(parts): &Interpolation, authority: Part) -> Interpolation {
    let (texts, rest) = parts.split_at(parts.iter().take_while(|it| matches!(it, Part::Text(_))).count());
    let start = Interpolation(texts.to_vec()).as_literal().unwrap_or_default();
    let (scheme, after) = start.split_once("://").unwrap_or_default();
    let path = after.find(['/', '?']).map_or("", |at| &after[at..]);
    Interpolation([&[Part::Text(format!("{scheme}://")), authority, Part::Text(path.to_owned())], rest].concat())
}

pub fn ignores_sessions(annotations: &mut Annotations) -> bool {
    annotations.get("affinity-canary-behavior", values::one_of(&[("sticky", false), ("legacy", true)])) == Some(true)
}
