//! What a route does with a request that has passed its checks.

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{HeaderValueOption, RuntimeFractionalPercent},
            route::v3::{
                DirectResponseAction, RedirectAction, RouteAction, WeightedCluster,
                redirect_action::{PathRewriteSpecifier, RedirectResponseCode, SchemeRewriteSpecifier},
                route::Action,
                route_action::{ClusterNotFoundResponseCode, ClusterSpecifier, HostRewriteSpecifier, UpgradeConfig},
                weighted_cluster::{ClusterWeight, cluster_weight},
            },
        },
        r#type::{
            matcher::v3::RegexMatchAndSubstitute,
            v3::{FractionalPercent, fractional_percent::DenominatorType},
        },
    },
    google::protobuf::UInt32Value,
};

use super::{flag, headers, literal, route::regex, set_header, tunnel};
use crate::model::{Forward, Redirect, RedirectPath, RedirectStatus, Rewrite, Scheme, Target};

pub fn status(status: u32) -> Action {
    Action::DirectResponse(DirectResponseAction { status, ..Default::default() })
}

/// For a route that a filter answers; it gives 500 if none does. The CORS filter would skip a direct response.
pub fn left_to_filters() -> Action {
    Action::Route(RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster("none".to_owned())),
        cluster_not_found_response_code: ClusterNotFoundResponseCode::InternalServerError.into(),
        upgrade_configs: vec![websocket(false)],
        ..Default::default()
    })
}

pub fn websocket(is_allowed: bool) -> UpgradeConfig {
    UpgradeConfig { upgrade_type: "websocket".to_owned(), enabled: flag(is_allowed), ..Default::default() }
}

/// One action, unless the targets of a split differ in their rewrites, which Envoy cannot vary by cluster. Each
/// then has a route, with the share of requests that it and those before it take.
pub fn forwarding(forward: &Forward) -> Vec<(Action, Option<RuntimeFractionalPercent>)> {
    const WHOLE: u32 = 1_000_000;
    let groups: Vec<_> = forward.targets.chunk_by(|a, b| a.rewrite == b.rewrite).collect();
    let weight = |targets: &[Target]| targets.iter().map(|it| u64::from(it.weight.unwrap_or(1))).sum::<u64>();
    let (total, mut taken) = (weight(&forward.targets), 0);
    let with_share = |targets: &&[Target]| {
        taken += weight(targets);
        let numerator = u32::try_from(taken * u64::from(WHOLE) / total).unwrap_or(WHOLE);
        let share = FractionalPercent { numerator, denominator: DenominatorType::Million.into() };
        let share = RuntimeFractionalPercent { default_value: Some(share), ..Default::default() };
        (Action::Route(route_action(forward, targets)), (taken < total).then_some(share))
    };
    groups.iter().map(with_share).collect()
}

/// The headers that are added to the requests for one target.
pub fn request_headers(forward: &Forward, target: &Target) -> Vec<HeaderValueOption> {
    tunnel::upstream_header(&target.upstream)
        .into_iter()
        .chain(forward.replaces_host.then(headers::forwarded_host))
        .collect()
}

fn route_action(forward: &Forward, targets: &[Target]) -> RouteAction {
    let host = |target: &Target| forward.replaces_host.then(|| target.upstream.host_header());
    let weighted = |target: &Target| {
        let (name, shown) = (target.upstream.cluster_name(), target.upstream.last_cluster_name());
        ClusterWeight {
            weight: target.weight.map(|weight| UInt32Value { value: weight.into() }),
            host_rewrite_specifier: host(target).map(cluster_weight::HostRewriteSpecifier::HostRewriteLiteral),
            request_headers_to_add: request_headers(forward, target),
            response_headers_to_add: vec![set_header("x-kusk-weighted-cluster", &literal(&shown))],
            name,
            ..Default::default()
        }
    };
    let (clusters, lone_host) = match targets {
        [lone @ Target { weight: None, .. }] => (ClusterSpecifier::Cluster(lone.upstream.cluster_name()), host(lone)),
        split => {
            let split = WeightedCluster { clusters: split.iter().map(weighted).collect(), ..Default::default() };
            (ClusterSpecifier::WeightedClusters(split), None)
        }
    };
    RouteAction {
        cluster_specifier: Some(clusters),
        host_rewrite_specifier: lone_host.map(HostRewriteSpecifier::HostRewriteLiteral),
        regex_rewrite: targets.first().and_then(|target| target.rewrite.as_deref()).map(substitution),
        upgrade_configs: vec![websocket(forward.websocket)],
        ..Default::default()
    }
}

pub fn substitution(rewrite: &Rewrite) -> RegexMatchAndSubstitute {
    RegexMatchAndSubstitute { pattern: Some(regex(rewrite.pattern())), substitution: rewrite.substitution().to_owned() }
}

pub fn redirecting(redirect: &Redirect) -> Action {
    Action::Redirect(redirect_action(redirect))
}

fn redirect_action(redirect: &Redirect) -> RedirectAction {
    let status = match redirect.status {
        RedirectStatus::MovedPermanently => RedirectResponseCode::MovedPermanently,
        RedirectStatus::Found => RedirectResponseCode::Found,
        RedirectStatus::SeeOther => RedirectResponseCode::SeeOther,
        RedirectStatus::Temporary => RedirectResponseCode::TemporaryRedirect,
        RedirectStatus::Permanent => RedirectResponseCode::PermanentRedirect,
    };
    let scheme = redirect.scheme.map(Scheme::as_str);
    RedirectAction {
        scheme_rewrite_specifier: scheme.map(|scheme| SchemeRewriteSpecifier::SchemeRedirect(scheme.to_owned())),
        host_redirect: redirect.host.as_ref().map(ToString::to_string).unwrap_or_default(),
        port_redirect: redirect.port.map_or(0, |port| port.get().into()),
        path_rewrite_specifier: redirect.path.as_ref().map(|path| match path {
            RedirectPath::Replace(path) => PathRewriteSpecifier::PathRedirect(path.clone()),
            RedirectPath::Rewrite(rewrite) => PathRewriteSpecifier::RegexRewrite(substitution(rewrite)),
        }),
        response_code: status.into(),
        strip_query: redirect.strip_query,
    }
}
