//! This module defines `StaticRoute` and `API`, in every spelling that Kusk Gateway had. Its doc comments become the
//! descriptions in the CRDs, in docs/reference and in the JSON Schemas.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Lenient, auth::Auth, object_ref::ObjectRef};

/// An API serves the routes that an OpenAPI document describes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["spec"]))]
pub struct ApiSpec {
    /// `fleet` names the EnvoyFleet or the Gateway that serves this API. By default, fleetgate chooses among the
    /// EnvoyFleets that admit the API, and in a cluster the admission webhook writes that choice here.
    pub fleet: Lenient<ObjectRef>,
    /// `spec` holds the OpenAPI document as YAML or JSON text. The `x-kusk` blocks in the document configure the
    /// routes.
    pub spec: Lenient<String>,
}

/// A StaticRoute serves routes that are written by hand. It has either `paths`, or one `upstream` for every path.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.paths) != has(self.upstream)", "message": "give exactly one of `paths` and `upstream`"},
]))]
pub struct StaticRouteSpec {
    /// `fleet` names the EnvoyFleet or the Gateway that serves this route. By default, fleetgate chooses among the
    /// EnvoyFleets that admit the route, and in a cluster the admission webhook writes that choice here.
    pub fleet: Lenient<ObjectRef>,
    /// `hosts` lists the hosts that the route serves: DNS names, IP addresses, or names with `*` at one end, all
    /// without a port. The default is `*`, which matches any host.
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub hosts: Lenient<Vec<Lenient<String>>>,
    /// `auth` requires authentication for every operation that has no `auth` of its own. By default, the route is open.
    pub auth: Lenient<Box<Auth>>,
    /// `paths` maps a path, and then an HTTP method or `any`, to an operation. A path that ends in `/` is a prefix, one
    /// that contains `{…}` is a regex, and any other is matched exactly. `paths` and `upstream` exclude each other.
    pub paths: Lenient<BTreeMap<String, Lenient<Operations>>>,
    /// `upstream` forwards every path and every method to one backend, and allows WebSockets. It has exactly one of
    /// `service` and `host`. `paths` and `upstream` exclude each other.
    pub upstream: Lenient<Upstream>,
    /// `upstreams` takes the place of `upstream` to split the requests among 1 to 100 backends. Each needs a `weight` in
    /// its `service` or `host`.
    pub upstreams: Lenient<Vec<Upstream>>,
}

pub type Operations = BTreeMap<String, Lenient<Box<Operation>>>;

/// An operation handles the requests of one path and method. It needs `route` or `redirect`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.route) || has(self.redirect)", "message": "add `route` or `redirect`"},
]))]
pub struct Operation {
    /// `route` forwards the request to a backend. An operation needs `route` or `redirect`.
    pub route: Option<Route>,
    /// `redirect` answers the request with a redirect. It takes precedence over `route`.
    pub redirect: Option<Redirect>,
    /// `auth` replaces `spec.auth` for this operation. With `enabled: false`, the operation needs no authentication.
    pub auth: Option<Box<Auth>>,
}

/// These fields configure how an operation forwards its requests. They need exactly one of `upstream` and `upstreams`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.upstream) != has(self.upstreams)", "message": "give exactly one of `upstream` and `upstreams`"},
]))]
pub struct Route {
    /// `upstream` is the backend that receives the request. It has exactly one of `service` and `host`.
    pub upstream: Option<Upstream>,
    /// `upstreams` takes the place of `upstream` to split the requests among 1 to 100 backends. Each needs a `weight` in
    /// its `service` or `host`.
    pub upstreams: Option<Vec<Upstream>>,
    /// `cors` lets browsers call this operation from other origins. Envoy then answers preflight requests itself.
    pub cors: Option<Cors>,
    /// `qos` sets the operation's retries and timeouts.
    pub qos: Option<Qos>,
    /// When `websocket` is true, a request may upgrade to a WebSocket. By default, such an upgrade gets 403.
    #[serde(default)]
    pub websocket: bool,
    /// `path` holds `rewrite` where it was before Kusk 1.0. Prefer `upstream.rewrite`.
    pub path: Option<OldPathOptions>,
}

/// These fields change the path that an operation matches or forwards.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct OldPathOptions {
    /// In an API, `prefix` is put before each path of the document. It must start with `/`, and is not stripped before
    /// forwarding. In a StaticRoute it has no effect.
    pub prefix: Option<String>,
    /// `rewrite` is the older spelling of `upstream.rewrite`.
    pub rewrite: Option<Rewrite>,
}

/// An upstream is a backend that receives requests. It has exactly one of `service` and `host`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.service) != has(self.host)", "message": "give exactly one of `service` and `host`"},
]))]
pub struct Upstream<Service = ServiceUpstream> {
    /// `service` names a Kubernetes Service as the backend.
    pub service: Option<Service>,
    /// `host` gives the backend's DNS name or IP address, and its port.
    pub host: Option<HostUpstream>,
    /// `rewrite` changes the request's path before it is forwarded. By default, the path is unchanged.
    pub rewrite: Option<Rewrite>,
    /// `via` names the site fleet that connects to the backend. Requests travel through that site's reverse tunnel,
    /// which needs the feature gate `ReverseTunnel`. By default, Envoy connects directly.
    pub via: Option<ObjectRef>,
    /// `tls` makes Envoy connect by TLS and verify the backend's certificate. Write `{}` for the default TLS settings.
    /// Without `tls`, Envoy connects in plaintext.
    pub tls: Option<UpstreamTls>,
    /// `protocol` is the protocol that the backend speaks: `http1`, `http2` or `grpc`. The default is `http1`, unless
    /// the Service's port has the `appProtocol` `kubernetes.io/h2c`, `h2c`, `http2` or `grpc`.
    pub protocol: Option<Protocol>,
}

