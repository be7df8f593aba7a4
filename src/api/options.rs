//! One `x-kusk` block: at the root of an OpenAPI document, on a path, or on an operation.

use serde::Deserialize;

use super::{
    Lenient, Opaque,
    auth::Auth,
    route::{Cors, OldPathOptions, Qos, Redirect, ServiceUpstream, Upstream},
};

pub const KEY: &str = "x-kusk";

/// Fields that OpenAPI itself never has, so that one beside `x-kusk` was surely meant to be in it.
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

/// Every field is lenient, so that a fault in one leaves the matches readable.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    pub hosts: Lenient<Vec<Lenient<String>>>,
    pub public_api_path: Lenient<String>,
    #[serde(rename = "openapi-path")]
    pub openapi_path: Lenient<String>,
    pub security: Lenient<Security>,
    pub disabled: Lenient<bool>,
    pub hidden: Lenient<bool>,
    pub path: Lenient<OldPathOptions>,
    pub upstream: Lenient<Upstream<ServiceWithDefaults>>,
    pub upstreams: Lenient<Vec<Upstream<ServiceWithDefaults>>>,
    pub redirect: Lenient<Redirect>,
    pub mocking: Lenient<Switch>,
    pub cors: Lenient<Cors>,
    pub qos: Lenient<Qos>,
    pub websocket: Lenient<bool>,
    pub validation: Lenient<Validation>,
    pub rate_limit: Lenient<RateLimit>,
    pub cache: Lenient<Cache>,
    pub auth: Lenient<Box<Auth>>,
}

#[derive(Debug, Deserialize)]
pub struct Security {
    #[serde(rename = "42crunch")]
    pub crunch: Option<Opaque>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ServiceWithDefaults {
    name: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    port: i64,
    weight: Option<u32>,
}

impl From<ServiceWithDefaults> for ServiceUpstream {
    fn from(ServiceWithDefaults { name, namespace, port, weight }: ServiceWithDefaults) -> Self {
        let namespace = if namespace.is_empty() { "default".to_owned() } else { namespace };
        Self { name, namespace, port: if port == 0 { 80 } else { port }, weight }
    }
}

#[derive(Debug, Deserialize)]
pub struct Switch {
    pub enabled: Option<bool>,
}

#[derive(Debug, Deserialize)]
pub struct Validation {
    pub request: Option<Switch>,
}

#[derive(Debug, Deserialize)]
pub struct RateLimit {
    pub requests_per_unit: u32,
    pub unit: Unit,
    #[serde(default)]
    pub per_connection: bool,
    #[serde(default)]
    pub response_code: u16,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Second,
    Minute,
    Hour,
}

#[derive(Debug, Deserialize)]
pub struct Cache {
    pub enabled: Option<bool>,
    pub max_age: Option<u32>,
}
