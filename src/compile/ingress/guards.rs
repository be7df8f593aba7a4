//! Reads the annotations that guard an Ingress: its source ranges, its rate limits and its authentication.

use std::{sync::Arc, time::Duration};

use super::{annotations::Annotations, auth_url, client_check::ClientCheck, values};
use crate::{
    common::invalid,
    ir::{Check, Cidr, CountedBy, CredentialCheck, Guard, Host, IpFilter, Rate, RateLimit, RateLimitScope, SecretRef},
};

pub fn read(annotations: &mut Annotations, host: &Host, client_check: Option<&ClientCheck>) -> Arc<[Guard]> {
    let blocked = annotations.get("block-cidrs", values::cidrs).map(|deny| IpFilter { allow: Vec::new(), deny });
    let mut filter = Some(IpFilter {
        allow: ranges(annotations, "allowlist-source-range", "whitelist-source-range"),
        deny: annotations.get("denylist-source-range", values::cidrs).unwrap_or_default(),
    });
    filter.take_if(|it| it.allow.is_empty() && it.deny.is_empty());
    let of_service = auth_url::read(annotations, host, client_check).map(Check::ForwardAuth);
    let mut auth: Vec<Guard> =
        basic_auth(annotations).map(Check::Credentials).into_iter().chain(of_service).map(Guard::from).collect();
    if annotations.get("satisfy", values::one_of(&[("all", false), ("any", true)])) == Some(true) {
        match &mut auth[..] {
            [] => {}
            [only] => only.exempt_clients = filter.take_if(|it| !it.allow.is_empty()).map(Arc::new),
            _ => annotations.refuse("satisfy", "Envoy cannot let a request pass by either a password or `auth-url`; write `all`, or keep one of the two"),
        }
    }
    let subject = client_check.and_then(|it| it.subject.clone()).map(Check::ClientSubject);
    let first = blocked.into_iter().chain(filter).map(Check::Addresses).chain(subject).map(Guard::from);
    first.chain(rate_limits(annotations)).chain(auth).collect()
}

/// Reads a list that has two names. The Ingress's own takes precedence over the ConfigMap's, under either name.
fn ranges(annotations: &mut Annotations, name: &str, older_name: &str) -> Vec<Cidr> {
    let [first, second] =
        if annotations.has(older_name) && !annotations.has(name) { [older_name, name] } else { [name, older_name] };
    annotations.get(first, values::cidrs).or_else(|| annotations.get(second, values::cidrs)).unwrap_or_default()
}

fn rate_limits(annotations: &mut Annotations) -> Vec<Guard> {
    let periods = [("limit-rps", 1), ("limit-rpm", 60)].into_iter();
    let rates =
        periods.filter_map(|(name, seconds)| Some((annotations.get(name, values::number(0..=10_000_000))?, seconds)));
    let rates: Vec<_> = rates.filter(|(requests, _)| *requests > 0).collect();
    if rates.is_empty() {
        return Vec::new();
    }
    let multiplier = annotations.get("limit-burst-multiplier", values::number(0..=400)).unwrap_or(5);
    let status = annotations.get("limit-req-status-code", |text| match text.parse() {
        Ok(status) if RateLimit::allows_status(status) => Ok(status),
        _ => invalid!("Envoy cannot answer with this status; use `429` or `503`"),
    });
    let allow = ranges(annotations, "limit-allowlist", "limit-whitelist");
    let exempt_clients = (!allow.is_empty()).then(|| Arc::new(IpFilter { allow, deny: Vec::new() }));
    let guard = |(requests, seconds): (u32, u64)| {
        let rate = Rate {
            owner: annotations.ingress.rank.key.to_string().into(),
            requests,
            period: Duration::from_secs(seconds),
            status: status.unwrap_or(503),
            // nginx allows the burst beyond the one request that is due.
            burst: requests * multiplier + 1,
        };
        let limit = Check::RateLimit(RateLimit { rate, by: CountedBy::ClientIp, scope: RateLimitScope::Envoy });
        Guard { exempt_clients: exempt_clients.clone(), ..limit.into() }
    };
    rates.into_iter().map(guard).collect()
}

fn basic_auth(annotations: &mut Annotations) -> Option<CredentialCheck> {
    annotations.get("auth-type", |text| match text {
        "basic" => Ok(()),
        _ => invalid!("Envoy has no digest authentication, nor any but `basic`; write that, or use a RoutePolicy's `basicAuth` or `oidc`"),
    })?;
    if !annotations.has("auth-secret") {
        annotations.refuse("auth-type", "no Secret holds the users; add the annotation `auth-secret`");
    }
    let is_map =
        annotations.get("auth-secret-type", values::one_of(&[("auth-file", false), ("auth-map", true)])) == Some(true);
    // The realm is only a label, so a character that the header cannot hold is dropped.
    let is_allowed = |it: &char| (' '..='~').contains(it) && !"\"\\".contains(*it);
    let realm = annotations.get("auth-realm", |text| Ok(text.chars().filter(is_allowed).take(256).collect::<String>()));
    let namespace = annotations.ingress.namespace();
    let table = annotations.look_up("auth-secret", |surroundings, text| {
        let table =
            if is_map { SecretRef::PasswordMap } else { SecretRef::Passwords }(values::object_name(text, namespace)?);
        surroundings.check_secret(&table).map(|()| table)
    })?;
    Some(CredentialCheck {
        table,
        header: "authorization".parse().ok()?,
        realm: Some(realm.unwrap_or_default().into()),
        client_header: None,
        forwards_credentials: false,
    })
}
