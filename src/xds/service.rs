//! The ADS gRPC service. Each stream has a task that passes requests to its [`Session`] and sends the responses.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    future::{Ready, ready},
    hash::{BuildHasher, RandomState},
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use axum::http::{self, HeaderMap, HeaderValue, header::CONTENT_TYPE};
use bytes::Bytes;
use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DiscoveryRequest};
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::{
    sync::{Semaphore, mpsc},
    time,
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body, server::NamedService};
use tracing::{Instrument, debug, info, info_span, warn};

use super::{
    Connection, Registry, SnapshotCache,
    cache::SnapshotWatch,
    framing::{frame, put_status, refusal},
    lag::Lag,
    registry::Registration,
    requests::Requests,
    session::{Report, Session},
    wire::{Protocol, WireRequest},
};
use crate::{
    identity::{Denial, IdentityState, Principal},
    snapshot::{Capabilities, FleetSnapshots, NodeMetadata, ResourceType, ScopeSupport, Snapshot, TunnelNode},
};

const MAX_NAMES: usize = 400_000;
const MAX_NAME_LEN: usize = 512;
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The time that the Envoys of a deleted fleet get to close their listeners before their streams end.
const TIME_TO_CLOSE_LISTENERS: Duration = Duration::from_secs(5);
/// This queue length lets one response of each type leave in one write. It also bounds what a stalled client holds.
const QUEUED_RESPONSES: usize = 4;

#[derive(Clone)]
pub struct Discovery {
    pub cache: Arc<SnapshotCache>,
    pub registry: Arc<Registry>,
    /// The semaphore has one permit for each stream that may still be opened.
    pub stream_permits: Arc<Semaphore>,
    /// The snapshot that the Envoys of a deleted fleet get.
    pub empty_fleet: Arc<Snapshot>,
    pub shutdown: CancellationToken,
}

/// The sending half of a stream. Each item is one response, or the trailers that end the stream.
type Responses = mpsc::Sender<Box<dyn Iterator<Item = Frame<Bytes>> + Send>>;

impl NamedService for Discovery {
    const NAME: &str = "envoy.service.discovery.v3.AggregatedDiscoveryService";
}

impl tower::Service<http::Request<Body>> for Discovery {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let opened = match request.uri().path().strip_prefix('/').and_then(|path| path.strip_prefix(Self::NAME)) {
            Some("/StreamAggregatedResources") => self.open::<DiscoveryRequest>(request),
            Some("/DeltaAggregatedResources") => self.open::<DeltaDiscoveryRequest>(request),
            _ => Err(Status::unimplemented("only ADS is served; set `ads: {}` as every config source")),
        };
        ready(Ok(opened.unwrap_or_else(|status| refusal(&status))))
    }
}

