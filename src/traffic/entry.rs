//! Reads one entry of an Envoy's gRPC access log.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::core::v3::{RequestMethod, address::Address, socket_address::PortSpecifier},
    data::accesslog::v3::{AccessLogCommon, HttpAccessLogEntry, HttpRequestProperties, HttpResponseProperties},
};
use jiff::Timestamp;

use super::Cause;
use crate::{
    common::text::split_port,
    ir::{GRPC_STATUS_HEADER, ORIGINAL_HOST_HEADER, ROUTE_TAG, Upstream},
};

const MAX_ROUTE_LEN: usize = 400;

/// One request that has ended. Every string is the client's or the Envoy's own text.
pub struct Entry<'a> {
    common: &'a AccessLogCommon,
    request: Option<&'a HttpRequestProperties>,
    /// The route is named `KIND/NAMESPACE/NAME`. It is empty if the request matched none.
    pub route: &'a str,
    /// The status is 0 if there was no response. For a gRPC call, it is the HTTP status that stands for its own.
    pub status: u16,
    pub cause: Option<Cause>,
}

impl<'a> Entry<'a> {
    pub fn new(entry: &'a HttpAccessLogEntry) -> Option<Self> {
        let (common, response) = (entry.common_properties.as_ref()?, entry.response.as_ref());
        let code = response.and_then(|it| it.response_code).map_or(0, |it| it.value);
        let details = response.map_or("", |it: &HttpResponseProperties| &it.response_code_details);
        let of_grpc = response.and_then(|it| {
            it.response_trailers.get(GRPC_STATUS_HEADER).or(it.response_headers.get(GRPC_STATUS_HEADER))
        });
        let status = match of_grpc.filter(|_| code == 200) {
            Some(of_grpc) => http_status(of_grpc, details),
            None => u16::try_from(code).ok().filter(|it| *it < 1000).unwrap_or(0),
        };
        let route = common.custom_tags.get(ROUTE_TAG).filter(|it| it.len() <= MAX_ROUTE_LEN);
        Some(Self {
            common,
            request: entry.request.as_ref(),
            route: route.map_or("", String::as_str),
            status,
            cause: Cause::of(status, details, common),
        })
    }

    /// Returns the cluster, unless Envoy answered before it turned to one. The log names the route's cluster even then.
    pub fn cluster(&self) -> &'a str {
        let name = &self.common.upstream_cluster;
        let is_reached = self.cause.is_none_or(|it| it.is_of_backend) && name.len() <= Upstream::MAX_CLUSTER_NAME_LEN;
        if is_reached { name } else { "" }
    }

    /// Returns the time until the response began, so that a long download or a WebSocket does not count as slow.
    pub fn latency(&self) -> Duration {
        let time = self.common.time_to_first_downstream_tx_byte.or(self.common.duration).unwrap_or_default();
        let seconds = Duration::from_secs(time.seconds.try_into().unwrap_or(0));
        seconds.saturating_add(Duration::from_nanos(time.nanos.try_into().unwrap_or(0)))
    }

    pub fn start(&self) -> Option<Timestamp> {
        self.common.start_time.and_then(|it| Timestamp::from_second(it.seconds).ok()?.checked_add(nanos(it.nanos)).ok())
    }

    /// Envoy's log has no word for a method such as `PROPFIND`.
    pub fn method(&self) -> &'static str {
        match self.request.map(HttpRequestProperties::request_method) {
            None | Some(RequestMethod::MethodUnspecified) => "OTHER",
            Some(method) => method.as_str_name(),
        }
    }

    /// Returns the host that the client asked for, before any rewrite and without its port.
    pub fn host(&self) -> &'a str {
        let authority = self.request.map(|it| it.request_headers.get(ORIGINAL_HOST_HEADER).unwrap_or(&it.authority));
        split_port(authority.map_or("", String::as_str)).0
    }

    /// Returns the path that the client asked for. It ends before the query and before any parameter such as
    /// `;jsessionid=`, since both may hold credentials.
    pub fn path(&self) -> &'a str {
        let target = self.request.map(|it| if it.original_path.is_empty() { &it.path } else { &it.original_path });
        target.and_then(|it| it.split(['?', ';', '#']).next()).unwrap_or_default()
    }

    pub fn endpoint(&self) -> Option<String> {
        let Address::SocketAddress(socket) = self.common.upstream_remote_address.as_ref()?.address.as_ref()? else {
            return None;
        };
        let PortSpecifier::PortValue(port) = socket.port_specifier.as_ref()? else { return None };
        Some(std::net::SocketAddr::new(socket.address.parse().ok()?, u16::try_from(*port).ok()?).to_string())
    }
}

/// gRPC sends every outcome as a 200.
fn http_status(of_grpc: &str, details: &str) -> u16 {
    match of_grpc {
        "0" | "1" => 200,
        // Envoy turns the 429 of a rate limit into UNAVAILABLE.
        "14" if details == "ext_authz_denied" => 429,
        "14" => 503,
        "4" => 504,
        "2" | "13" | "15" => 500,
        "8" => 429,
        "5" | "12" => 404,
        "7" => 403,
        "16" => 401,
        _ => 400,
    }
}

fn nanos(count: i32) -> jiff::SignedDuration {
    jiff::SignedDuration::from_nanos(count.into())
}
