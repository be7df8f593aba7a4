//! The parts of a route that only Gateway API can ask for.

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{HeaderValueOption, RuntimeFractionalPercent, header_value_option::HeaderAppendAction},
            route::v3::{
                QueryParameterMatcher, Route, RouteAction, WeightedCluster,
                query_parameter_matcher::QueryParameterMatchSpecifier,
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

use super::{
    action, headers, literal,
    route::{by_regex, by_value},
    set_header,
};
use crate::model::{Condition, Edits, HeaderEdits, Host, Mirror, Refinement, Relay, Share, Token, ValueMatch, escapes};

/// The matchers of a rule's query: once with the names as they are written, and again if clients may escape any of them.
pub fn queries(refinement: &Refinement) -> Vec<Vec<QueryParameterMatcher>> {
    let matchers = |spell: fn(&str) -> String| {
        let matcher = |Condition { name, value }: &Condition| {
            let any_spelling =
                if let ValueMatch::Exact(text) = value { escapes::query_value_regex(text) } else { None };
            let value = any_spelling.map_or_else(|| by_value(value), |it| by_regex(&it));
            QueryParameterMatcher {
                name: spell(name.as_str()),
                query_parameter_match_specifier: Some(QueryParameterMatchSpecifier::StringMatch(value)),
            }
        };
        refinement.queries.iter().map(matcher).collect()
    };
    let mut spellings = vec![matchers(str::to_owned), matchers(escapes::encoded)];
    spellings.dedup();
    spellings
}

/// Envoy applies a backend's edits before the rule's. So if one of them is about `Server`, the default stands there too.
pub fn backends_set_server(relay: &Relay) -> bool {
    relay.shares.iter().any(|share| headers::edit_server(&share.edits.response))
}

pub fn edit_headers(route: &mut Route, edits: &HeaderEdits) {
    (route.request_headers_to_add, route.request_headers_to_remove) = request_changes(edits);
    (route.response_headers_to_add, route.response_headers_to_remove) = changes(&edits.response);
}

fn request_changes(edits: &HeaderEdits) -> (Vec<HeaderValueOption>, Vec<String>) {
    let (mut added, removed) = changes(&edits.request);
    if edits.host.is_some() && !removed.iter().any(|name| name.eq_ignore_ascii_case("x-forwarded-host")) {
        added.push(headers::forwarded_host());
    }
    (added, removed)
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

fn weighted(share: &Share, sets_server: bool) -> ClusterWeight {
    let (request_headers_to_add, request_headers_to_remove) = request_changes(&share.edits);
    let (mut response_headers_to_add, response_headers_to_remove) = changes(&share.edits.response);
    response_headers_to_add.extend(headers::default_server(Some(&share.edits.response)).filter(|_| sets_server));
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

pub fn relaying(relay: &Relay, host: Option<&Host>) -> Action {
    let sets_server = backends_set_server(relay);
    let clusters = if relay.shares.len() > 1 || relay.shares.iter().any(|share| share.edits != HeaderEdits::default()) {
        ClusterSpecifier::WeightedClusters(WeightedCluster {
            clusters: relay.shares.iter().map(|share| weighted(share, sets_server)).collect(),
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
    Action::Route(RouteAction {
        cluster_specifier: Some(clusters),
        cluster_not_found_response_code: if_unusable.into(),
        host_rewrite_specifier: host.map(|host| HostRewriteSpecifier::HostRewriteLiteral(host.to_string())),
        regex_rewrite: relay.rewrite.as_ref().map(action::substitution),
        request_mirror_policies: relay.mirrors.iter().map(mirroring).collect(),
        upgrade_configs: vec![action::websocket(true)],
        ..Default::default()
    })
}
