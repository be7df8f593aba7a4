//! Builds the headers that ingress-nginx gives a request and its response, by default and by annotation.

use super::{annotations::Annotations, client_check::ClientCheck, hosts::HostSettings, snippets, values};
use crate::{
    common::{Invalid, invalid},
    ir::{ComputedHeader, HeaderMode, HeaderModifier, HeaderModifiers, Host, Interpolation, Part},
};

/// `is_only_https` tells that every request over HTTP is redirected.
pub fn read(
    annotations: &mut Annotations,
    host: &Host,
    of_host: &HostSettings,
    is_only_https: bool,
) -> HeaderModifiers {
    let mut headers = if annotations.is_of_nginx {
        defaults(annotations, of_host.has_tls, is_only_https)
    } else {
        HeaderModifiers::default()
    };
    describe_client(&mut headers.request, of_host.client_check.as_deref());
    set_from_config_map(annotations, "proxy-set-headers", &mut headers.request, values::interpolation);
    set_from_config_map(annotations, "add-headers", &mut headers.response, values::interpolation);
    annotations.get("hide-headers", |text| {
        values::tokens(text)?
            .iter()
            .try_for_each(|it| snippets::set(&mut headers.response, it.as_str(), Interpolation(Vec::new())))
    });
    annotations.get("x-forwarded-prefix", |it| {
        snippets::set(&mut headers.request, "x-forwarded-prefix", values::interpolation(it)?)
    });
    headers.host = annotations.get("upstream-vhost", snippets::host_header).flatten();

    let [of_servers, of_locations] = ["server-snippet", "location-snippet"]
        .map(|it| annotations.of_config_map(it, |_, text| Ok(snippets::parse(text)?)));
    let own = annotations.get("configuration-snippet", snippets::parse);
    for snippet in
        [of_servers.as_ref(), of_host.headers.as_deref(), own.as_ref(), of_locations.as_ref()].into_iter().flatten()
    {
        extend(&mut headers.request, &snippet.request);
        extend(&mut headers.response, &snippet.response);
        headers.host = snippet.host.clone().or(headers.host.take());
    }
    // ingress-nginx reads no variable in these headers.
    set_from_config_map(annotations, "custom-headers", &mut headers.response, |it| {
        values::interpolation(&it.replace('$', "")).map(|_| Interpolation::text(it))
    });
    for header in headers.request.computed.iter_mut().chain(&mut headers.response.computed) {
        header.value = header.value.on(host);
    }
    headers
}

pub fn by_default(name: &str, value: impl Into<Interpolation>, mode: HeaderMode) -> Option<ComputedHeader> {
    Some(ComputedHeader { name: name.parse().ok()?, value: value.into(), mode, is_default: true })
}

fn defaults(annotations: &mut Annotations, has_tls: bool, is_only_https: bool) -> HeaderModifiers {
    let by_scheme = |over_http: &str, over_https: &str| {
        if is_only_https { Part::Text(over_https.to_owned()) } else { Part::by_scheme(over_http, over_https) }
    };
    let keeps_proxies = annotations.is_on("compute-full-forwarded-for");
    let request = [
        "x-forwarded-for"
            .parse()
            .ok()
            .and_then(|it| by_default("x-original-forwarded-for", Part::Header(it), HeaderMode::Set)),
        by_default("x-forwarded-for", Part::ClientAddress, HeaderMode::Set).filter(|_| !keeps_proxies),
        by_default("x-real-ip", Part::ClientAddress, HeaderMode::Set),
        // Only a trusted proxy can have sent these two.
        by_default("x-forwarded-host", Part::Authority, HeaderMode::AddIfAbsent),
        by_default("x-forwarded-port", by_scheme("80", "443"), HeaderMode::AddIfAbsent),
        by_default("x-forwarded-scheme", Part::Scheme, HeaderMode::Set),
        by_default("x-scheme", Part::Scheme, HeaderMode::Set),
    ];
    let hsts = hsts(annotations).filter(|_| has_tls);
    let hsts = hsts.and_then(|it| by_default("strict-transport-security", by_scheme("", &it), HeaderMode::Set));
    HeaderModifiers {
        // A CGI server would take `Proxy` for its own proxy setting.
        request: HeaderModifier {
            computed: request.into_iter().flatten().collect(),
            remove: Vec::from_iter("proxy".parse()),
            ..Default::default()
        },
        response: HeaderModifier { computed: Vec::from_iter(hsts), ..Default::default() },
        host: None,
    }
}

fn hsts(annotations: &mut Annotations) -> Option<String> {
    const YEAR: u64 = 365 * 86_400;
    let seconds = annotations.get("hsts-max-age", values::seconds).map_or(YEAR, |it| it.as_secs());
    let subdomains =
        if annotations.flag("hsts-include-subdomains") == Some(false) { "" } else { "; includeSubDomains" };
    let preload = if annotations.is_on("hsts-preload") { "; preload" } else { "" };
    (annotations.flag("hsts") != Some(false)).then(|| format!("max-age={seconds}{subdomains}{preload}"))
}

/// Sets the headers that describe the client's certificate, and removes any that the client sent itself.
pub fn describe_client(request: &mut HeaderModifier, check: Option<&ClientCheck>) {
    let Some(check) = check else { return };
    let headers = [
        ("ssl-client-verify", Some(Part::ClientVerification)),
        ("ssl-client-subject-dn", Some(Part::ClientSubject)),
        ("ssl-client-issuer-dn", Some(Part::ClientIssuer)),
        ("ssl-client-cert", check.passes_certificate.then_some(Part::ClientCertificate)),
    ];
    for (name, part) in headers {
        // nginx drops a header with `_` in its name, which many servers would take for this one.
        let spellings = name.split('-').skip(1).fold(vec!["ssl".to_owned()], |starts, word| {
            starts.iter().flat_map(|start| ['-', '_'].map(|mark| format!("{start}{mark}{word}"))).collect()
        });
        request.remove.extend(spellings.iter().filter_map(|it| it.parse().ok()));
        let header = part.and_then(|it| by_default(name, it, HeaderMode::Set));
        request.computed.extend(header.map(|it| ComputedHeader { is_default: false, ..it }));
    }
}

/// Applies the changes of `later` after those of `side`.
pub fn extend(side: &mut HeaderModifier, later: &HeaderModifier) {
    let is_replaced = |name| {
        later.remove.contains(name) || later.computed.iter().any(|it| it.mode == HeaderMode::Set && it.name == *name)
    };
    side.computed = side.computed.iter().filter(|it| !is_replaced(&it.name)).chain(&later.computed).cloned().collect();
    side.remove.extend(later.remove.iter().cloned());
}

/// Sets a header for each entry of the ConfigMap that an annotation or a key names.
pub fn set_from_config_map(
    annotations: &mut Annotations,
    name: &str,
    side: &mut HeaderModifier,
    parse: impl Fn(&str) -> Result<Interpolation, Invalid>,
) {
    let is_of_fleet = !annotations.has(name);
    let namespace = if is_of_fleet { annotations.config_map_namespace() } else { annotations.ingress.namespace() };
    annotations.look_up(name, |surroundings, text| {
        let entries = surroundings.config_map(&values::object_name(text, namespace)?, is_of_fleet)?;
        if entries.len() > values::MAX_ENTRIES {
            invalid!("the ConfigMap has more than {} headers; remove some", values::MAX_ENTRIES)?;
        }
        Ok(entries.iter().try_for_each(|(name, value)| snippets::set(side, name, parse(value.trim())?))?)
    });
}
