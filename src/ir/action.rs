//! An action is what a rule does with a request that has passed the rule's policies.

use std::{sync::Arc, time::Duration};

use super::{
    backend_setting::{HashKey, Session},
    connections::UpstreamConnections,
    headers::HeaderModifiers,
    mock::Mock,
    redirect::Redirect,
    regex::Rewrite,
    setting::{Failures, Page},
    upstream::Upstream,
};

/// A request that retries without any timeout is given this long to finish before its cluster is removed.
const ENDLESS_RETRIES: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Forward(Arc<RouteAction>),
    Redirect(Arc<Redirect>),
    Mock(Arc<Mock>),
    /// A RoutePolicy answers with this status and page, in place of the backend.
    Respond(u16, Arc<Page>),
    /// The rule answers 404 on a host that it does not serve, where a broader rule would otherwise get its requests.
    NotFound,
    /// The path is the callback or the sign-out path of the rule's OAuth2 filter, which answers its requests.
    OAuth2Endpoint,
    /// The rule cannot be built, and answers 500. Dropping its match would hand its requests to a broader rule.
    Closed,
}

/// The settings for forwarding a request. A setting that is absent takes the fleet's default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RouteAction {
    /// The weights are above 0, and their sum fits in 32 bits.
    pub clusters: Arc<[WeightedCluster]>,
    /// The author wrote a traffic split, which may have only one cluster.
    pub is_split: bool,
    /// A response names the cluster of the split that served it, in the header `x-kusk-weighted-cluster`.
    pub names_cluster_in_response: bool,
    /// The upstream gets its own name as `Host`, not the client's.
    pub auto_host_rewrite: bool,
    /// A request whose cluster does not exist gets 500, in place of Envoy's 503.
    pub missing_cluster_is_500: bool,
    pub mirrors: Box<[Mirror]>,
    pub timeouts: Timeouts,
    pub retry: Option<Box<Retry>>,
    /// This is `None` if the kind of route has no setting for WebSocket. Upgrades are then allowed.
    pub allows_websocket: Option<bool>,
    pub is_grpc: bool,
    pub session: Option<Arc<Session>>,
    /// The clusters with a consistent hash choose their endpoint by these values.
    pub hash_keys: Box<[HashKey]>,
}

impl RouteAction {
    /// Returns the upstreams that may get a request, mirrors included.
    pub fn upstreams(&self) -> impl Iterator<Item = &Upstream> {
        self.clusters.iter().filter_map(|it| it.upstream.as_ref()).chain(self.mirrors.iter().map(|it| &it.upstream))
    }

    /// Envoy cannot vary a rewrite by cluster, so each run of clusters with equal rewrites needs a route of its own.
    pub fn clusters_by_rewrite(&self) -> impl Iterator<Item = &[WeightedCluster]> {
        self.clusters.chunk_by(|a, b| a.rewrite == b.rewrite)
    }

    /// Returns how long a request may go on retrying. The default retries are not counted, since they follow at once on
    /// a failed connection.
    pub(super) fn retries_for(&self) -> Duration {
        let Some(retry) = &self.retry else { return Duration::ZERO };
        let one_try =
            self.timeouts.per_try.or(retry.response_timeout).unwrap_or(UpstreamConnections::default().response_timeout);
        let all_tries = self.timeouts.request.unwrap_or(one_try * retry.attempts.into());
        if all_tries.is_zero() { ENDLESS_RETRIES } else { all_tries }
    }

    pub(super) fn text_len(&self) -> usize {
        const PER_CLUSTER: usize = 128;
        let headers = self.clusters.iter().filter_map(|it| it.headers.as_deref()).map(HeaderModifiers::text_len);
        let rewrites = self.clusters_by_rewrite().filter_map(|it| it[0].rewrite.as_deref()).map(Rewrite::text_len);
        PER_CLUSTER * (self.clusters.len() + self.mirrors.len()).saturating_sub(1)
            + headers.chain(rewrites).sum::<usize>()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WeightedCluster {
    /// The upstream is `None` if it cannot be used. Its share of the requests then fails, and does not move to the
    /// other clusters.
    pub upstream: Option<Upstream>,
    pub weight: u32,
    pub rewrite: Option<Arc<Rewrite>>,
    pub headers: Option<Arc<HeaderModifiers>>,
}

impl From<Upstream> for WeightedCluster {
    fn from(upstream: Upstream) -> Self {
        Self { upstream: Some(upstream), weight: 1, rewrite: None, headers: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    pub upstream: Upstream,
    pub per_million: u32,
    /// Without this, the mirror gets the request as the upstream does.
    pub request: Option<Arc<MirrorRequest>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct MirrorRequest {
    /// The URL gives the copy's `Host`, path and query.
    pub url: super::Interpolation,
    pub has_body: bool,
}

/// A timeout of zero means that there is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeouts {
    /// This timeout covers all tries, up to the end of the response.
    pub request: Option<Duration>,
    pub per_try: Option<Duration>,
    pub idle: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retry {
    pub attempts: u8,
    pub on: RetryOn,
    pub backoff: Option<Duration>,
    /// A try whose response has not begun after this time is retried. Unlike [`Timeouts::per_try`], it never cuts a
    /// response off.
    pub response_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RetryOn {
    /// This and `Statuses` also retry a failure without a response, and apply to every method.
    Any5xx,
    Statuses(Vec<u32>),
    /// Unless `for_every_method` is set, a request that is not idempotent is retried only if no backend has seen it.
    Failures {
        failures: Failures,
        for_every_method: bool,
    },
}
