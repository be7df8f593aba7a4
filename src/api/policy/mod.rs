//! This module defines `RoutePolicy` and `BackendPolicy`. Its doc comments become the descriptions in the CRDs, in
//! docs/reference and in the JSON Schemas.

pub mod backend;
pub mod common;
pub mod guards;
pub mod settings;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::Deserialize;

use self::{common::TargetRef, guards::*, settings::*};
use super::Lenient;

/// A route answers 500 until the RoutePolicies that this annotation lists apply to it.
pub const REQUIRES_POLICY: &str = "fleetgate.dev/requires-policy";

/// A RoutePolicy adds guards and settings to the routes of its targets. Every guard of every policy applies. Of two
/// values for one setting, the one nearer to the route applies. Policies need Envoy 1.40 or later. On an older Envoy, a
/// route with a guard answers 500.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RoutePolicySpec {
    /// `targetRefs` lists up to 64 resources in the policy's own namespace: an EnvoyFleet, Gateway, ListenerSet,
    /// StaticRoute, API, Ingress, HTTPRoute, GRPCRoute, TLSRoute, TCPRoute or UDPRoute. A policy that only `ExtensionRef`
    /// filters name needs none.
    pub target_refs: Lenient<Vec<Lenient<TargetRef>>>,
    /// `exemptPaths` lists up to 64 paths that are free of this policy's guards, but not of any other's. A path that
    /// ends in `/` is a prefix, and any other is matched exactly.
    pub exempt_paths: Lenient<Vec<String>>,
    /// `ipFilter` is a guard that answers 403 unless the client's address is allowed.
    #[schemars(extend("x-refuses-null" = true))]
    pub ip_filter: Lenient<IpFilter>,
    /// `basicAuth` is a guard that answers 401 unless the request has a known user name and password.
    #[schemars(extend("x-refuses-null" = true))]
    pub basic_auth: Lenient<BasicAuth>,
    /// `apiKey` is a guard that answers 401 unless the request has a known key.
    #[schemars(extend("x-refuses-null" = true))]
    pub api_key: Lenient<ApiKey>,
    /// `jwt` is a guard that answers 401 unless the request has a valid JSON Web Token in `Authorization: Bearer`.
    #[schemars(extend("x-refuses-null" = true))]
    pub jwt: Lenient<Jwt>,
    /// `oidc` is a guard that sends browsers to an OpenID Connect provider to log in.
    #[schemars(extend("x-refuses-null" = true))]
    pub oidc: Lenient<Oidc>,
    /// `forwardAuth` is a guard that asks a service such as oauth2-proxy or Authelia about each request.
    #[schemars(extend("x-refuses-null" = true))]
    pub forward_auth: Lenient<ForwardAuth>,
    /// `rateLimits` lists up to 8 guards, each of which answers 429 with `Retry-After` above a rate.
    #[schemars(extend("x-refuses-null" = true))]
    pub rate_limits: Lenient<Vec<RateLimit>>,
    /// `timeouts` limits how long a request may take. The defaults are those of the fleet's `connections`.
    pub timeouts: Lenient<Timeouts>,
    /// `retry` makes Envoy send a failed request again, to another endpoint if there is one.
    pub retry: Lenient<Retry>,
    /// `maxRequestBody` is the size, such as `100Mi`, above which a request's body gets 413. The body is not buffered.
    /// By default there is no limit, and `0` turns off the limit of a broader policy.
    pub max_request_body: Lenient<Quantity>,
    /// `compression` lists the encodings for responses in order of preference: any of `zstd`, `br` and `gzip`. An empty
    /// list turns off the compression of a broader policy.
    pub compression: Lenient<Vec<Encoding>>,
    /// `cors` lets browsers call the routes from other origins. Envoy then answers preflight requests itself.
    pub cors: Lenient<Cors>,
    /// `requestHeaders` changes the headers of each request before it is forwarded.
    pub request_headers: Lenient<HeaderChanges>,
    /// `responseHeaders` changes the headers of each response, including those of guards and error pages.
    pub response_headers: Lenient<HeaderChanges>,
    /// `errorPages` lists up to 16 pages, each of which replaces the body of the responses with certain statuses.
    pub error_pages: Lenient<Vec<ErrorPage>>,
    /// `respond` answers each request that passes the guards, in place of the backend. A rule that redirects keeps
    /// redirecting, and an error page for the same status replaces the body.
    pub respond: Lenient<Respond>,
    /// `fault` delays or fails a share of the requests, to test their clients.
    pub fault: Lenient<Fault>,
}
