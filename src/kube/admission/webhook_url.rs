//! Parses the value of `--webhook-url`.

use std::str::FromStr;

use axum::http::Uri;

/// The URL at which the API server reaches the webhooks of a controller that runs outside the cluster.
#[derive(Clone, Debug)]
pub struct WebhookUrl {
    pub(super) base: String,
    pub(super) host: String,
}

impl FromStr for WebhookUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uri = text
            .parse::<Uri>()
            .ok()
            .filter(|uri| uri.scheme_str() == Some("https") && uri.path() == "/" && uri.query().is_none());
        let host = uri.as_ref().and_then(Uri::host).ok_or("write `https://HOST:PORT`, without a path")?;
        Ok(Self {
            base: text.trim_end_matches('/').to_owned(),
            host: host.trim_matches(['[', ']']).to_ascii_lowercase(),
        })
    }
}
