//! The routes that come before all others of a host: redirects to HTTPS, and the check of client certificates.
//!
//! A certificate is checked in the handshake, which SNI chooses, while `Host` chooses the route. So each filter chain
//! marks its requests with the check that they passed, and a host refuses any other mark.

use super::{
    action, answer,
    route::{for_everything, tested},
};
use crate::model::{
    ClientCheck, ClientValidation, DnsName, Door, DoorUse, Guard, GuardAnswer, Guards, HeaderTest, Host, PublicAddress,
    Redirect, ValueMatch, Zone,
    arm::{AUTHORITY_HEADER, PATH_HEADER},
};

pub const MARK_HEADER: &str = "x-fleetgate-connection";
/// A plain request has no mark, or this one if it came by a listener of an earlier release that is still draining.
pub const PLAIN_MARK: &str = "plain";
pub const SCHEME_HEADER: &str = "x-forwarded-proto";

/// A certificate authority fetches this over plain HTTP, before the host has a certificate (RFC 8555, 8.3).
const ACME_CHALLENGE: &str = r"/\.well-known/acme-challenge/[A-Za-z0-9_-]+";

/// Domains with equal checks share a mark, and so a browser's connection.
pub fn tls_mark(validation: Option<&ClientValidation>) -> String {
    validation.map_or("tls".to_owned(), |ClientValidation { roots, is_required, allowed_names }| {
        let description = format!("{roots} {is_required} {}", allowed_names.join(" "));
        let hash = ring::digest::digest(&ring::digest::SHA256, description.as_bytes());
        hash.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    })
}

/// A part of a virtual host.
pub fn routes(guards: &[Guard], public: &PublicAddress) -> Vec<u8> {
    let encode = |Guard { tests, answer }: &Guard| {
        let (headers, refusal) = (tests.iter().map(tested).collect(), action::status(answer.status()));
        match answer {
            GuardAnswer::ToHttps { is_for_any_host } => {
                let location = answer::location_part(&Redirect::TO_HTTPS, *is_for_any_host, public);
                for_everything("https-redirect", headers, action::redirecting(&Redirect::TO_HTTPS), &location)
            }
            GuardAnswer::OtherListener => for_everything("misdirected", headers, refusal, &[]),
            _ => for_everything("client-certificate", headers, refusal, &[]),
        }
    };
    guards.iter().flat_map(encode).collect()
}

/// A browser may try a connection that it opened for another door.
pub fn of_door(door: &Door, usage: &DoorUse) -> Option<Guard> {
    let tests = vec![HeaderTest::is(MARK_HEADER, door.hostname.as_str()).negated()];
    (*usage != DoorUse::Http).then_some(Guard { tests, answer: GuardAnswer::OtherListener })
}

pub fn of_host(host: &Host, guards: &Guards) -> Vec<Guard> {
    let is_challenge = || HeaderTest::new(PATH_HEADER, ACME_CHALLENGE.parse().ok().map(ValueMatch::Regex));
    let redirect = |name: Option<HeaderTest>| Guard {
        // A wildcard's redirect keeps the name that it was asked for.
        answer: GuardAnswer::ToHttps { is_for_any_host: name.is_none() && *host == Host::any() },
        tests: [HeaderTest::is(SCHEME_HEADER, "http")]
            .into_iter()
            .chain(name)
            .chain([is_challenge().negated()])
            .collect(),
    };
    let mut all: Vec<_> = names_to_redirect(host, guards).into_iter().map(redirect).collect();
    let own = guards.zone_of(host);
    let is_further_in = |zone: &&Zone| own.is_none_or(|own| !std::ptr::eq(own, *zone));
    let inner = guards.zones.iter().take_while(is_further_in);
    let inner: Vec<_> = inner.filter(|zone| zone.domain.as_ref().is_some_and(|it| host.may_reach(it))).collect();
    for (index, zone) in inner.iter().copied().chain(own).enumerate() {
        let within = zone.domain.as_ref().filter(|_| index < inner.len()).map(under);
        let nested = inner[..index].iter().filter_map(|it| it.domain.as_ref());
        let nested = nested.filter(|it| zone.domain.as_ref().is_none_or(|outer| it.is_within(outer)));
        let names: Vec<_> = within.into_iter().chain(nested.map(|domain| under(domain).negated())).collect();
        let with_names = |(marks, answer)| Guard { tests: [marks, names.clone()].concat(), answer };
        all.extend(refusals(&zone.check).into_iter().map(with_names));
    }
    all
}

/// `None` stands for all of the host's names.
fn names_to_redirect(host: &Host, guards: &Guards) -> Vec<Option<HeaderTest>> {
    if guards.redirects_every_host
        || guards.https_hosts.contains(host)
        || guards.https_domains.iter().any(|domain| host.is_within(domain))
    {
        return vec![None];
    }
    let exact = guards.https_hosts.iter().filter(|name| host.is_wildcard() && !name.is_wildcard());
    let domains = guards.https_domains.iter().filter(|domain| host.may_reach(domain));
    exact.map(|name| authority("", name)).chain(domains.map(under)).map(Some).collect()
}

fn refusals(check: &ClientCheck) -> Vec<(Vec<HeaderTest>, GuardAnswer)> {
    let Some(validation) = check.validation() else { return vec![(Vec::new(), GuardAnswer::UnusableCheck)] };
    let marked = |mark: &str| HeaderTest::is(MARK_HEADER, mark);
    // Even where a certificate is optional, one that another authority vouched for must not pass as this one's.
    let is_unchecked = marked(&tls_mark(Some(validation))).negated();
    let misdirected = vec![HeaderTest::new(MARK_HEADER, None), is_unchecked.clone(), marked(PLAIN_MARK).negated()];
    let plain = validation.is_required.then(|| (vec![is_unchecked], GuardAnswer::NoCertificate));
    [(misdirected, GuardAnswer::OtherCheck)].into_iter().chain(plain).collect()
}

fn under(domain: &DnsName) -> HeaderTest {
    authority(r"(?:.*\.)?", &domain.into())
}

fn authority(start: &str, name: &Host) -> HeaderTest {
    let pattern = format!(r"(?i){start}{}\.*(?::.*)?", regex_syntax::escape(name.as_str())).parse().ok();
    HeaderTest::new(AUTHORITY_HEADER, pattern.map(ValueMatch::Regex))
}
