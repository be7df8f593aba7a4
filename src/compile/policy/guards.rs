//! Compiles the guards of a RoutePolicy.

use std::{sync::Arc, time::Duration};

use super::{
    oidc::{self, Discovery},
    rate_limits,
    targets::{local, source_of},
    urls::endpoint,
};
use crate::{
    api::{
        FieldPath, Findings, Key, Kind,
        policy::{RoutePolicySpec, guards as written},
    },
    common::text::quoted,
    compile::{
        fields::{all, at_most, duration_within, header_name, optional, parse_each},
        kusk::upstream,
    },
    ir::{
        Backend, Check, CredentialCheck, ForwardAuth, Guard, IpFilter, Jwt, JwtProvider, PathMatch, SecretRef, Token,
        Transport,
    },
};

const MAX_CIDRS: usize = 4096;
const MAX_PROVIDERS: usize = 16;
/// This limit applies to each list of paths, headers, claims and audiences.
const MAX_ENTRIES: usize = 64;
const MAX_TEXT_LEN: usize = 1024;
const DEFAULT_FORWARD_AUTH_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct WrittenGuard {
    pub guard: Guard,
    pub at: FieldPath,
    /// The guard names these servers without Envoy calling them.
    pub other_backends: Vec<Backend>,
    /// A login whose endpoints are yet to be discovered has its issuer's URL in their place.
    pub discovery: Option<Discovery>,
}

/// Returns the guards that can be built, in the order in which a request passes those of one stage.
pub fn compile(policy: &Key, spec: &RoutePolicySpec, findings: &mut Findings) -> Vec<WrittenGuard> {
    let at = |field| FieldPath::from("spec").key(field);
    let exempt_paths = exempt_paths(spec.exempt_paths.get().map_or(&[], Vec::as_slice), &at("exemptPaths"), findings);
    let exempt_paths: Arc<[_]> = exempt_paths.unwrap_or_default().into();
    let guard = |check, at| WrittenGuard {
        guard: Guard { exempt_paths: exempt_paths.clone(), source: Some(source_of(policy)), ..Guard::from(check) },
        at,
        other_backends: Vec::new(),
        discovery: None,
    };
    let mut guards = Vec::new();
    if let Some(filter) = spec.ip_filter.get().and_then(|it| ip_filter(it, &at("ipFilter"), findings)) {
        guards.push(guard(Check::Addresses(filter), at("ipFilter")));
    }
    if let Some(check) = spec.basic_auth.get().and_then(|it| basic_auth(policy, it, &at("basicAuth"), findings)) {
        guards.push(guard(Check::Credentials(check), at("basicAuth")));
    }
    if let Some(check) = spec.api_key.get().and_then(|it| api_key(policy, it, &at("apiKey"), findings)) {
        guards.push(guard(Check::Credentials(check), at("apiKey")));
    }
    if let Some(login) = spec.oidc.get().and_then(|it| oidc::compile(policy, it, &at("oidc"), findings)) {
        let (other_backends, discovery) = (login.other_backends, login.discovery);
        guards.push(WrittenGuard {
            other_backends,
            discovery,
            ..guard(Check::OAuth2(login.oauth2.into()), at("oidc"))
        });
    }
    if let Some((auth, sign_in)) =
        spec.forward_auth.get().and_then(|it| forward_auth(policy, it, &at("forwardAuth"), findings))
    {
        let other_backends = Vec::from_iter(sign_in);
        guards.push(WrittenGuard { other_backends, ..guard(Check::ForwardAuth(auth), at("forwardAuth")) });
    }
    if let Some(jwt) = spec.jwt.get().and_then(|it| jwt(policy, it, &at("jwt"), findings)) {
        guards.push(guard(Check::Jwt(jwt), at("jwt")));
    }
    let limits = rate_limits::compile(policy, spec.rate_limits.get().map_or(&[], Vec::as_slice), findings);
    guards.extend(limits.into_iter().map(|(limit, at)| guard(Check::RateLimit(limit), at)));

    if spec.basic_auth.get().is_some() && spec.jwt.get().is_some() && spec.oidc.get().is_none() {
        findings
            .warn(at("jwt"), "`basicAuth` and `jwt` both need the `Authorization` header, so no request can pass both");
    }
    if guards.is_empty() && !exempt_paths.is_empty() && !findings.is_refused() {
        findings
            .warn(at("exemptPaths"), "this policy has no guard, and these paths are not free of any other policy's");
    }
    guards
}

