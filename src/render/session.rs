//! Keeps a client on one endpoint, by a session or by a hash of the request.

use envoy_types::pb::envoy::{
    config::{
        core::v3::HeaderValueOption,
        route::v3::{
            HeaderMatcher,
            route_action::{
                HashPolicy,
                hash_policy::{ConnectionProperties, Cookie as CookieHash, Header, PolicySpecifier, QueryParameter},
            },
        },
    },
    extensions::{
        filters::http::stateful_session::v3::StatefulSession,
        http::stateful_session::{cookie::v3::CookieBasedSessionState, header::v3::HeaderBasedSessionState},
    },
    r#type::http::v3::{Cookie, CookieAttribute},
};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    filter_config::{ChainedFilter, chained, extension},
    headers::{append_header, literal},
    string_match::header_matcher,
    wire::{any, duration},
};
use crate::ir::{CookieAttributes, HashKey, HeaderMatch, RouteAction, Session, StringMatch, Upstream};

pub fn filter(session: &Session) -> ChainedFilter {
    let state = match session {
        Session::Cookie { name, max_age, attributes } => {
            let cookie = Cookie {
                name: name.as_str().to_owned(),
                ttl: max_age.map(duration),
                path: attributes.path.as_deref().unwrap_or("/").to_owned(),
                attributes: attributes
                    .others
                    .iter()
                    .map(|(name, value)| CookieAttribute { name: (*name).to_owned(), value: value.clone() })
                    .collect(),
            };
            any(
                "envoy.extensions.http.stateful_session.cookie.v3.CookieBasedSessionState",
                &CookieBasedSessionState { cookie: Some(cookie) },
            )
        }
        Session::Header(name) => any(
            "envoy.extensions.http.stateful_session.header.v3.HeaderBasedSessionState",
            &HeaderBasedSessionState { name: name.as_str().to_owned() },
        ),
    };
    // Envoy finds this extension by its name, not by its type.
    let name =
        format!("envoy.http.stateful_session.{}", if let Session::Header(_) = session { "header" } else { "cookie" });
    let config = StatefulSession { session_state: Some(extension(&name, state)), ..Default::default() };
    chained("stateful_session.v3.StatefulSession", &config)
}

/// A session names an endpoint, and Envoy looks at it only once it has chosen a cluster. So a traffic split needs a
/// second cookie, which names the cluster.
pub struct ClusterCookie {
    pub sent_back: HeaderMatcher,
    pub set: HeaderValueOption,
}

pub fn cluster_cookie(action: &RouteAction, upstream: Option<&Upstream>) -> Option<ClusterCookie> {
    let Some(Session::Cookie { name, max_age, attributes: CookieAttributes { path, others, ignores_split: false } }) =
        action.session.as_deref().filter(|_| action.clusters.len() > 1)
    else {
        return None;
    };
    let cookie = format!("{}-backend={:08x}", name.as_str(), xxh3_64(upstream?.backend.to_string().as_bytes()) >> 32);
    let pattern = format!("(?:.*[;,] *)?{}(?:[;,].*)?", regex_syntax::escape(&cookie)).parse().ok()?;
    let lifetime = max_age.map(|it| format!("; Max-Age={}", it.as_secs())).unwrap_or_default();
    let path = path.as_deref().unwrap_or("/");
    let others: String = others
        .iter()
        .map(|(name, value)| format!("; {name}{}{value}", if value.is_empty() { "" } else { "=" }))
        .collect();
    Some(ClusterCookie {
        sent_back: header_matcher(&HeaderMatch::new("cookie", Some(StringMatch::Regex(pattern)))),
        set: append_header("set-cookie", &literal(&format!("{cookie}{lifetime}; Path={path}; HttpOnly{others}"))),
    })
}

pub fn hash_policy(key: &HashKey) -> HashPolicy {
    let by_header = |name: &str| PolicySpecifier::Header(Header { header_name: name.to_owned(), ..Default::default() });
    let specifier = match key {
        HashKey::ClientIp => PolicySpecifier::ConnectionProperties(ConnectionProperties { source_ip: true }),
        HashKey::Header(name) => by_header(name.as_str()),
        HashKey::Path => by_header(":path"),
        HashKey::Host => by_header(":authority"),
        HashKey::Cookie(name) => {
            PolicySpecifier::Cookie(CookieHash { name: name.as_str().to_owned(), ..Default::default() })
        }
        HashKey::QueryParameter(name) => {
            PolicySpecifier::QueryParameter(QueryParameter { name: name.as_str().to_owned() })
        }
    };
    HashPolicy { policy_specifier: Some(specifier), terminal: false }
}
