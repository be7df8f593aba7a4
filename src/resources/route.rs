//! `StaticRoute` and `API`, in every spelling that Kusk Gateway had.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use super::Lenient;

#[derive(Clone, Debug, Deserialize)]
pub struct ObjectRef {
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ApiSpec {
    pub fleet: Lenient<ObjectRef>,
    /// The OpenAPI document, as YAML or JSON text.
    pub spec: Lenient<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct StaticRouteSpec {
    pub fleet: Lenient<ObjectRef>,
    pub hosts: Lenient<Vec<Lenient<String>>>,
    /// Not kept, since it may hold a client secret.
    pub auth: Option<IgnoredAny>,
    /// Path, then method. Kusk's shape up to 1.3.
    pub paths: Lenient<BTreeMap<String, Lenient<Operations>>>,
    /// Takes every path. Kusk's shape from 1.4.
    pub upstream: Lenient<Upstream>,
}

pub type Operations = BTreeMap<String, Lenient<Box<Operation>>>;

#[derive(Clone, Debug, Deserialize)]
pub struct Operation {
    pub route: Option<Route>,
    pub redirect: Option<Redirect>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Route {
    pub upstream: Upstream,
    pub cors: Option<Cors>,
    pub qos: Option<Qos>,
    #[serde(default)]
    pub websocket: bool,
    /// Where `upstream.rewrite` stood before Kusk 1.0.
    pub path: Option<OldPathOptions>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct OldPathOptions {
    pub prefix: Option<String>,
    pub rewrite: Option<Rewrite>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Upstream {
    pub service: Option<ServiceUpstream>,
    pub host: Option<HostUpstream>,
    pub rewrite: Option<Rewrite>,
    pub via: Option<ObjectRef>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ServiceUpstream {
    pub name: String,
    pub namespace: String,
    pub port: i64,
    pub weight: Option<u32>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct HostUpstream {
    pub hostname: String,
    pub port: i64,
    pub weight: Option<u32>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Rewrite {
    pub pattern: Option<String>,
    pub substitution: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Cors {
    pub origins: Vec<String>,
    pub methods: Vec<String>,
    pub headers: Vec<String>,
    pub expose_headers: Vec<String>,
    pub credentials: Option<bool>,
    pub max_age: u32,
}

/// Zero means unset.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Qos {
    pub retries: u8,
    pub request_timeout: u32,
    pub idle_timeout: u32,
}

/// An empty text or a zero means unset, as Kusk stored it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Redirect {
    pub scheme_redirect: String,
    pub host_redirect: String,
    pub port_redirect: i64,
    pub path_redirect: String,
    pub rewrite_regex: Option<Rewrite>,
    pub response_code: u32,
    pub strip_query: bool,
}
