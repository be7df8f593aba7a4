//! Describes guards, and tells whether one is at least as strict as another.

use super::{
    details::{detail, header_names, header_value, url},
    proto::{self, Detail, Policy, Term, policy},
    summary::{digest, joined, plain, span, with_digest},
};
use crate::ir::{
    Check, Cidr, CountedBy, CredentialCheck, Endpoint, ExternalAuth, ForwardAuth, Guard, IpFilter, Jwt, OAuth2,
    RateLimit, RateLimitScope, Token, Transport, Upstream,
};

pub fn describe(guard: &Guard) -> Policy {
    let (mut policy, mut terms) = match &*guard.check {
        Check::Addresses(filter) => ip_filter(filter),
        Check::RateLimit(limit) => rate_limit(limit),
        Check::ClientSubject(pattern) => (
            plain(policy::CLIENT_SUBJECT, format!("must match {}", pattern.as_str())),
            with_terms([term("subject", [pattern.as_str().to_owned()])]),
        ),
        Check::Credentials(check) => credentials(check),
        Check::Jwt(tokens) => jwt(tokens),
        Check::OAuth2(login) => oauth2(login, if guard.source.is_some() { policy::OIDC } else { policy::OAUTH2 }),
        Check::Authorizer(it) => {
            let service = format!("{}{}", it.upstream.backend, it.path_prefix);
            (
                with_digest(plain(policy::AUTHORIZER, format!("asks {service}")), [it.upstream.cluster_name()])
                    .with_details([detail("cluster", it.upstream.cluster_name())]),
                asking(service),
            )
        }
        Check::ExternalAuth(it) => {
            let service = format!("{}{}", it.upstream.backend, it.path_prefix.as_deref().unwrap_or(" by gRPC"));
            let policy = plain(policy::EXTERNAL_AUTH, format!("asks {service}{}", passing_on(&it.response_headers)));
            (with_digest(policy, [format!("{it:?}")]).with_details(external_auth_details(it)), asking(service))
        }
        Check::ForwardAuth(it) => {
            let sign_in = it.request.as_ref().and_then(|it| it.sign_in_url.as_ref()).map(ToString::to_string);
            let sign_in = sign_in
                .as_ref()
                .or(it.sign_in_url.as_ref())
                .map(|url| format!("; sends a 401 to {}", shown(url)))
                .unwrap_or_default();
            let summary = format!("asks {}{}{sign_in}", shown(&it.endpoint.url), passing_on(&it.response_headers));
            (
                with_digest(plain(policy::FORWARD_AUTH, summary), [format!("{it:?}")])
                    .with_details(forward_auth_details(it)),
                asking(identity(&it.endpoint.url)),
            )
        }
    };
    terms.exempt_paths = guard.exempt_paths.iter().map(|it| it.as_str().to_owned()).collect();
    if !terms.exempt_paths.is_empty() {
        policy.summary += &format!("; except on {}", joined(&terms.exempt_paths));
    }
    if let Some((clients, filter)) = guard.exempt_clients.as_deref().map(ip_filter) {
        policy.summary += &format!("; except for the clients of a filter that {}", clients.summary);
        terms.exempt_clients = Some(filter.into());
    }
    Policy { source: guard.source.as_ref().map(ToString::to_string).unwrap_or_default(), guard: Some(terms), ..policy }
}

fn external_auth_details(it: &ExternalAuth) -> [Detail; 3] {
    [
        detail("cluster", it.upstream.cluster_name()),
        header_names("request headers", &it.request_headers),
        detail("body limit", format!("{} bytes", it.max_body_bytes)),
    ]
}

fn forward_auth_details(it: &ForwardAuth) -> Vec<Detail> {
    let mut all = vec![
        detail("cluster", it.endpoint.upstream.cluster_name()),
        header_names("request headers", &it.request_headers),
        detail("timeout", span(it.timeout)),
    ];
    let (mut asked, mut sign_in) = (it.endpoint.url.clone(), it.sign_in_url.clone());
    if let Some(request) = &it.request {
        (asked, sign_in) = (request.url.to_string(), request.sign_in_url.as_ref().map(ToString::to_string));
        all.push(detail("method", request.method.as_str()));
        let headers = request.headers.iter();
        all.extend(headers.map(|(name, it)| header_value(format!("header {}", name.as_str()), name, &it.to_string())));
    }
    [all, url("URL", &asked), url("sign-in URL", &sign_in.unwrap_or_default())].concat()
}

