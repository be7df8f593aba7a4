//! This module defines the settings of a RoutePolicy, which change how a request is served.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// These fields limit how long a request may take.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Timeouts {
    /// `request` limits the time from the end of the request to the end of the response, over all tries. `0s` means no
    /// limit.
    pub request: Option<String>,
    /// `idle` limits how long a request or a WebSocket may pass no data. `0s` means no limit.
    pub idle: Option<String>,
}

/// These fields configure retries.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    /// `attempts` is how many times a request is sent again, from 0 to 10. The default is 2.
    pub attempts: Option<i64>,
    /// `when` lists the failures that are retried: `ConnectFailure`, `Reset`, `5xx`, or a status from 400 to 599.
    /// `Reset` includes a try that exceeds `perTry`. The default is `ConnectFailure` and `Reset`.
    pub when: Option<Vec<IntOrString>>,
    /// `perTry` is how long each try may wait for its response to begin. The default is the fleet's `responseTimeout`.
    pub per_try: Option<String>,
    /// `backoff` is the longest wait before the first retry. Envoy waits a random time below it, and longer before each
    /// further retry. The default is `25ms`.
    pub backoff: Option<String>,
    /// When `nonIdempotent` is true, `when` and `perTry` also apply to POST, PATCH and gRPC. By default, such a request
    /// is retried only if no backend has seen it.
    pub non_idempotent: Option<bool>,
}

/// A response may be compressed with one of these encodings.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Zstd,
    Br,
    Gzip,
}

/// These fields configure cross-origin resource sharing, as those of Gateway API's CORS filter do.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cors {
    /// `allowOrigins` lists the allowed origins. `*` allows all, and `https://*.example.com` allows the subdomains.
    pub allow_origins: Option<Vec<String>>,
    /// `allowMethods` lists the methods in `Access-Control-Allow-Methods`.
    pub allow_methods: Option<Vec<String>>,
    /// `allowHeaders` lists the request headers in `Access-Control-Allow-Headers`.
    pub allow_headers: Option<Vec<String>>,
    /// `exposeHeaders` lists the response headers that scripts may read.
    pub expose_headers: Option<Vec<String>>,
    /// When `allowCredentials` is true, cross-origin requests may carry cookies. The default is false.
    pub allow_credentials: Option<bool>,
    /// `maxAge` is the number of seconds for which a browser may cache the answer to a preflight. The default is 5.
    pub max_age: Option<i32>,
}

/// These fields change headers. Each name may appear once, and a value is plain text of up to 4096 bytes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HeaderChanges {
    /// `set` maps the name of a header to the value that replaces any other.
    pub set: BTreeMap<String, String>,
    /// `add` maps the name of a header to a value that is added to any other.
    pub add: BTreeMap<String, String>,
    /// `remove` lists the headers to remove.
    pub remove: Vec<String>,
}

/// Each entry is a page for some error statuses, whether the backend or Envoy gave them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ErrorPage {
    /// `status` lists the statuses, from 400 to 599, that get this page. The response keeps its status.
    pub status: Vec<i64>,
    /// `contentType` is the page's media type. The default is `text/plain; charset=utf-8`.
    pub content_type: Option<String>,
    /// `body` is the page, of up to 64 KiB. A page needs exactly one of `body` and `configMapRef`.
    pub body: Option<String>,
    /// `configMapRef` names the entry of a ConfigMap that holds the page.
    pub config_map_ref: Option<ConfigMapRef>,
}

/// These fields give the response that replaces the backend's.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Respond {
    /// `status` is the response's status, from 200 to 599.
    pub status: i64,
    /// `contentType` is the body's media type. The default is `text/plain; charset=utf-8`.
    pub content_type: Option<String>,
    /// `body` is the response's body, of up to 64 KiB. By default, it is empty.
    pub body: Option<String>,
    /// `configMapRef` names the entry of a ConfigMap that holds the body, in place of `body`.
    pub config_map_ref: Option<ConfigMapRef>,
}

/// A reference names an entry of a ConfigMap in the policy's own namespace.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct ConfigMapRef {
    /// `name` is the name of the ConfigMap.
    pub name: String,
    /// `key` is the name of an entry under `data`. It may be left out if the ConfigMap has only one.
    pub key: Option<String>,
}

/// These fields inject a delay, an error or both.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Fault {
    /// `delay` is how long a request waits before it is forwarded, up to `5m`.
    pub delay: Option<String>,
    /// `abort` is the status, from 200 to 599, with which Envoy answers in place of the backend.
    pub abort: Option<i64>,
    /// `percent` is the share of requests that are delayed, and the share that are aborted, from 0 to 100. The default
    /// is 100.
    pub percent: Option<f64>,
}
