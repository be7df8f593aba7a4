//! The settings that a RoutePolicy gives a rule. Each is one field, and of two values for a field only one applies.

use std::{borrow::Cow, sync::Arc, time::Duration};

use super::{Cors, Token};

#[derive(Debug, PartialEq, Eq)]
pub enum Setting {
    RequestTimeout(Duration),
    IdleTimeout(Duration),
    RetryAttempts(u8),
    RetryWhen(Failures),
    RetryPerTry(Duration),
    RetryBackoff(Duration),
    RetryNonIdempotent(bool),
    /// A size of 0 means that there is no limit.
    MaxRequestBody(u64),
    Compression(Vec<Encoding>),
    Cors(Arc<Cors>),
    /// The names of the headers are in lower case.
    RequestHeader(Token, HeaderChange),
    ResponseHeader(Token, HeaderChange),
    ErrorPage(u16, Arc<Page>),
    Respond(u16, Arc<Page>),
    Fault(Fault),
    /// Each response is sent at up to this many KiB in a second, which is above 0.
    ResponseRate(u64),
    ErrorBackend(ErrorBackend),
    ResponseRewrite(ResponsePart, String, String),
}

/// Envoy routes a request again, as a GET for `path`, if its response has one of these statuses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorBackend {
    pub statuses: Vec<u16>,
    /// This undoes a rewrite of `Host`.
    pub host: Option<super::Host>,
    pub path: String,
    /// The responses of the upstream are left as they are.
    pub is_only_for_local_replies: bool,
}

impl ErrorBackend {
    /// The second request has this header. Envoy removes any that a client sends.
    pub const HEADER: &str = "x-fleetgate-error";
}

/// A [`Setting::ResponseRewrite`] replaces its first text with its second in this part of a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub enum ResponsePart {
    /// The text is the start of `Location`, or of the URL in `Refresh`.
    Location,
    CookieDomain,
    /// The text is the start of a cookie's path.
    CookiePath,
}

impl Setting {
    /// Returns the name of the field, as `explain` shows it.
    pub fn field(&self) -> Cow<'static, str> {
        match self {
            Self::RequestTimeout(_) => "timeouts.request".into(),
            Self::IdleTimeout(_) => "timeouts.idle".into(),
            Self::RetryAttempts(_) => "retry.attempts".into(),
            Self::RetryWhen(_) => "retry.when".into(),
            Self::RetryPerTry(_) => "retry.perTry".into(),
            Self::RetryBackoff(_) => "retry.backoff".into(),
            Self::RetryNonIdempotent(_) => "retry.nonIdempotent".into(),
            Self::MaxRequestBody(_) => "maxRequestBody".into(),
            Self::Compression(_) => "compression".into(),
            Self::Cors(_) => "cors".into(),
            Self::RequestHeader(name, _) => format!("requestHeaders.{}", name.as_str()).into(),
            Self::ResponseHeader(name, _) => format!("responseHeaders.{}", name.as_str()).into(),
            Self::ErrorPage(status, _) => format!("errorPages.{status}").into(),
            Self::Respond(..) => "respond".into(),
            Self::Fault(_) => "fault".into(),
            Self::ResponseRate(_) => "responseRate".into(),
            Self::ErrorBackend(_) => "errorBackend".into(),
            Self::ResponseRewrite(part, ..) => format!("responseRewrite.{}", <&str>::from(part)).into(),
        }
    }

    /// Tells whether the setting takes an HTTP filter, rather than a field of Envoy's route.
    pub fn needs_filter(&self) -> bool {
        match self {
            Self::MaxRequestBody(bytes) => *bytes > 0,
            Self::Compression(encodings) => !encodings.is_empty(),
            Self::ErrorPage(..) | Self::Fault(_) | Self::ResponseRate(_) | Self::ErrorBackend(_) => true,
            _ => false,
        }
    }
}

/// The failures that a RoutePolicy retries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Failures {
    pub connect: bool,
    pub reset: bool,
    pub any_5xx: bool,
    pub statuses: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Zstd,
    Brotli,
    Gzip,
}

impl Encoding {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Zstd => "zstd",
            Self::Brotli => "br",
            Self::Gzip => "gzip",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeaderChange {
    Set(String),
    Add(String),
    Remove,
}

/// The body of a response that Envoy gives by itself.
#[derive(Debug, PartialEq, Eq)]
pub struct Page {
    pub content_type: String,
    pub body: String,
}

/// A fault has a delay, a status or both. The delay is not zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub delay: Option<Duration>,
    pub status: Option<u16>,
    pub per_million: u32,
}