/// Leaves out a URL's query, since it may hold a key.
fn shown(url: &str) -> &str {
    url.split('?').next().unwrap_or_default()
}

/// Identifies a URL without showing its query.
fn identity(url: &str) -> String {
    url.split_once('?').map_or(url.to_owned(), |(start, query)| format!("{start}?{}", digest(query.as_bytes())))
}

fn whole(Endpoint { url, upstream }: &Endpoint) -> String {
    format!("{url} {}", Upstream { transport: Transport::Direct, ..upstream.clone() }.cluster_name())
}

fn term(name: &str, values: impl IntoIterator<Item = String>) -> Term {
    Term { name: name.to_owned(), values: values.into_iter().collect() }
}

fn with_terms(terms: impl IntoIterator<Item = Term>) -> proto::Guard {
    proto::Guard { terms: terms.into_iter().collect(), ..Default::default() }
}

fn asking(service: String) -> proto::Guard {
    with_terms([term("service", [service])])
}

fn passing_on(headers: &[Token]) -> String {
    if headers.is_empty() {
        String::new()
    } else {
        format!("; passes on {}", joined(headers.iter().map(Token::as_str)))
    }
}

fn ip_filter(IpFilter { allow, deny }: &IpFilter) -> (Policy, proto::Guard) {
    const MAX_SHOWN: usize = 16;
    let [allow, deny] = [allow, deny].map(|it| it.iter().map(Cidr::to_string).collect::<Vec<_>>());
    let part = |(verb, ranges): (&str, &Vec<String>)| {
        let more =
            Some(ranges.len().saturating_sub(MAX_SHOWN)).filter(|it| *it > 0).map(|it| format!(" and {it} more"));
        (!ranges.is_empty())
            .then(|| format!("{verb} {}{}", joined(ranges.iter().take(MAX_SHOWN)), more.unwrap_or_default()))
    };
    let parts: Vec<_> = [("allows", &allow), ("denies", &deny)].into_iter().filter_map(part).collect();
    let policy = with_digest(plain(policy::IP_FILTER, parts.join("; ")), allow.iter().chain(&deny));
    let left_out = [("allows", &allow), ("denies", &deny)].into_iter().filter(|(_, it)| it.len() > MAX_SHOWN);
    let policy = policy.with_details(left_out.map(|(verb, ranges)| detail(verb, joined(ranges))));
    (policy, proto::Guard { allow, deny, ..Default::default() })
}

fn rate_limit(RateLimit { rate, by, scope }: &RateLimit) -> (Policy, proto::Guard) {
    let (requests, period, status) = (rate.requests, rate.period, rate.status);
    let each = match by {
        CountedBy::Operation => "Envoy".to_owned(),
        CountedBy::Connection => "connection".to_owned(),
        CountedBy::Route => "route".to_owned(),
        CountedBy::ClientIp => "client address".to_owned(),
        CountedBy::Client => "client".to_owned(),
        CountedBy::Header(name) => format!("value of {}", name.as_str()),
    };
    let mut terms = vec![term("by", [each.clone()])];
    let summary = match scope {
        _ if matches!(by, CountedBy::Operation | CountedBy::Connection) => {
            format!("{requests} in {period:?} for each {each}, then {status}")
        }
        RateLimitScope::Envoy if rate.burst > 0 => format!(
            "{requests} in {} for each {each} on each Envoy, in bursts of {}, then {status}",
            span(period),
            rate.burst
        ),
        RateLimitScope::Envoy => format!("{requests} in {} for each {each} on each Envoy", span(period)),
        RateLimitScope::Fleet { denies_on_failure, .. } => {
            terms.push(term("scope", ["Fleet".to_owned()]));
            terms.extend(denies_on_failure.then(|| term("onFailure", ["Deny".to_owned()])));
            let outage = if *denies_on_failure { "denies" } else { "allows" };
            format!("{requests} in {} for each {each} on the whole fleet; {outage} requests in an outage", span(period))
        }
    };
    let period_millis = period.as_millis().try_into().unwrap_or(u32::MAX);
    (plain(policy::RATE_LIMIT, summary), proto::Guard { requests, period_millis, ..with_terms(terms) })
}

