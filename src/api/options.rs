//! This module defines the `x-kusk` block of an OpenAPI document. Its doc comments become the descriptions in
//! docs/reference.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Lenient, Opaque,
    auth::Auth,
    route::{Cors, OldPathOptions, Qos, Redirect, ServiceUpstream, Upstream},
};

pub const KEY: &str = "x-kusk";

/// OpenAPI has no fields with these names, so one that appears beside `x-kusk` was meant to be inside it.
pub const TYPICAL_FIELDS: [&str; 12] = [
    "hosts",
    "disabled",
    "upstream",
    "upstreams",
    "redirect",
    "mocking",
    "cors",
    "qos",
    "websocket",
    "validation",
    "rate_limit",
    "cache",
];

/// An `x-kusk` block configures the routes of an API. It may appear at the root of the OpenAPI document, on a path and
/// on an operation. Unless a key says otherwise, the nearest level that has the key supplies its whole value. Keys are
/// recognised in any letter case.
// Every field is lenient, so that the hosts and paths stay readable when another field has a mistake.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    /// `hosts` lists the hosts that the API serves: DNS names, IP addresses, or names with `*` at one end, all without
    /// a port. It is allowed only at the root. The default is `*`, which matches any host.
    pub hosts: Lenient<Vec<Lenient<String>>>,
    /// `public_api_path` serves the OpenAPI document at this path, without `path.prefix` and without auth. It has an
    /// effect only at the root. By default, the document is not served.
    pub public_api_path: Lenient<String>,
    /// `openapi-path` is the older spelling of `public_api_path`.
    #[serde(rename = "openapi-path")]
    pub openapi_path: Lenient<String>,
    /// `security` configured Kusk's 42Crunch audit. It has no effect.
    pub security: Lenient<Security>,
    /// When `disabled` is true, the operations at and below this level get no route. An inner `false` turns them on
    /// again. The default is false.
    pub disabled: Lenient<bool>,
    /// `hidden` is the older spelling of `disabled`.
    pub hidden: Lenient<bool>,
    /// `path` sets a prefix for the document's paths. Its `prefix` and `rewrite` are inherited separately.
    pub path: Lenient<OldPathOptions>,
    /// `upstream` forwards requests to one backend, and has exactly one of `service` and `host`. A level has at most
    /// one of `upstream`, `upstreams` and `redirect`, and then inherits none of them.
    pub upstream: Lenient<Upstream<ServiceWithDefaults>>,
    /// `upstreams` splits requests among 1 to 100 backends. Each needs a `weight` in its `service` or `host`, and at
    /// the root the weights must total 100.
    pub upstreams: Lenient<Vec<Upstream<ServiceWithDefaults>>>,
    /// `redirect` answers requests with a redirect. It takes precedence over `mocking`.
    pub redirect: Lenient<Redirect>,
    /// `mocking` makes Envoy answer from the examples and schemas in the operation's `responses`. It takes precedence
    /// over `upstream` and `upstreams`, even when it is inherited. By default, mocking is off.
    pub mocking: Lenient<Switch>,
    /// `cors` lets browsers call the operations from other origins. Envoy then answers preflight requests itself.
    pub cors: Lenient<Cors>,
    /// `qos` sets retries and timeouts. Each of its fields is inherited separately, so a zero or an absent field takes
    /// the outer level's value.
    pub qos: Lenient<Qos>,
    /// When `websocket` is true, a request may upgrade to a WebSocket. By default, such an upgrade gets 403.
    pub websocket: Lenient<bool>,
    /// `validation` checks requests against the OpenAPI document. By default, validation is off.
    pub validation: Lenient<Validation>,
    /// `rate_limit` limits the rate of requests. Each Envoy has a separate token bucket for each operation and host,
    /// even if the limit is set at the root. By default, there is no limit.
    pub rate_limit: Lenient<RateLimit>,
    /// `cache` makes Envoy cache the responses to GET, and sets `Cache-Control` on the responses to GET and HEAD. By
    /// default, caching is off.
    pub cache: Lenient<Cache>,
    /// `auth` requires authentication for the operations at and below this level. By default, they are open.
    pub auth: Lenient<Box<Auth>>,
}

/// These fields configured Kusk's security integrations.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Security {
    /// `42crunch` has no effect, and causes a warning. fleetgate does not send the document to 42Crunch.
    #[serde(rename = "42crunch")]
    pub crunch: Option<Opaque>,
}

/// These fields name a port of a Kubernetes Service. Unlike in a StaticRoute, only the name is required.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct ServiceWithDefaults {
    /// `name` is the name of the Service.
    name: String,
    /// `namespace` is the namespace of the Service. The default is `default`.
    #[serde(default)]
    namespace: String,
    /// `port` is a `port` of the Service, not a `targetPort`, from 1 to 65535. The default is 80.
    #[serde(default)]
    port: i64,
    /// `weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and in
    /// `upstream` it has no effect.
    weight: Option<u32>,
}

impl From<ServiceWithDefaults> for ServiceUpstream {
    fn from(ServiceWithDefaults { name, namespace, port, weight }: ServiceWithDefaults) -> Self {
        let namespace = if namespace.is_empty() { "default".to_owned() } else { namespace };
        Self { name, namespace, port: if port == 0 { 80 } else { port }, weight }
    }
}

/// A switch turns a feature on or off.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Switch {
    /// `enabled` turns the feature on or off. Leaving it out turns the feature off, and causes a warning.
    pub enabled: Option<bool>,
}

/// These fields configure validation against the OpenAPI document.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Validation {
    /// `request` checks a request's parameters and body against the operation, and answers 400 if they do not fit.
    pub request: Option<Switch>,
}

/// These fields configure a token bucket that limits the rate of requests.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct RateLimit {
    /// `requests_per_unit` is the size of the token bucket, at least 1. The bucket refills evenly over one `unit`.
    pub requests_per_unit: u32,
    /// `unit` is the time in which the bucket refills: `second`, `minute` or `hour`.
    pub unit: Unit,
    /// When `per_connection` is true, each client connection has its own bucket. The default is false.
    #[serde(default)]
    pub per_connection: bool,
    /// `response_code` is the standard 4xx or 5xx status that a request over the limit gets. The default is 429.
    #[serde(default)]
    pub response_code: u16,
}

/// A rate limit's bucket refills over one of these periods.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Second,
    Minute,
    Hour,
}

/// These fields configure the caching of responses.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Cache {
    /// `enabled` turns caching on or off. Leaving it out turns caching off, and causes a warning.
    pub enabled: Option<bool>,
    /// `max_age` is the number of seconds for which a response may be reused. The default is 60.
    pub max_age: Option<u32>,
}