/// These fields configure TLS between Envoy and a backend.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct UpstreamTls {
    /// `server_name` is sent by SNI, and the backend's certificate must have that name. The default is the backend's
    /// own name.
    pub server_name: Option<String>,
    /// `ca_secret` names a Secret whose entry `ca.crt` verifies the backend's certificate. The default is the system's
    /// root certificates where fleetgate runs.
    pub ca_secret: Option<ObjectRef>,
}

/// Envoy speaks one of these protocols to a backend.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Http1,
    Http2,
    Grpc,
}

/// These fields name a port of a Kubernetes Service.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct ServiceUpstream {
    /// `name` is the name of the Service.
    pub name: String,
    /// `namespace` is the namespace of the Service.
    pub namespace: String,
    /// `port` is a `port` of the Service, not a `targetPort`, from 1 to 65535.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i64,
    /// `weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere
    /// else it has no effect.
    pub weight: Option<u32>,
}

/// These fields give the address of a backend.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct HostUpstream {
    /// `hostname` is the DNS name or IP address to connect to.
    pub hostname: String,
    /// `port` is the TCP port to connect to, from 1 to 65535.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i64,
    /// `weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one,
    /// and anywhere else it has no effect.
    pub weight: Option<u32>,
}

/// A rewrite replaces the parts of a path that match a regex.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.pattern) || !has(self.substitution) || self.substitution == ''",
    "message": "a substitution needs a pattern",
}]))]
pub struct Rewrite {
    /// An RE2 regex in `pattern` selects the parts of the path to replace. Every match is replaced.
    pub pattern: Option<String>,
    /// `substitution` replaces each match of `pattern`, with `\1` for the first group. A `pattern` needs it, so write
    /// `""` to remove the match.
    pub substitution: Option<String>,
}

/// These fields configure cross-origin resource sharing (CORS).
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cors {
    /// `origins` lists the allowed origins, which are compared exactly. `*` allows every origin. By default, none is
    /// allowed.
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub origins: Vec<String>,
    /// `methods` lists the methods in `Access-Control-Allow-Methods`: any of `GET`, `POST`, `PUT`, `PATCH`, `DELETE`,
    /// `OPTIONS` and `HEAD`. Envoy advertises them, but does not enforce them.
    #[schemars(extend("x-kubernetes-list-type" = "set", "items" = {"type": "string", "enum": Cors::METHODS}))]
    pub methods: Vec<String>,
    /// `headers` lists the request headers in `Access-Control-Allow-Headers`. Envoy advertises them, but does not
    /// enforce them.
    pub headers: Vec<String>,
    /// `expose_headers` lists the response headers that scripts may read. With `credentials`, a `*` becomes the names
    /// of the response's headers.
    pub expose_headers: Vec<String>,
    /// When `credentials` is true, cross-origin requests may carry cookies and other credentials. By default, they may
    /// not.
    pub credentials: Option<bool>,
    /// `max_age` is the number of seconds for which a browser may cache the answer to a preflight request. The default
    /// is 0.
    pub max_age: u32,
}

impl Cors {
    pub const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "HEAD"];
}

/// These fields set retries and timeouts. A zero means the default.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Qos {
    /// `retries` is how many times, up to 255, a request of any method is retried after a 5xx, a reset or a failed
    /// connection. By default, only safe failures are retried, as the fleet's `connections.upstream.retries` says. A 0
    /// here means that default, and does not turn retries off.
    pub retries: u8,
    /// `request_timeout` is the number of seconds in which the whole response must arrive, over all tries. By default,
    /// or with 0, the response only has to begin within the fleet's `connections.upstream.responseTimeout`, which
    /// defaults to 15 seconds.
    pub request_timeout: u32,
    /// `idle_timeout` is the number of seconds for which a request may pass no data. By default, or with 0, the fleet's
    /// `connections.streamIdleTimeout` applies, which defaults to 300 seconds and is raised above a longer
    /// `request_timeout`.
    pub idle_timeout: u32,
}

/// These fields describe a redirect. An empty string or a zero means unset, because Kusk stored unset fields that way.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.rewrite_regex) || !has(self.path_redirect) || self.path_redirect == ''",
    "message": "`path_redirect` and `rewrite_regex` exclude each other",
}]))]
pub struct Redirect {
    /// `scheme_redirect` is the scheme of the new URL: `http` or `https`. By default, the scheme is unchanged.
    #[schemars(extend("enum" = ["", "http", "https"]))]
    pub scheme_redirect: String,
    /// `host_redirect` is the host of the new URL. By default, the host is unchanged.
    pub host_redirect: String,
    /// `port_redirect` is the port of the new URL, from 1 to 65535. By default, or with 0, the port is unchanged,
    /// unless the fleet has another public port for the scheme.
    #[schemars(range(min = 0, max = 65535))]
    pub port_redirect: i64,
    /// `path_redirect` replaces the whole path, and must start with `/`. It cannot be combined with `rewrite_regex`. By
    /// default, the path is unchanged.
    pub path_redirect: String,
    /// `rewrite_regex` replaces the parts of the path that match a regex. It cannot be combined with `path_redirect`.
    pub rewrite_regex: Option<Rewrite>,
    /// `response_code` is the status of the redirect: 301 (the default), 302, 303, 307 or 308.
    #[schemars(extend("enum" = [0, 301, 302, 303, 307, 308]))]
    pub response_code: u32,
    /// When `strip_query` is true, the new URL has no query string. The default is false.
    pub strip_query: bool,
}
