//! Compiles the `auth` of a StaticRoute or an API.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::upstream;
use crate::{
    api::{FieldPath, Findings, Key, Reason, auth as written},
    common::text::quoted,
    compile::fields::{all, is_plain_text, optional, reference},
    ir::{
        Action, Authorizer, Check, CookieNames, ForwardedToken, Guard, Jwt, JwtProvider, Method, OAuth2, PathMatch,
        Policy, Rule, SecretRef, Source, TokenCookies, Transport, Upstream,
    },
};

/// An error in a field whose path contains one of these keys shows that the author wants the route protected.
const AUTH_KEYS: [&str; 6] = ["auth", "authentication", "oauth2", "jwt", "custom", "cloudentity"];

pub fn is_at_fault(findings: &Findings) -> bool {
    let mut fields = findings.refusals.iter().flat_map(|refusal| refusal.meant.iter().chain([&refusal.field]));
    fields.any(|field| field.has_key(&AUTH_KEYS))
}

/// Hashes an `auth` block with its field path, so that an edit that changes or moves the block can be detected.
pub fn digest(written: &written::Auth, at: &FieldPath) -> u64 {
    xxh3_64(format!("{at:?} {written:?}").as_bytes())
}

/// Returns no guard if the block turns auth off, and `None` if it is invalid.
pub fn compile(written: &written::Auth, owner: &Key, at: &FieldPath, findings: &mut Findings) -> Option<Arc<[Guard]>> {
    if written.cloudentity.is_some() || written.scheme == "cloudentity" {
        let message = "Cloudentity is not supported; point `auth.custom` at its authorizer instead";
        findings.refuse(Reason::Unsupported, at.key("cloudentity"), message);
        return None;
    }
    let custom = check_older_spellings(written, at, findings)?;
    match (written.enabled, written.jwt.is_some() || custom.is_some() || written.oauth2.is_some()) {
        (Some(false), false) => return Some(Arc::default()),
        (Some(false), true) => {
            return findings.invalid(
                at.key("enabled"),
                "`enabled: false` contradicts the `jwt`, `custom` or `oauth2` in the same block; remove one or the \
                 other",
            );
        }
        (_, false) => {
            let message = "this block names no authentication method; add `jwt`, `custom` or `oauth2`, or write \
                `enabled: false`";
            return findings.invalid(at.clone(), message);
        }
        _ if custom.is_some() && written.oauth2.is_some() => {
            return findings.invalid(at.clone(), "`custom` and `oauth2` exclude each other; keep one");
        }
        _ => {}
    }
    let jwt = optional(written.jwt.as_ref(), |jwt| providers(jwt, &at.key("jwt").key("providers"), findings));
    let authorizer = optional(custom, |(custom, at)| authorizer(custom, &written.path_prefix, &at, findings));
    let oauth2 = optional(written.oauth2.as_ref(), |it| oauth2(it, owner, &at.key("oauth2"), findings));
    let checks = [
        oauth2?.map(|it| Check::OAuth2(it.into())),
        authorizer?.map(Check::Authorizer),
        jwt?.map(|providers| Check::Jwt(Jwt { providers, reads_query: true, ..Jwt::default() })),
    ];
    Some(checks.into_iter().flatten().map(Guard::from).collect())
}

/// Checks the legacy fields. Returns `custom`, or its older spelling `auth-upstream`, with its field path.
fn check_older_spellings<'a>(
    written: &'a written::Auth,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Option<(&'a written::Custom, FieldPath)>> {
    let custom = match (&written.custom, &written.auth_upstream) {
        (Some(_), Some(_)) => {
            return findings.invalid(
                at.key("auth-upstream"),
                "`auth-upstream` is the older spelling of `custom`, and both are set; keep one",
            );
        }
        (Some(custom), None) => Some((custom, at.key("custom"))),
        (None, older) => older.as_ref().map(|custom| (custom, at.key("auth-upstream"))),
    };
    let (field, problem) = match written.scheme.as_str() {
        "basic" if custom.is_none() => ("scheme", "`basic` needs a service that checks passwords; add `custom`".into()),
        "oauth2" if written.oauth2.is_none() => {
            ("scheme", "the scheme `oauth2` needs its settings; add `oauth2`".into())
        }
        _ if !written.path_prefix.is_empty() && custom.is_none() => (
            "path_prefix",
            "this field applies only to `custom`, which is missing; add `custom`, or remove this field".into(),
        ),
        "" | "basic" | "oauth2" => return Some(custom),
        other => ("scheme", format!("{} is not allowed; use `basic` or `oauth2`, or remove this field", quoted(other))),
    };
    findings.invalid(at.key(field), problem as String)
}