fn credentials(check: &CredentialCheck) -> (Policy, proto::Guard) {
    let secret = check.table.stored_in().map(ToString::to_string).unwrap_or_default();
    let (kind, needs) = match &check.realm {
        Some(realm) => (policy::BASIC_AUTH, format!("a password from Secret {secret}, in the realm {realm}")),
        None => (policy::API_KEY, format!("a key from Secret {secret}, in {}", check.header.as_str())),
    };
    let named =
        check.client_header.as_ref().map(|it| format!("; names the client in {}", it.as_str())).unwrap_or_default();
    let forwarded = if check.forwards_credentials { "; forwards the credentials" } else { "" };
    (plain(kind, format!("{needs}{named}{forwarded}")), with_terms([term("secret", [secret])]))
}

fn jwt(Jwt { providers, required_claims, claims_to_headers, reads_query }: &Jwt) -> (Policy, proto::Guard) {
    let (mut tokens, mut accepted) = (Vec::new(), Vec::new());
    for it in providers {
        let issuer = if it.issuer.is_empty() { "any issuer" } else { &it.issuer };
        let audiences = if it.audiences.is_empty() { vec!["any audience".to_owned()] } else { it.audiences.clone() };
        tokens.push(format!(
            "a token of {issuer} for {}, with keys from {}",
            audiences.join(" or "),
            shown(&it.jwks.url)
        ));
        // An absent part ends the value, since a value covers each longer one that it starts.
        let start = format!(
            "{} {}",
            identity(&it.jwks.url),
            if it.issuer.is_empty() { String::new() } else { format!("{} ", it.issuer) }
        );
        accepted.extend(it.audiences.is_empty().then(|| start.clone()));
        accepted.extend(it.audiences.iter().map(|audience| format!("{start}for {audience}")));
    }
    let needs = required_claims.iter().map(|(name, values)| format!("; needs {name} {}", values.join(" or ")));
    let copies = claims_to_headers.iter().map(|(name, header)| format!("; passes on {name} in {}", header.as_str()));
    let summary = tokens.join("; or ") + &needs.chain(copies).collect::<String>();
    let parts = providers.iter().flat_map(|it| [whole(&it.jwks), it.forwards_token.to_string()]);
    let of_providers = providers.iter().flat_map(|it| {
        let own = [
            detail("cluster of the keys", it.jwks.upstream.cluster_name()),
            detail("forwards the token", it.forwards_token),
        ];
        url("URL of the keys", &it.jwks.url).into_iter().chain(own)
    });
    let details = of_providers.chain([detail("reads `access_token` in the query", reads_query)]);
    let claims = required_claims.iter().map(|(name, values)| term(&format!("claim {name}"), values.clone()));
    (
        with_digest(plain(policy::JWT, summary), parts).with_details(details),
        with_terms([term(TOKEN_TERM, accepted)].into_iter().chain(claims)),
    )
}

const TOKEN_TERM: &str = "token";