fn exempt_paths(written: &[String], at: &FieldPath, findings: &mut Findings) -> Option<Vec<PathMatch>> {
    at_most(written.len(), MAX_ENTRIES, at, findings)?;
    all(written.iter().enumerate().map(|(index, text)| {
        let path = findings.check(at.index(index), PathMatch::literal(text))?;
        if text == "/" {
            findings.warn(at.index(index), "`/` is a prefix of every path, so this policy guards nothing; remove it");
        } else if text.contains('*') {
            findings
                .warn(at.index(index), "`*` is an ordinary character here; end a path in `/` to exempt all below it");
        }
        Some(path)
    }))
}

fn ip_filter(written: &written::IpFilter, at: &FieldPath, findings: &mut Findings) -> Option<IpFilter> {
    let allow = parse_each(written.allow.as_deref().unwrap_or_default(), MAX_CIDRS, &at.key("allow"), findings);
    let deny = parse_each(&written.deny, MAX_CIDRS, &at.key("deny"), findings);
    match (&written.allow, written.deny.is_empty()) {
        (Some(list), _) if list.is_empty() => findings.invalid(
            at.key("allow"),
            "an empty list could mean every address or none; list the addresses, or remove this field",
        ),
        (None, true) if findings.affect(at.clone()) => None,
        (None, true) => findings.invalid(at.clone(), "this filter lists no address; add `allow` or `deny`"),
        _ => Some(IpFilter { allow: allow?, deny: deny? }),
    }
}

fn optional_header(written: &Option<String>, at: FieldPath, findings: &mut Findings) -> Option<Option<Token>> {
    optional(written.as_deref(), |it| findings.check(at, header_name(it)))
}

fn headers(written: &[String], at: &FieldPath, findings: &mut Findings) -> Option<Vec<Token>> {
    at_most(written.len(), MAX_ENTRIES, at, findings)?;
    all(written.iter().enumerate().map(|(index, it)| findings.check(at.index(index), header_name(it))))
}

