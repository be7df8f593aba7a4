//! Compiles the `oidc` of a RoutePolicy, and completes it with the endpoints that the provider publishes.

use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{targets::local, urls::endpoint};
use crate::{
    api::{
        FieldPath, Findings, Key, Kind,
        policy::{common::LocalRef, guards as written},
    },
    common::text::quoted,
    compile::{
        fields::{all, at_most, optional},
        kusk::{auth::required_text, upstream},
    },
    ir::{Backend, CookieNames, Endpoint, ForwardedToken, OAuth2, PathMatch, SecretRef, TokenCookies},
};

const MAX_SCOPES: usize = 64;

pub struct Login {
    pub oauth2: OAuth2,
    pub other_backends: Vec<Backend>,
    pub discovery: Option<Discovery>,
}

/// The part of a provider's discovery document that a login needs. It is stored as JSON, so its format must stay
/// compatible.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Discovered {
    pub issuer: String,
    pub authorization_endpoint: String,
    pub token_endpoint: String,
}

/// What a login needs from its provider's discovery document.
#[derive(Clone)]
pub struct Discovery {
    pub issuer: Endpoint,
    policy: Key,
    ca_secret: Option<LocalRef>,
    needs_authorization_endpoint: bool,
    needs_token_endpoint: bool,
}

impl Discovery {
    /// Identifies the document. It includes the authority that verifies the server, so that one tenant's authority
    /// cannot vouch for another tenant's provider.
    pub fn id(&self) -> String {
        let roots = self.issuer.upstream.roots().map(SecretRef::sds_name).unwrap_or_default();
        format!("{} {roots}", self.issuer.url)
    }

    /// Returns the login with the discovered endpoints, and the server to which it sends browsers.
    pub fn complete(&self, login: &OAuth2, document: &Discovered) -> Result<(OAuth2, Backend), String> {
        if document.issuer.trim_end_matches('/') != self.issuer.url.trim_end_matches('/') {
            return Err(format!("the document is that of the issuer {}; correct `issuer`", quoted(&document.issuer)));
        }
        let secure = |url: &str, field| {
            let mut unreported = Findings::default();
            let found = endpoint(&self.policy, (url, field), self.ca_secret.as_ref(), &"spec".into(), &mut unreported);
            found.filter(|it| it.upstream.tls.is_some()).ok_or_else(|| {
                format!(
                    "the document gives {}, which is not an `https` URL; write `{field}` in the policy",
                    quoted(url)
                )
            })
        };
        let (mut login, mut for_browsers) = (login.clone(), self.issuer.upstream.backend.clone());
        if self.needs_authorization_endpoint {
            let found = secure(&document.authorization_endpoint, "authorizationEndpoint")?;
            (login.authorization_endpoint, for_browsers) = (found.url, found.upstream.backend);
        }
        if self.needs_token_endpoint {
            login.token_endpoint = secure(&document.token_endpoint, "tokenEndpoint")?;
        }
        Ok((login, for_browsers))
    }
}

