//! The Envoy routes of a rule that forwards requests to upstreams.

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::HeaderMutation,
        core::v3::{HeaderValueOption, RuntimeFractionalPercent},
        route::v3::{
            self as envoy, Route,
            route::Action,
            route_action::{ClusterNotFoundResponseCode, ClusterSpecifier, HostRewriteSpecifier, RequestMirrorPolicy},
            weighted_cluster::{ClusterWeight, cluster_weight},
        },
    },
    r#type::v3::{FractionalPercent, fractional_percent::DenominatorType},
};

use super::{
    action,
    headers::{self, literal, set_header},
    interpolation::url_format,
    names::cluster_name,
    session::{self, cluster_cookie},
    tunnel,
    wire::number,
};
use crate::ir::{Host, Mirror, RouteAction, Upstream, WeightedCluster};

const MILLION: u32 = 1_000_000;

/// Completes the route `matching` with a forwarding action. `host` is the rule's own rewrite of `Host`.
///
/// If the clusters differ in their path rewrites, each run of clusters with equal rewrites gets a route. The route's
/// `runtime_fraction` is cumulative: it is the share of that run and of all runs before it.
pub fn routes(matching: &Route, action: &RouteAction, host: Option<&Host>) -> Vec<Route> {
    if action.clusters.is_empty() {
        return vec![route(matching, action, &[], host)];
    }
    let weight = |clusters: &[WeightedCluster]| clusters.iter().map(|it| u64::from(it.weight)).sum::<u64>();
    let (total, mut taken) = (weight(&action.clusters), 0);
    let with_share = |clusters| {
        taken += weight(clusters);
        let share = u32::try_from(taken * u64::from(MILLION) / total).unwrap_or(MILLION);
        let mut route = route(matching, action, clusters, host);
        route.r#match.get_or_insert_default().runtime_fraction = (taken < total).then(|| per_million(share));
        route
    };
    let for_session = |cluster: &WeightedCluster| {
        let cookie = cluster_cookie(action, cluster.upstream.as_ref())?;
        let mut route =
            route(matching, &RouteAction { session: None, ..action.clone() }, std::slice::from_ref(cluster), host);
        route.r#match.get_or_insert_default().headers.push(cookie.sent_back);
        Some(route)
    };
    action.clusters.iter().filter_map(for_session).chain(action.clusters_by_rewrite().map(with_share)).collect()
}

/// Tells whether any weighted cluster modifies `Server`. Envoy applies a cluster's header modifiers before the route's,
/// so the default for that header must then be set on the clusters instead of on the route.
pub fn clusters_set_server(action: &RouteAction) -> bool {
    action.clusters.iter().flat_map(|it| &it.headers).any(|it| headers::edits_server(&it.response))
}

fn route(matching: &Route, action: &RouteAction, clusters: &[WeightedCluster], host: Option<&Host>) -> Route {
    let (mut route, mut host) = (matching.clone(), host.map(ToString::to_string));
    let cluster_specifier = if action.is_split || clusters.iter().any(|it| it.headers.is_some()) {
        let sets_server = clusters_set_server(action);
        let clusters = clusters.iter().map(|it| cluster_weight(it, action, sets_server)).collect();
        ClusterSpecifier::WeightedClusters(envoy::WeightedCluster { clusters, ..Default::default() })
    } else {
        let upstream = clusters.first().and_then(|it| it.upstream.as_ref());
        route.request_headers_to_add.extend(upstream.into_iter().flat_map(|it| request_headers(action, it)));
        host = host.or(own_host(action, upstream));
        ClusterSpecifier::Cluster(cluster_name(upstream))
    };
    let if_missing = if action.missing_cluster_is_500 {
        ClusterNotFoundResponseCode::InternalServerError
    } else {
        ClusterNotFoundResponseCode::ServiceUnavailable
    };
    route.action = Some(Action::Route(envoy::RouteAction {
        cluster_specifier: Some(cluster_specifier),
        cluster_not_found_response_code: if_missing.into(),
        host_rewrite_specifier: host.map(HostRewriteSpecifier::HostRewriteLiteral),
        regex_rewrite: clusters
            .first()
            .and_then(|it| it.rewrite.as_deref())
            .filter(|it| !it.merges_query())
            .map(action::substitution),
        hash_policy: action.hash_keys.iter().map(session::hash_policy).collect(),
        request_mirror_policies: action.mirrors.iter().map(mirror_policy).collect(),
        upgrade_configs: vec![action::websocket(action.allows_websocket != Some(false))],
        ..Default::default()
    }));
    route
}

fn cluster_weight(cluster: &WeightedCluster, action: &RouteAction, sets_server: bool) -> ClusterWeight {
    let (upstream, modifiers) = (cluster.upstream.as_ref(), cluster.headers.as_deref());
    let (mut request_headers_to_add, request_headers_to_remove) =
        modifiers.map(headers::request_changes).unwrap_or_default();
    let (mut response_headers_to_add, response_headers_to_remove) =
        modifiers.map(|it| headers::changes(&it.response)).unwrap_or_default();
    request_headers_to_add.extend(upstream.into_iter().flat_map(|it| request_headers(action, it)));
    response_headers_to_add.extend(headers::default_server(modifiers.map(|it| &it.response)).filter(|_| sets_server));
    response_headers_to_add.extend(cluster_cookie(action, upstream).map(|it| it.set));
    if let Some(upstream) = upstream.filter(|_| action.names_cluster_in_response) {
        response_headers_to_add.push(set_header("x-kusk-weighted-cluster", &literal(&upstream.last_cluster_name())));
    }
    let host = modifiers.and_then(|it| it.host.as_ref()).map(ToString::to_string).or(own_host(action, upstream));
    ClusterWeight {
        name: cluster_name(upstream),
        weight: number(cluster.weight),
        host_rewrite_specifier: host.map(cluster_weight::HostRewriteSpecifier::HostRewriteLiteral),
        request_headers_to_add,
        request_headers_to_remove,
        response_headers_to_add,
        response_headers_to_remove,
        ..Default::default()
    }
}

fn own_host(action: &RouteAction, upstream: Option<&Upstream>) -> Option<String> {
    upstream.filter(|_| action.auto_host_rewrite).map(Upstream::host_header)
}

/// Returns the headers that fleetgate itself adds to the requests for an upstream.
fn request_headers(action: &RouteAction, upstream: &Upstream) -> impl Iterator<Item = HeaderValueOption> {
    tunnel::upstream_header(upstream).into_iter().chain(action.auto_host_rewrite.then(headers::forwarded_host))
}

fn mirror_policy(mirror: &Mirror) -> RequestMirrorPolicy {
    // `mirror.lua`, on the mirror's cluster, takes these headers.
    let for_script = mirror.request.iter().flat_map(|it| {
        let without_body = (!it.has_body).then(|| headers::setting("x-fleetgate-no-body", "true"));
        [headers::setting("x-fleetgate-url", &url_format(&it.url))].into_iter().chain(without_body)
    });
    RequestMirrorPolicy {
        request_headers_mutations: for_script.map(|it| HeaderMutation { action: Some(it) }).collect(),
        cluster: mirror.upstream.cluster_name(),
        runtime_fraction: Some(per_million(mirror.per_million)),
        disable_shadow_host_suffix_append: true,
        ..Default::default()
    }
}

fn per_million(numerator: u32) -> RuntimeFractionalPercent {
    let share = FractionalPercent { numerator, denominator: DenominatorType::Million.into() };
    RuntimeFractionalPercent { default_value: Some(share), ..Default::default() }
}