fn basic_auth(
    policy: &Key,
    written: &written::BasicAuth,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<CredentialCheck> {
    let secret = local(policy, &written.secret_ref, Kind::Secret, &at.key("secretRef"), findings);
    let client_header = optional_header(&written.client_header, at.key("clientHeader"), findings);
    let realm = written.realm.as_deref().unwrap_or("Restricted");
    if realm.len() > 256 || !realm.bytes().all(|it| (b' '..=b'~').contains(&it) && !b"\"\\".contains(&it)) {
        let message =
            format!("{} cannot be a realm; use up to 256 ASCII characters, without `\"` or `\\`", quoted(realm));
        return findings.invalid(at.key("realm"), message);
    }
    Some(CredentialCheck {
        table: SecretRef::Passwords(secret?),
        header: "authorization".parse().ok()?,
        realm: Some(realm.into()),
        client_header: client_header?,
        forwards_credentials: written.forward_credentials,
    })
}

fn api_key(
    policy: &Key,
    written: &written::ApiKey,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<CredentialCheck> {
    let secret = local(policy, &written.secret_ref, Kind::Secret, &at.key("secretRef"), findings);
    let header = findings.check(at.key("header"), header_name(written.header.as_deref().unwrap_or("x-api-key")));
    let client_header = optional_header(&written.client_header, at.key("clientHeader"), findings)?;
    if client_header.is_some() && client_header == header {
        return findings.invalid(at.key("clientHeader"), "this header already holds the key; name another");
    }
    Some(CredentialCheck {
        table: SecretRef::ApiKeys(secret?),
        header: header?,
        realm: None,
        client_header,
        forwards_credentials: written.forward_credentials,
    })
}

/// Returns the guard, and the server of its `signInURL`.
fn forward_auth(
    policy: &Key,
    written: &written::ForwardAuth,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<(ForwardAuth, Option<Backend>)> {
    let service = endpoint(policy, (&written.url, "url"), written.ca_secret_ref.as_ref(), at, findings);
    let request_headers = headers(&written.request_headers, &at.key("requestHeaders"), findings);
    let response_headers = headers(&written.response_headers, &at.key("responseHeaders"), findings);
    let range = (Duration::from_millis(1)..=Duration::from_secs(60), "`1ms` to `1m`");
    let timeout = duration_within(written.timeout.as_deref(), range, at.key("timeout"), findings);
    let sign_in = optional(written.sign_in_url.as_deref(), |it| upstream::url(it, at.key("signInURL"), findings));
    let auth = ForwardAuth {
        endpoint: upstream::with_transport(service?, Transport::ToForwardAuth),
        request_headers: request_headers?,
        response_headers: response_headers?,
        sign_in_url: written.sign_in_url.clone(),
        timeout: timeout?.unwrap_or(DEFAULT_FORWARD_AUTH_TIMEOUT),
        request: None,
    };
    Some((auth, sign_in?.map(|(backend, _)| backend)))
}

fn text(written: &str, at: FieldPath, findings: &mut Findings) -> Option<String> {
    if written.is_empty() || written.len() > MAX_TEXT_LEN || written.contains(char::is_control) {
        let message =
            format!("{} is empty, too long or not one line; write 1 to {MAX_TEXT_LEN} bytes", quoted(written));
        return findings.invalid(at, message);
    }
    Some(written.to_owned())
}

fn texts(written: &[String], at: &FieldPath, findings: &mut Findings) -> Option<Vec<String>> {
    at_most(written.len(), MAX_ENTRIES, at, findings)?;
    all(written.iter().enumerate().map(|(index, it)| text(it, at.index(index), findings)))
}

fn claim(name: &str, at: FieldPath, findings: &mut Findings) -> Option<String> {
    if name.split('.').any(str::is_empty) {
        return findings
            .invalid(at, "this is not the name of a claim; write one such as `groups` or `realm_access.roles`");
    }
    text(name, at, findings)
}

fn jwt(policy: &Key, written: &written::Jwt, at: &FieldPath, findings: &mut Findings) -> Option<Jwt> {
    let [providers_at, required_at, headers_at] =
        ["providers", "requireClaims", "claimsToHeaders"].map(|it| at.key(it));
    if written.providers.is_empty() {
        return findings.invalid(providers_at, "this list is empty; add at least one `{issuer, jwksURL}`");
    }
    at_most(written.providers.len(), MAX_PROVIDERS, &providers_at, findings)?;
    at_most(written.require_claims.len(), MAX_ENTRIES, &required_at, findings)?;
    at_most(written.claims_to_headers.len(), MAX_ENTRIES, &headers_at, findings)?;
    let providers = all(written.providers.iter().enumerate().map(|(index, it)| {
        let at = providers_at.index(index);
        let jwks = endpoint(policy, (&it.jwks_url, "jwksURL"), it.ca_secret_ref.as_ref(), &at, findings);
        let issuer = optional(it.issuer.as_deref(), |issuer| text(issuer, at.key("issuer"), findings));
        Some(JwtProvider {
            audiences: texts(&it.audiences, &at.key("audiences"), findings)?,
            issuer: issuer?.unwrap_or_default(),
            jwks: upstream::with_transport(jwks?, Transport::ToKeyServer),
            forwards_token: written.forward_token != Some(false),
        })
    }));
    let required_claims = all(written.require_claims.iter().map(|(name, values)| {
        if values.is_empty() {
            return findings.invalid(required_at.key(name), "no value is allowed, so no token could pass; list one");
        }
        Some((claim(name, required_at.key(name), findings)?, texts(values, &required_at.key(name), findings)?))
    }));
    let claims_to_headers = all(written.claims_to_headers.iter().map(|(name, header)| {
        Some((claim(name, headers_at.key(name), findings)?, findings.check(headers_at.key(name), header_name(header))?))
    }));
    Some(Jwt {
        providers: providers?,
        reads_query: false,
        required_claims: required_claims?,
        claims_to_headers: claims_to_headers?,
    })
}
