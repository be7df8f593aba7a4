//! The routes that come before all others of a host: redirects to HTTPS, and the check of client certificates.
//!
//! A certificate is checked in the handshake, which SNI chooses, while `Host` chooses the route. So each filter chain
//! marks its requests with the check that they passed, and a host refuses any other mark.

use envoy_types::pb::envoy::config::route::v3::{
    HeaderMatcher, header_matcher::HeaderMatchSpecifier, route::Action as EnvoyAction,
};

use super::{
    action, answer,
    route::{by_regex, for_everything, header},
};
use crate::model::{
    ClientCheck, ClientValidation, DnsName, Guards, Host, PublicAddress, Redirect, RedirectStatus, Scheme, Zone,
};

pub const MARK_HEADER: &str = "x-fleetgate-connection";
pub const PLAIN_MARK: &str = "plain";

const MISDIRECTED: u32 = 421;
const TO_HTTPS: Redirect = Redirect {
    scheme: Some(Scheme::Https),
    host: None,
    port: None,
    path: None,
    status: RedirectStatus::MovedPermanently,
    strip_query: false,
};

/// Domains with equal checks share a mark, and so a browser's connection.
pub fn tls_mark(validation: Option<&ClientValidation>) -> String {
    validation.map_or("tls".to_owned(), |ClientValidation { roots, is_required, allowed_names }| {
        let description = format!("{roots} {is_required} {}", allowed_names.join(" "));
        let hash = ring::digest::digest(&ring::digest::SHA256, description.as_bytes());
        hash.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    })
}

/// A part of the host's virtual host.
pub fn guards(host: &Host, guards: &Guards, public: &PublicAddress) -> Vec<u8> {
    let mut routes = Vec::new();
    for name in names_to_redirect(host, guards) {
        // A wildcard's redirect keeps the name that it was asked for.
        let location = answer::location_part(&TO_HTTPS, name.is_none() && *host == Host::any(), public);
        let headers = [header("x-forwarded-proto", Some("http"))].into_iter().chain(name).collect();
        routes.extend(for_everything("https-redirect", headers, action::redirecting(&TO_HTTPS), &location));
    }
    let own = guards.zone_of(host);
    let is_further_in = |zone: &&Zone| own.is_none_or(|own| !std::ptr::eq(own, *zone));
    let inner = guards.zones.iter().take_while(is_further_in);
    let inner: Vec<_> = inner.filter(|zone| zone.domain.as_ref().is_some_and(|it| host.may_reach(it))).collect();
    for (index, zone) in inner.iter().copied().chain(own).enumerate() {
        let within = zone.domain.as_ref().filter(|_| index < inner.len()).map(under);
        let nested = inner[..index].iter().filter_map(|it| it.domain.as_ref());
        let nested = nested.filter(|it| zone.domain.as_ref().is_none_or(|outer| it.is_within(outer)));
        let names: Vec<_> = within.into_iter().chain(nested.map(|domain| not(under(domain)))).collect();
        for (marks, action) in refusals(&zone.check) {
            routes.extend(for_everything("client-certificate", [marks, names.clone()].concat(), action, &[]));
        }
    }
    routes
}

/// A part of a virtual host that refuses the requests of every other filter chain.
pub fn only_from(mark: &str) -> Vec<u8> {
    for_everything("misdirected", vec![not(header(MARK_HEADER, Some(mark)))], action::status(MISDIRECTED), &[])
}

/// `None` stands for all of the host's names.
fn names_to_redirect(host: &Host, guards: &Guards) -> Vec<Option<HeaderMatcher>> {
    if guards.https_hosts.contains(host) || guards.https_domains.iter().any(|domain| host.is_within(domain)) {
        return vec![None];
    }
    let exact = guards.https_hosts.iter().filter(|name| host.is_wildcard() && !name.is_wildcard());
    let domains = guards.https_domains.iter().filter(|domain| host.may_reach(domain));
    exact.map(|name| authority("", name)).chain(domains.map(under)).map(Some).collect()
}

fn refusals(check: &ClientCheck) -> Vec<(Vec<HeaderMatcher>, EnvoyAction)> {
    let Some(validation) = check.validation() else { return vec![(Vec::new(), action::status(500))] };
    let marked = |mark: &str| header(MARK_HEADER, Some(mark));
    // Even where a certificate is optional, one that another authority vouched for must not pass as this one's.
    let misdirected = vec![not(marked(&tls_mark(Some(validation)))), not(marked(PLAIN_MARK))];
    let plain = validation.is_required.then(|| (vec![marked(PLAIN_MARK)], action::status(403)));
    [(misdirected, action::status(MISDIRECTED))].into_iter().chain(plain).collect()
}

fn not(matcher: HeaderMatcher) -> HeaderMatcher {
    HeaderMatcher { invert_match: true, treat_missing_header_as_empty: true, ..matcher }
}

fn under(domain: &DnsName) -> HeaderMatcher {
    authority(r"(?:.*\.)?", &domain.into())
}

fn authority(start: &str, name: &Host) -> HeaderMatcher {
    let pattern = format!(r"(?i){start}{}\.*(?::.*)?", regex_syntax::escape(name.as_str())).parse().ok();
    let matcher = pattern.as_ref().map(by_regex);
    HeaderMatcher {
        header_match_specifier: matcher.map(HeaderMatchSpecifier::StringMatch),
        ..header(":authority", None)
    }
}