fn oauth2(it: &OAuth2, kind: &str) -> (Policy, proto::Guard) {
    // A discovered endpoint is unknown offline, so a policy's login is described by its issuer.
    let provider = it.issuer.as_deref().unwrap_or(&it.authorization_endpoint);
    // An endpoint that is not written has the issuer's URL in its place, or one that begins with it.
    let endpoints = [&it.authorization_endpoint, &it.token_endpoint.url].into_iter().filter(|_| it.issuer.is_some());
    let elsewhere: Vec<_> = endpoints.filter(|url| !url.starts_with(provider)).collect();
    let through: String = elsewhere.iter().map(|url| format!(", through {}", shown(url))).collect();
    let summary = format!("a login at {}{through}, as client {}", shown(provider), it.client_id);
    let servers: Vec<_> = [provider].into_iter().chain(elsewhere.iter().map(|it| it.as_str())).map(identity).collect();
    let open = if it.open_targets.is_empty() { String::new() } else { format!("; open: {}", joined(&it.open_targets)) };
    let cookies = format!("{:?} {:?}", it.cookie_names, it.token_cookies);
    let secret = it.client_secret.stored_in().map(ToString::to_string).unwrap_or_default();
    let (urls, forwarded) = match it.issuer {
        Some(_) => (vec![it.redirect_uri.clone(), it.signout.as_str().to_owned()], format!("{:?}", it.forwarded_token)),
        None => (
            vec![it.authorization_endpoint.clone(), whole(&it.token_endpoint), it.redirect_uri.clone()],
            it.forwarded_token.is_some().to_string(),
        ),
    };
    let rest = [joined(&it.scopes), joined(&it.resources), forwarded, cookies, secret];
    let policy = Policy { open_targets: it.open_targets.clone(), ..plain(kind, summary + &open) };
    let terms = with_terms([term("client", [format!("{} at {}", it.client_id, joined(servers))])]);
    (with_digest(policy, urls.into_iter().chain(rest)).with_details(oauth2_details(it)), terms)
}

fn oauth2_details(it: &OAuth2) -> Vec<Detail> {
    let cookies = [&it.cookie_names.bearer_token, &it.cookie_names.hmac, &it.cookie_names.expires];
    let mut all = vec![
        detail("redirect URI", shown(&it.redirect_uri)),
        detail("sign-out path", it.signout.as_str()),
        detail("scopes", joined(&it.scopes)),
        detail("resources", joined(&it.resources)),
        detail("forwarded token", joined(it.forwarded_token.map(|it| format!("{it:?}")))),
        detail("names of the cookies", joined(cookies.into_iter().flatten().map(Token::as_str))),
        detail("tokens in the cookies", format!("{:?}", it.token_cookies)),
        detail("Secret", joined(it.client_secret.stored_in().map(ToString::to_string))),
    ];
    if it.issuer.is_none() {
        all.extend(url("authorization endpoint", &it.authorization_endpoint));
        all.extend(url("token endpoint", &it.token_endpoint.url));
    }
    all
}

impl proto::Guard {
    pub fn exempts(&self, path: &str) -> bool {
        self.exempt_paths.iter().any(|it| it == path || (it.ends_with('/') && Guard::is_safely_below(it, path)))
    }

    pub fn ip_filter(&self) -> IpFilter {
        let ranges = |texts: &[String]| texts.iter().filter_map(|it| it.parse().ok()).collect();
        IpFilter { allow: ranges(&self.allow), deny: ranges(&self.deny) }
    }

    /// Tells whether this guard refuses every request that `older`, a guard of the same kind, refuses. It answers no if
    /// it cannot be sure, as after a change of Secret or of provider.
    pub fn is_as_strict_as(&self, older: &Self) -> bool {
        let is_within =
            |ranges: &[Cidr], others: &[Cidr]| ranges.iter().all(|it| others.iter().any(|other| other.covers(*it)));
        let (new, old) = (self.ip_filter(), older.ip_filter());
        let allows_no_more = old.allow.is_empty() || (!new.allow.is_empty() && is_within(&new.allow, &old.allow));
        let keeps = |old: &Term| {
            let was_allowed = |value: &String| {
                old.values
                    .iter()
                    .any(|it| it == value || (old.name == TOKEN_TERM && it.ends_with(' ') && value.starts_with(it)))
            };
            self.terms.iter().any(|new| new.name == old.name && new.values.iter().all(was_allowed))
        };
        let is_no_faster = u64::from(self.requests) * u64::from(older.period_millis)
            <= u64::from(older.requests) * u64::from(self.period_millis);
        self.exempt_clients
            .as_ref()
            .is_none_or(|new| older.exempt_clients.as_ref().is_some_and(|old| new.is_as_strict_as(old)))
            && allows_no_more
            && is_within(&old.deny, &new.deny)
            && older.terms.iter().all(keeps)
            && is_no_faster
            && self.requests <= older.requests
    }
}