fn providers(jwt: &written::Jwt, at: &FieldPath, findings: &mut Findings) -> Option<Vec<JwtProvider>> {
    if jwt.providers.is_empty() {
        return findings.invalid(at.clone(), "this field is required; list at least one `{name, jwks}`");
    }
    all(jwt.providers.iter().enumerate().map(|(index, provider)| {
        let at = at.index(index);
        if provider.default {
            findings.warn(at.key("default"), "every provider is tried, so this field has no effect");
        }
        let jwks = upstream::endpoint(&provider.jwks, "jwks", provider.ca_secret.as_ref(), &at, findings);
        if provider.name.is_empty() {
            return findings.invalid(at.key("name"), "this field is required; add it");
        }
        let (issuer, audiences) = (provider.issuer.clone(), provider.audiences.clone());
        Some(JwtProvider {
            issuer,
            audiences,
            jwks: upstream::with_transport(jwks?, Transport::ToKeyServer),
            forwards_token: provider.forward_jwt,
        })
    }))
}

fn authorizer(
    custom: &written::Custom,
    older_prefix: &str,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Authorizer> {
    let backend = upstream::host_backend(&custom.host.hostname, custom.host.port, &at.key("host"), findings);
    if !custom.host.path.is_empty() {
        findings.warn(
            at.key("host").key("path"),
            "as in Kusk, this field does not change the path of the authorization request; use `path_prefix`",
        );
    }
    let prefix = if custom.path_prefix.is_empty() { older_prefix } else { &custom.path_prefix };
    let path_prefix = match prefix {
        "" => String::new(),
        prefix => {
            let path = format!("/{}", prefix.trim_start_matches('/'));
            findings.check(at.key("path_prefix"), PathMatch::literal(&path))?;
            path
        }
    };
    Some(Authorizer { upstream: Upstream { transport: Transport::ToAuthorizer, ..backend?.into() }, path_prefix })
}

fn oauth2(written: &written::OAuth2, owner: &Key, at: &FieldPath, findings: &mut Findings) -> Option<OAuth2> {
    let authorization = upstream::url(&written.authorization_endpoint, at.key("authorization_endpoint"), findings);
    let token_endpoint =
        upstream::endpoint(&written.token_endpoint, "token_endpoint", written.ca_secret.as_ref(), at, findings);
    let redirect_uri = match &written.redirect_uri {
        path if path.starts_with('/') => required_text(path, at.key("redirect_uri"), findings),
        url => upstream::url(url, at.key("redirect_uri"), findings).map(|_| url.clone()),
    };
    let [callback, signout] =
        [("redirect_path_matcher", &written.redirect_path_matcher), ("signout_path", &written.signout_path)].map(
            |(field, path)| {
                let path = required_text(path, at.key(field), findings)?;
                findings.check(at.key(field), PathMatch::literal(&path)).map(|_| PathMatch::Exact(path.into()))
            },
        );
    if callback.is_some() && callback == signout {
        return findings.invalid(
            at.key("signout_path"),
            "the sign-out path is the same as the OAuth2 callback path; choose another",
        );
    }
    // Kusk joined the scopes with spaces, so one entry may hold several.
    let scopes: Vec<_> = written.auth_scopes.iter().flat_map(|it| it.split_whitespace()).map(String::from).collect();
    let [scopes, resources, open_targets] = [
        ("auth_scopes", &scopes),
        ("resources", &written.resources),
        ("pass_through_matcher", &written.pass_through_matcher),
    ]
    .map(|(field, texts)| all(texts.iter().map(|text| required_text(text, at.key(field), findings))));

    let token_cookies = match written.token_cookies {
        None | Some(written::TokenCookies::Plain) => Some(TokenCookies::Plain),
        Some(written::TokenCookies::Encrypted) => Some(TokenCookies::Encrypted),
        Some(written::TokenCookies::None) if written.forward_bearer_token => findings.invalid(
            at.key("token_cookies"),
            "with `None`, the access token is not stored in a cookie, so it cannot be forwarded; use `Plain`, or \
             remove `forward_bearer_token`",
        ),
        Some(written::TokenCookies::None) => Some(TokenCookies::None),
    };

    let (credentials, at) = (&written.credentials, at.key("credentials"));
    let block = xxh3_128(format!("{owner} {at:?}").as_bytes());
    let client_id = required_text(&credentials.client_id, at.key("client_id"), findings);
    let client_secret = client_secret(credentials, block, &at, findings);
    let cookie_names = cookie_names(&credentials.cookie_names, &at.key("cookie_names"), findings);
    // The cookie key is derived from these values, so that a cookie is not valid for another tenant, another provider
    // or a wider scope.
    let purpose = json!([
        &*owner.name.namespace,
        [&written.authorization_endpoint, &written.token_endpoint, &credentials.client_id, &credentials.hmac_secret.0],
        [&scopes, &resources],
    ]);
    authorization?;
    Some(OAuth2 {
        issuer: None,
        authorization_endpoint: written.authorization_endpoint.clone(),
        token_endpoint: token_endpoint?,
        client_id: client_id?,
        client_secret: client_secret?,
        cookie_key: SecretRef::CookieKey { owner: block, purpose: purpose.to_string().as_bytes().into() },
        cookie_names: cookie_names?,
        token_cookies: token_cookies?,
        redirect_uri: redirect_uri?,
        callback: callback?,
        signout: signout?,
        forwarded_token: written.forward_bearer_token.then_some(ForwardedToken::Access),
        scopes: scopes?,
        resources: resources?,
        open_targets: open_targets?,
    })
}

pub fn required_text(text: &str, at: FieldPath, findings: &mut Findings) -> Option<String> {
    match text {
        "" => findings.invalid(at, "this field is required; add it"),
        text if is_plain_text(text) => Some(text.to_owned()),
        text => {
            findings.invalid(at, format!("{} is too long, or not plain ASCII without spaces; correct it", quoted(text)))
        }
    }
}

fn client_secret(
    credentials: &written::Credentials,
    owner: u128,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<SecretRef> {
    if !credentials.token_secret.0.is_empty() {
        findings.warn(at.key("token_secret"), "Kusk dropped this field, and it has no effect; remove it");
    }
    match (credentials.client_secret.0.as_bytes(), &credentials.client_secret_ref) {
        ([], Some(secret)) => {
            reference(secret, "Secret", &at.key("client_secret_ref"), findings).map(SecretRef::ClientSecret)
        }
        (value @ [_, ..], None) => Some(SecretRef::WrittenClientSecret { owner, value: value.into() }),
        _ => findings.invalid(at.clone(), "the client needs one secret; give `client_secret_ref` or `client_secret`"),
    }
}

fn cookie_names(written: &written::CookieNames, at: &FieldPath, findings: &mut Findings) -> Option<CookieNames> {
    let names = [
        ("bearer_token", &written.bearer_token),
        ("oauth_hmac", &written.oauth_hmac),
        ("oauth_expires", &written.oauth_expires),
    ];
    let [bearer_token, hmac, expires] = names.map(|(field, name)| {
        optional(Some(name).filter(|name| !name.is_empty()), |name| findings.check(at.key(field), name.parse()))
    });
    Some(CookieNames { bearer_token: bearer_token?, hmac: hmac?, expires: expires? })
}

/// Adds rules for the callback path and the sign-out path of each OAuth2 configuration that `rules` use.
pub fn add_oauth2_endpoints(rules: &mut Vec<Rule>, source: &Arc<Source>, at: &FieldPath, findings: &mut Findings) {
    let mut endpoints = BTreeMap::<PathMatch, Rule>::new();
    let protected = rules.iter().filter_map(|rule| Some((rule.guards(), rule.oauth2()?)));
    let mut refuse = |path: &PathMatch, owner: &str| {
        let message = format!(
            "{} is an OAuth2 callback or sign-out path, and {owner} uses it too; give each its own path",
            quoted(path.as_str())
        );
        findings.refuse(Reason::RouteConflict, at.clone(), message);
    };
    for (guards, oauth2) in protected {
        for path in [&oauth2.callback, &oauth2.signout] {
            let endpoint = endpoints.entry(path.clone()).or_insert_with(|| {
                let policy =
                    Policy { guards: guards.iter().filter(|it| it.is_auth()).cloned().collect(), ..Policy::default() };
                Rule::new(source, path.clone(), Method::get(), Action::OAuth2Endpoint).with_policy(policy)
            });
            if endpoint.oauth2().is_some_and(|first| !first.shares_sessions_with(oauth2)) {
                refuse(path, "another OAuth2 configuration");
                *endpoint = endpoint.closed();
            }
        }
    }
    for rule in rules.iter().filter(|rule| rule.method == Method::get()) {
        // An operation on the same path is no conflict if it has the same OAuth2 configuration, because its own OAuth2
        // filter answers these requests.
        if let Some(Some(oauth2)) = endpoints.remove(&rule.path).as_ref().map(Rule::oauth2)
            && !rule.oauth2().is_some_and(|own| own.shares_sessions_with(oauth2))
        {
            refuse(&rule.path, "an operation");
        }
    }
    rules.extend(endpoints.into_values());
}
