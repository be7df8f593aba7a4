//! The OAuth2 filter, which sends a browser to log in and keeps its session in cookies.

use envoy_types::pb::envoy::{
    extensions::filters::http::oauth2::v3::{
        OAuth2 as EnvoyOAuth2, OAuth2Config, OAuth2Credentials, OAuth2TokenForwarding,
        o_auth2_credentials::{CookieNames, TokenFormation},
    },
    r#type::matcher::v3::{PathMatcher, path_matcher},
};

use super::{
    config_core::http_uri,
    filter_config::{ChainedFilter, chained},
    headers::literal,
    retries,
    string_match::{exactly, header},
    tls::by_sds,
    wire::duration,
};
use crate::ir::{FETCH_TIMEOUT, ForwardedToken, OAuth2, PathMatch, Token, TokenCookies};

/// A provider need not say how long its token lasts (RFC 6749, 5.1), and Envoy would then refuse the login.
const USUAL_TOKEN_LIFETIME: std::time::Duration = std::time::Duration::from_secs(3600);

pub fn filter(oauth2: &OAuth2) -> ChainedFilter {
    let path = |path: &PathMatch| Some(PathMatcher { rule: Some(path_matcher::Rule::Path(exactly(path.as_str()))) });
    let origin = if oauth2.redirect_uri.starts_with('/') { "%REQ(x-forwarded-proto)%://%REQ(:authority)%" } else { "" };
    let credentials = OAuth2Credentials {
        client_id: oauth2.client_id.clone(),
        token_secret: Some(by_sds(&oauth2.client_secret)),
        token_formation: Some(TokenFormation::HmacSecret(by_sds(&oauth2.cookie_key))),
        cookie_names: Some(cookie_names(&oauth2.cookie_names)),
        ..Default::default()
    };
    let keeps_no_token = oauth2.token_cookies == TokenCookies::None;
    let config = OAuth2Config {
        token_endpoint: http_uri(
            oauth2.token_endpoint.url.clone(),
            oauth2.token_endpoint.upstream.cluster_name(),
            FETCH_TIMEOUT,
        ),
        // A provider redeems a code only once, and may revoke its tokens if it sees the code again.
        retry_policy: retries::of_filter(retries::NEVER_PROCESSED, FETCH_TIMEOUT),
        authorization_endpoint: oauth2.authorization_endpoint.clone(),
        credentials: Some(credentials),
        redirect_uri: format!("{origin}{}", literal(&oauth2.redirect_uri)),
        redirect_path_matcher: path(&oauth2.callback),
        signout_path: path(&oauth2.signout),
        forward_bearer_token: oauth2.forwarded_token == Some(ForwardedToken::Access),
        forward_id_token: (oauth2.forwarded_token == Some(ForwardedToken::Id))
            .then(|| OAuth2TokenForwarding { header: "Authorization".to_owned() }),
        pass_through_matcher: oauth2.open_targets.iter().map(|target| header(":path", Some(target))).collect(),
        auth_scopes: oauth2.scopes.clone(),
        resources: oauth2.resources.clone(),
        default_expires_in: Some(duration(USUAL_TOKEN_LIFETIME)),
        // Encryption makes a cookie a third longer, and a browser drops one above 4,096 bytes.
        disable_token_encryption: oauth2.token_cookies == TokenCookies::Plain,
        disable_access_token_set_cookie: keeps_no_token,
        disable_id_token_set_cookie: keeps_no_token,
        disable_refresh_token_set_cookie: keeps_no_token,
        ..Default::default()
    };
    chained("oauth2.v3.OAuth2", &EnvoyOAuth2 { config: Some(config) })
}

/// Envoy has four cookies that Kusk's options cannot name. Their names are derived from the HMAC cookie's, so that two
/// OAuth2 configurations on one host do not share them.
fn cookie_names(names: &crate::ir::CookieNames) -> CookieNames {
    let named = |name: &Option<Token>, suffix: &str| {
        name.as_ref().map(|it| it.as_str().to_owned() + suffix).unwrap_or_default()
    };
    CookieNames {
        bearer_token: named(&names.bearer_token, ""),
        oauth_hmac: named(&names.hmac, ""),
        oauth_expires: named(&names.expires, ""),
        id_token: named(&names.hmac, "IdToken"),
        refresh_token: named(&names.hmac, "RefreshToken"),
        oauth_nonce: named(&names.hmac, "Nonce"),
        code_verifier: named(&names.hmac, "CodeVerifier"),
    }
}