impl Discovery {
    fn open<R: WireRequest>(&self, request: http::Request<Body>) -> Result<http::Response<Body>, Status> {
        let principal = request
            .extensions()
            .get::<Principal>()
            .cloned()
            .ok_or_else(|| Status::unauthenticated("the client is not authenticated"))?;
        let permit =
            self.stream_permits.clone().try_acquire_owned().map_err(|_| principal.refuse(Denial::TooManyStreams))?;
        let requests = Requests::new(request.into_body());
        let (responses, receiver): (Responses, _) = mpsc::channel(QUEUED_RESPONSES);
        let discovery = self.clone();
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = discovery.serve::<R>(&principal, requests, &responses) => outcome,
                () = responses.closed() => Ok(()),
                () = discovery.shutdown.cancelled() => Err(Status::unavailable("fleetgate is shutting down")),
            };
            drop(permit);
            let mut trailers = HeaderMap::new();
            put_status(&outcome.err().unwrap_or_else(|| Status::ok("")), &mut trailers);
            // A full queue means that the client has stopped reading, so it would not see the trailers anyway.
            _ = responses.try_send(Box::new(std::iter::once(Frame::trailers(trailers))));
        });
        let frames = ReceiverStream::new(receiver).flat_map(stream::iter).map(Ok::<_, Infallible>);
        let mut response = http::Response::new(Body::new(StreamBody::new(frames)));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        Ok(response)
    }

    async fn serve<R: WireRequest>(
        &self,
        principal: &Principal,
        mut requests: Requests,
        responses: &Responses,
    ) -> Result<(), Status> {
        let first = time::timeout(FIRST_REQUEST_TIMEOUT, requests.message::<R>()).await;
        let Some(first) =
            first.map_err(|_| Status::deadline_exceeded("the client sent no discovery request in time"))??
        else {
            return Ok(());
        };
        let Some(node) = first.node().filter(|node| !node.cluster.is_empty()) else {
            return Err(Status::invalid_argument(
                "node.cluster is empty; set it to the fleet's id, `<name>.<namespace>`",
            ));
        };
        principal.check_claim(&node.cluster)?;
        principal.record_served(&node.cluster);
        let tunnel = TunnelNode::of(node, RandomState::new().hash_one(principal.peer()));
        let connection = Connection::new(node, principal, R::PROTOCOL, tunnel.as_ref().map(|it| it.role));
        let span = info_span!("envoy", fleet = %connection.fleet, node = %connection.node);
        span.in_scope(|| info!(protocol = R::PROTOCOL.as_str(), version = %connection.envoy_version, authentication = principal.method(), "connected"));
        let capabilities = Capabilities::of(node, &connection.envoy_version);
        let suits_scopes = capabilities.is_recent && R::PROTOCOL == Protocol::Delta;
        let mut stream = Stream {
            node: NodeMetadata {
                id: connection.node.clone(),
                capabilities,
                scopes: if suits_scopes { ScopeSupport::Suited } else { ScopeSupport::Unsuited },
                may_have_keys: principal.may_have_keys(),
                zone: node.locality.as_ref().map(|it| it.zone.clone()).unwrap_or_default(),
                tunnel,
            },
            tunnel_gauge: None,
            shared_tables: BTreeSet::new(),
            snapshots: self.cache.watch(&connection.fleet),
            registration: self.registry.register(connection),
            session: Session::new(R::PROTOCOL),
            empty_fleet: &self.empty_fleet,
            principal,
            report: Report::default(),
            lag: Lag::default(),
        };
        let outcome = stream.run(first, requests, responses).instrument(span.clone()).await;
        span.in_scope(|| info!("disconnected"));
        outcome
    }
}

struct Stream<'a> {
    node: NodeMetadata,
    tunnel_gauge: Option<Arc<str>>,
    /// The client subscribes to these tables of the `Shared` layout.
    shared_tables: BTreeSet<String>,
    snapshots: SnapshotWatch,
    registration: Registration,
    session: Session,
    empty_fleet: &'a Arc<Snapshot>,
    principal: &'a Principal,
    report: Report,
    lag: Lag,
}

