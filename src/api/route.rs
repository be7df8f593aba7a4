//! `StaticRoute` and `API`, in every spelling that Kusk Gateway had.
//! The doc comments here become the descriptions in the CRDs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Lenient, auth::Auth, object_ref::ObjectRef};

/// Routes described by an OpenAPI document.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["spec"]))]
pub struct ApiSpec {
    /// The EnvoyFleet that serves this API. If it is left out, admission fills in the only candidate.
    pub fleet: Lenient<ObjectRef>,
    /// The OpenAPI document, as YAML or JSON text.
    pub spec: Lenient<String>,
}

/// Routes written out by hand: either `paths`, or one `upstream` for every path.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.paths) != has(self.upstream)", "message": "give exactly one of `paths` and `upstream`"},
]))]
pub struct StaticRouteSpec {
    /// The EnvoyFleet that serves this route. If it is left out, admission fills in the only candidate.
    pub fleet: Lenient<ObjectRef>,
    /// Names, IP addresses, or names with `*` at one end. The default is `*`.
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub hosts: Lenient<Vec<Lenient<String>>>,
    /// Guards every operation that has no `auth` of its own.
    pub auth: Lenient<Box<Auth>>,
    /// Path, then method or `any`. A path that ends in `/` is a prefix.
    pub paths: Lenient<BTreeMap<String, Lenient<Operations>>>,
    /// Takes every path and every method, with WebSockets.
    pub upstream: Lenient<Upstream>,
}

pub type Operations = BTreeMap<String, Lenient<Box<Operation>>>;

/// What happens to the requests of one path and method.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.route) || has(self.redirect)", "message": "add `route` or `redirect`"},
]))]
pub struct Operation {
    /// Forwards the request.
    pub route: Option<Route>,
    /// Redirects the client. It wins over `route`.
    pub redirect: Option<Redirect>,
    /// Replaces the route's `auth`. With `enabled: false`, this operation is open.
    pub auth: Option<Box<Auth>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Route {
    /// Where the request goes.
    pub upstream: Upstream,
    /// Lets browsers call this operation from other origins.
    pub cors: Option<Cors>,
    /// Retries and timeouts. Zero means the default.
    pub qos: Option<Qos>,
    /// Allows the upgrade to a WebSocket.
    #[serde(default)]
    pub websocket: bool,
    /// Where `upstream.rewrite` stood before Kusk 1.0.
    pub path: Option<OldPathOptions>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct OldPathOptions {
    /// Has no effect.
    pub prefix: Option<String>,
    /// The older spelling of `upstream.rewrite`.
    pub rewrite: Option<Rewrite>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.service) != has(self.host)", "message": "give exactly one of `service` and `host`"},
]))]
pub struct Upstream<Service = ServiceUpstream> {
    /// A Kubernetes Service.
    pub service: Option<Service>,
    /// A DNS name or an IP address.
    pub host: Option<HostUpstream>,
    /// Changes the path before forwarding.
    pub rewrite: Option<Rewrite>,
    /// The site fleet that reaches it, through its tunnel. It needs the feature gate `ReverseTunnel`.
    pub via: Option<ObjectRef>,
    /// Connects by TLS, and verifies the upstream's certificate. `{}` takes the defaults.
    pub tls: Option<UpstreamTls>,
    /// The default is `http1`, unless the Service's port has an `appProtocol` for HTTP/2.
    pub protocol: Option<Protocol>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct UpstreamTls {
    /// The name that is sent by SNI, and that the certificate must have. The default is the upstream's own.
    pub server_name: Option<String>,
    /// A Secret whose entry `ca.crt` replaces the system's roots.
    pub ca_secret: Option<ObjectRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Http1,
    Http2,
    Grpc,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct ServiceUpstream {
    /// The name of the Service.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// One of its ports, not a targetPort.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i64,
    /// Has no effect on a lone upstream.
    pub weight: Option<u32>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct HostUpstream {
    /// A DNS name or an IP address.
    pub hostname: String,
    /// The port to connect to.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i64,
    /// Has no effect on a lone upstream.
    pub weight: Option<u32>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.pattern) || !has(self.substitution) || self.substitution == ''",
    "message": "a substitution needs a pattern",
}]))]
pub struct Rewrite {
    /// An RE2 regex. Every match in the path is replaced.
    pub pattern: Option<String>,
    /// The replacement, with `\1` for a group.
    pub substitution: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cors {
    /// Compared exactly. `*` allows all.
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub origins: Vec<String>,
    /// The methods to advertise.
    #[schemars(extend("x-kubernetes-list-type" = "set", "items" = {"type": "string", "enum": Cors::METHODS}))]
    pub methods: Vec<String>,
    /// The request headers to advertise.
    pub headers: Vec<String>,
    /// The response headers that scripts may read.
    pub expose_headers: Vec<String>,
    /// Whether requests may carry cookies and other credentials.
    pub credentials: Option<bool>,
    /// For how many seconds a browser may remember the answer to a preflight.
    pub max_age: u32,
}

impl Cors {
    pub const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "HEAD"];
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Qos {
    /// How often to try again after a 5xx or a failed connection.
    pub retries: u8,
    /// In how many seconds the whole response must have come. By default it must begin within 15, and may last.
    pub request_timeout: u32,
    /// For how many seconds a request may pass no data. The default is 300.
    pub idle_timeout: u32,
}

// An empty text or a zero means unset, as Kusk stored it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.rewrite_regex) || !has(self.path_redirect) || self.path_redirect == ''",
    "message": "`path_redirect` and `rewrite_regex` exclude each other",
}]))]
pub struct Redirect {
    /// The new scheme.
    #[schemars(extend("enum" = ["", "http", "https"]))]
    pub scheme_redirect: String,
    /// The new host.
    pub host_redirect: String,
    /// The new port.
    #[schemars(range(min = 0, max = 65535))]
    pub port_redirect: i64,
    /// Replaces the whole path.
    pub path_redirect: String,
    /// Replaces parts of the path.
    pub rewrite_regex: Option<Rewrite>,
    /// The default is 301.
    #[schemars(extend("enum" = [0, 301, 302, 303, 307, 308]))]
    pub response_code: u32,
    /// Drops the query string.
    pub strip_query: bool,
}
