//! The parts of a route that only Gateway API can ask for.

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{HeaderValueOption, RuntimeFractionalPercent, header_value_option::HeaderAppendAction},
            route::v3::{
                QueryParameterMatcher, RetryPolicy, Route, RouteAction, WeightedCluster,
                query_parameter_matcher::QueryParameterMatchSpecifier,
                retry_policy::RetryBackOff,
                route::Action,
                route_action::{
                    ClusterNotFoundResponseCode, ClusterSpecifier, HostRewriteSpecifier, RequestMirrorPolicy,
                },
                weighted_cluster::{ClusterWeight, cluster_weight},
            },
        },
        r#type::v3::{FractionalPercent, fractional_percent::DenominatorType},
    },
    google::protobuf::UInt32Value,
};

use super::{action, duration, literal, route::by_value, set_header};
use crate::model::{Condition, Edits, HeaderEdits, Host, Mirror, Refinement, Relay, Share, Token};

pub fn queries(refinement: &Refinement) -> impl Iterator<Item = QueryParameterMatcher> {
    refinement.queries.iter().map(|Condition { name, value }| QueryParameterMatcher {
        name: name.as_str().to_owned(),
        query_parameter_match_specifier: Some(QueryParameterMatchSpecifier::StringMatch(by_value(value))),
    })
}

pub fn edit_headers(route: &mut Route, edits: &HeaderEdits) {
    (route.request_headers_to_add, route.request_headers_to_remove) = changes(&edits.request);
    (route.response_headers_to_add, route.response_headers_to_remove) = changes(&edits.response);
}

fn changes(Edits { set, add, remove }: &Edits) -> (Vec<HeaderValueOption>, Vec<String>) {
    let setting = |(name, value): &(Token, String)| HeaderValueOption {
        keep_empty_value: true,
        ..set_header(name.as_str(), &literal(value))
    };
    let adding =
        |pair| HeaderValueOption { append_action: HeaderAppendAction::AppendIfExistsOrAdd.into(), ..setting(pair) };
    (
        set.iter().map(setting).chain(add.iter().map(adding)).collect(),
        remove.iter().map(|it| it.as_str().to_owned()).collect(),
    )
}

/// No cluster has the name that it gives for one that cannot be used.
pub fn cluster_of(share: Option<&Share>) -> String {
    share.and_then(|share| share.upstream.as_ref()).map_or_else(|| "none".to_owned(), |it| it.cluster_name())
}

fn weighted(share: &Share) -> ClusterWeight {
    let (request_headers_to_add, request_headers_to_remove) = changes(&share.edits.request);
    let (response_headers_to_add, response_headers_to_remove) = changes(&share.edits.response);
    ClusterWeight {
        name: cluster_of(Some(share)),
        weight: Some(UInt32Value { value: share.weight }),
        host_rewrite_specifier: share
            .edits
            .host
            .as_ref()
            .map(|it| cluster_weight::HostRewriteSpecifier::HostRewriteLiteral(it.to_string())),
        request_headers_to_add,
        request_headers_to_remove,
        response_headers_to_add,
        response_headers_to_remove,
        ..Default::default()
    }
}

fn mirroring(Mirror { upstream, per_million }: &Mirror) -> RequestMirrorPolicy {
    let share = FractionalPercent { numerator: *per_million, denominator: DenominatorType::Million.into() };
    RequestMirrorPolicy {
        cluster: upstream.cluster_name(),
        runtime_fraction: Some(RuntimeFractionalPercent { default_value: Some(share), ..Default::default() }),
        disable_shadow_host_suffix_append: true,
        ..Default::default()
    }
}

fn retrying(Relay { retry, try_timeout, .. }: &Relay) -> Option<RetryPolicy> {
    let backoff = retry.as_ref().and_then(|it| it.backoff).filter(|it| !it.is_zero());
    (retry.is_some() || try_timeout.is_some()).then(|| RetryPolicy {
        retry_on: retry
            .as_ref()
            .map_or("", |_| "connect-failure,refused-stream,reset,retriable-status-codes")
            .to_owned(),
        num_retries: Some(UInt32Value { value: retry.as_ref().map_or(0, |it| it.attempts.into()) }),
        retriable_status_codes: retry.as_ref().map(|it| it.statuses.clone()).unwrap_or_default(),
        retry_back_off: backoff.map(|base| RetryBackOff { base_interval: Some(duration(base)), max_interval: None }),
        per_try_timeout: try_timeout.map(duration),
        ..Default::default()
    })
}

pub fn relaying(relay: &Relay, host: Option<&Host>) -> Action {
    let clusters = if relay.shares.len() > 1 || relay.shares.iter().any(|share| share.edits != HeaderEdits::default()) {
        ClusterSpecifier::WeightedClusters(WeightedCluster {
            clusters: relay.shares.iter().map(weighted).collect(),
            ..Default::default()
        })
    } else {
        ClusterSpecifier::Cluster(cluster_of(relay.shares.first()))
    };
    // A gRPC client reads a 503 as UNAVAILABLE.
    let if_unusable = if relay.is_grpc {
        ClusterNotFoundResponseCode::ServiceUnavailable
    } else {
        ClusterNotFoundResponseCode::InternalServerError
    };
    // Envoy's own 15 s would cut a stream, or a longer limit for each try.
    let unlimited = (relay.is_grpc || relay.try_timeout.is_some()).then_some(Duration::ZERO);
    Action::Route(RouteAction {
        cluster_specifier: Some(clusters),
        cluster_not_found_response_code: if_unusable.into(),
        host_rewrite_specifier: host.map(|host| HostRewriteSpecifier::HostRewriteLiteral(host.to_string())),
        regex_rewrite: relay.rewrite.as_ref().map(action::substitution),
        request_mirror_policies: relay.mirrors.iter().map(mirroring).collect(),
        timeout: relay.timeout.or(unlimited).map(duration),
        retry_policy: retrying(relay),
        upgrade_configs: vec![action::websocket(true)],
        ..Default::default()
    })
}