impl Stream<'_> {
    async fn run<R: WireRequest>(
        &mut self,
        first: R,
        mut requests: Requests,
        responses: &Responses,
    ) -> Result<(), Status> {
        self.take_snapshot();
        self.receive(first)?;
        let (mut invalidated, mut ends_at) = (pin!(self.principal.until_invalid()), None);
        loop {
            if self.session.name_count() > MAX_NAMES {
                return Err(Status::resource_exhausted(format!("a stream may subscribe to {MAX_NAMES} names at most")));
            }
            while let Some(response) = self.session.next_response(Instant::now()) {
                debug!(r#type = response.kind.service(), version = %response.version, resources = response.resources.len(), "sending");
                self.registration.count_response(response.kind);
                self.publish_report();
                if responses.send(Box::new(frame(response, R::PROTOCOL).map(Frame::data))).await.is_err() {
                    return Ok(());
                }
            }
            self.publish_report();
            let deadline = self.session.deadline(Instant::now());
            tokio::select! {
                request = requests.message::<R>() => match request? {
                    Some(request) => self.receive(request)?,
                    None => return Ok(()),
                },
                Ok(()) = self.snapshots.receiver.changed(), if ends_at.is_none() => self.take_snapshot(),
                refusal = &mut invalidated, if ends_at.is_none() => {
                    if refusal != Denial::UnknownIdentity {
                        return Err(self.principal.end(refusal));
                    }
                    self.take_snapshot();
                    ends_at = Some(time::Instant::now() + TIME_TO_CLOSE_LISTENERS);
                }
                () = async { time::sleep_until(ends_at.unwrap_or_else(time::Instant::now)).await }, if ends_at.is_some() => {
                    return Err(self.principal.end(Denial::UnknownIdentity));
                }
                () = async { time::sleep_until(deadline.unwrap_or_else(Instant::now).into()).await }, if deadline.is_some() => {}
            }
        }
    }

    fn take_snapshot(&mut self) {
        let (fleet, changed_at) = self.snapshots.receiver.borrow_and_update().clone().unzip();
        // The identity is checked after the snapshot is read, so the snapshot cannot belong to a newer fleet of this
        // name.
        match self.principal.identity_state() {
            IdentityState::Valid => {}
            IdentityState::FleetGone => return self.session.set_snapshot(None, self.empty_fleet),
            IdentityState::Withdrawn => return,
        }
        if fleet.is_none() {
            warn!(
                "the fleet that this Envoy names in node.cluster does not exist, or is refused; the Envoy gets its \
                 configuration once that fleet is accepted"
            );
        }
        let snapshot = fleet.map(|it| self.snapshot_of(&*it));
        let tunnel_gauge = snapshot.as_ref().and_then(|it| it.tunnel_gauge.clone());
        if std::mem::replace(&mut self.tunnel_gauge, tunnel_gauge) != self.tunnel_gauge {
            // The gauges that the Envoy has reported describe its previous tunnel.
            self.registration.forget_gauges();
        }
        snapshot.iter().zip(changed_at).for_each(|(it, at)| self.lag.offer(it.routing_version(), at));
        self.session.set_snapshot(snapshot, self.empty_fleet);
    }

    /// When a fleet switches to scoped routes by itself, the connections that are draining still use the shared tables. Those
    /// tables stay current until the client lets go of them, so that a new guard reaches these connections too.
    fn snapshot_of(&self, fleet: &dyn FleetSnapshots) -> Arc<Snapshot> {
        let mut snapshot = fleet.for_node(&self.node);
        if !self.shared_tables.is_empty() && snapshot[ResourceType::Scopes].len() > 0 {
            let shared = fleet.for_node(&NodeMetadata { scopes: ScopeSupport::Unsuited, ..self.node.clone() });
            let snapshot = Arc::make_mut(&mut snapshot);
            snapshot.original_version = Some(snapshot.routing_version());
            for (name, table) in self.shared_tables.iter().filter_map(|it| shared[ResourceType::Routes].get(it)) {
                snapshot.set_mut(ResourceType::Routes).put(name, table.clone());
            }
        }
        snapshot
    }

    fn receive(&mut self, request: impl WireRequest) -> Result<(), Status> {
        let Some(request) = request.into_request() else { return Ok(()) };
        if request.error.is_some() {
            self.registration.count_nack(request.kind);
        }
        if request.interest.longest_name() > MAX_NAME_LEN {
            return Err(Status::invalid_argument(format!("a resource's name may have {MAX_NAME_LEN} bytes at most")));
        }
        let mut needs_other_tables =
            request.update_shared_tables(&mut self.shared_tables) && self.session.has_scopes() == Some(true);
        if self.node.scopes == ScopeSupport::Suited && request.shows_scoped_routes() {
            self.node.scopes = ScopeSupport::InUse;
            needs_other_tables |= self.session.has_scopes() == Some(false);
        }
        if needs_other_tables {
            self.take_snapshot();
            self.session.skip_to_latest_routes();
        }
        self.session.receive(request);
        Ok(())
    }

    fn publish_report(&mut self) {
        let report = self.session.report();
        if report == self.report {
            return;
        }
        for (kind, (old, new)) in ResourceType::ALL.into_iter().zip(self.report.progress.iter().zip(&report.progress)) {
            let [old, new] = [old, new].map(|progress| progress.as_ref().and_then(|it| it.rejected.as_ref()));
            if let Some((version, error)) = new.filter(|_| old != new) {
                warn!(r#type = kind.service(), %version, "Envoy rejected an update: {error}");
            }
        }
        if let Some(applied) = report.applied {
            self.lag.acknowledge(applied, Instant::now()).for_each(|time| self.registration.time_ack(time));
        }
        self.registration.update(report.clone());
        self.report = report;
    }
}