pub fn compile(policy: &Key, written: &written::Oidc, at: &FieldPath, findings: &mut Findings) -> Option<Login> {
    let ca_secret = written.ca_secret_ref.as_ref();
    let client_id = required_text(&written.client_id, at.key("clientID"), findings);
    let client_secret = local(policy, &written.client_secret_ref, Kind::Secret, &at.key("clientSecretRef"), findings);
    let scopes = scopes(written.scopes.as_deref(), &at.key("scopes"), findings);
    let paths = paths(written, at, findings);
    let authorization = optional(written.authorization_endpoint.as_deref(), |url| {
        upstream::url(url, at.key("authorizationEndpoint"), findings)
    });
    let token_endpoint = optional(written.token_endpoint.as_deref(), |url| {
        endpoint(policy, (url, "tokenEndpoint"), ca_secret, at, findings)
    });
    let (issuer_backend, is_secure) = upstream::url(&written.issuer, at.key("issuer"), findings)?;
    let needs_discovery = written.authorization_endpoint.is_none() || written.token_endpoint.is_none();
    if needs_discovery && (!is_secure || written.issuer.contains('?')) {
        let message = "discovery needs an `https` URL without a query; use one, or write `authorizationEndpoint` and \
                       `tokenEndpoint`";
        return findings.invalid(at.key("issuer"), message);
    }
    let issuer = optional(needs_discovery.then_some(&written.issuer), |url| {
        endpoint(policy, (url, "issuer"), ca_secret, at, findings)
    })?;

    // The cookie key is derived from these values, so that a cookie is not valid for another tenant, another provider
    // or a wider scope.
    let endpoints = [&written.authorization_endpoint, &written.token_endpoint];
    let purpose = json!([&*policy.name.namespace, written.issuer, endpoints, written.client_id, scopes]).to_string();
    let cookie = |suffix| format!("fleetgate-{:08x}-{suffix}", xxh3_64(purpose.as_bytes()) >> 32).parse().ok();
    let [callback, signout] = paths?;
    let oauth2 = OAuth2 {
        issuer: Some(written.issuer.clone()),
        authorization_endpoint: written.authorization_endpoint.clone().unwrap_or_else(|| written.issuer.clone()),
        token_endpoint: token_endpoint?.or(issuer.clone())?,
        client_id: client_id?,
        client_secret: SecretRef::ClientSecret(client_secret?),
        // The key's name follows its purpose, since a policy's last accepted form may serve beside its latest one.
        cookie_key: SecretRef::CookieKey {
            owner: xxh3_128(format!("{policy} {purpose}").as_bytes()),
            purpose: purpose.as_bytes().into(),
        },
        cookie_names: CookieNames {
            bearer_token: cookie("Token"),
            hmac: cookie("Session"),
            expires: cookie("Expires"),
        },
        token_cookies: TokenCookies::Plain,
        redirect_uri: callback.as_str().to_owned(),
        callback,
        signout,
        forwarded_token: match written.forward_token {
            None | Some(written::ForwardedToken::Id) => Some(ForwardedToken::Id),
            Some(written::ForwardedToken::Access) => Some(ForwardedToken::Access),
            Some(written::ForwardedToken::None) => None,
        },
        scopes: scopes?,
        resources: Vec::new(),
        open_targets: Vec::new(),
    };
    let discovery = issuer.map(|issuer| Discovery {
        issuer,
        policy: policy.clone(),
        ca_secret: ca_secret.cloned(),
        needs_authorization_endpoint: written.authorization_endpoint.is_none(),
        needs_token_endpoint: written.token_endpoint.is_none(),
    });
    let other_backends = [issuer_backend].into_iter().chain(authorization?.map(|(backend, _)| backend)).collect();
    Some(Login { oauth2, other_backends, discovery })
}

fn scopes(written: Option<&[String]>, at: &FieldPath, findings: &mut Findings) -> Option<Vec<String>> {
    let Some(written) = written else { return Some(["openid", "profile", "email"].map(String::from).into()) };
    let others: Vec<_> = written.iter().flat_map(|it| it.split_whitespace()).filter(|it| *it != "openid").collect();
    at_most(others.len(), MAX_SCOPES, at, findings)?;
    all(["openid"].into_iter().chain(others).map(|it| required_text(it, at.clone(), findings)))
}

/// Returns the callback path and the sign-out path.
fn paths(written: &written::Oidc, at: &FieldPath, findings: &mut Findings) -> Option<[PathMatch; 2]> {
    let fields = [
        ("callbackPath", written.callback_path.as_deref().unwrap_or("/oauth2/callback")),
        ("signOutPath", written.sign_out_path.as_deref().unwrap_or("/oauth2/signout")),
    ];
    let [callback, signout] = fields.map(|(field, path)| {
        findings.check(at.key(field), PathMatch::literal(path)).map(|_| PathMatch::Exact(path.into()))
    });
    if callback.is_some() && callback == signout {
        return findings.invalid(at.key("signOutPath"), "this is the same as the callback path; choose another");
    }
    Some([callback?, signout?])
}
