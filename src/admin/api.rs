//! The read-only gRPC API.

use std::{sync::Arc, time::Duration};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;
use tonic::{Request, Response, Status};

use super::{
    history,
    status::status,
    tail::tail,
    traffic::{BackendCache, traffic},
};
use crate::{
    control::Control,
    inspect::{
        Explainer, Patterns, Unanswerable, config_dump,
        proto::{self, admin_server::Admin},
        resource,
        row::rows,
        search,
    },
};

/// Changes that happen this close together reach a watcher as one update.
const WATCH_WINDOW: Duration = Duration::from_millis(50);
/// No event signals that a refused caller has stopped retrying, so a watcher polls this often.
const TURNED_AWAY_POLL_PERIOD: Duration = Duration::from_secs(1);

pub struct Api {
    control: Arc<Control>,
    /// The config dump is built only when a call needs it.
    dump: Arc<Mutex<Option<Arc<CachedDump>>>>,
    backends: Arc<BackendCache>,
}

struct CachedDump {
    revision: u64,
    routing: proto::Routing,
    patterns: Patterns,
    warnings: std::sync::OnceLock<Vec<proto::Warning>>,
}

type Reply<T> = Result<Response<T>, Status>;

impl Api {
    pub fn new(control: Arc<Control>) -> Self {
        Self { control, dump: Arc::default(), backends: Arc::default() }
    }

    async fn with_routing<T: Send + 'static>(
        &self,
        answer: impl FnOnce(&CachedDump) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let cache = self.dump.clone();
        read(&self.control, move |control| {
            let mut cached = cache.lock();
            let current = cached.take().filter(|it| it.revision == control.revision()).unwrap_or_else(|| {
                let engine = control.engine();
                Arc::new(CachedDump {
                    revision: control.revision(),
                    routing: config_dump(&engine),
                    patterns: Patterns::default(),
                    warnings: Default::default(),
                })
            });
            let current = cached.insert(current).clone();
            drop(cached);
            answer(&current)
        })
        .await
    }
}

/// Runs `read` on a blocking thread, since the engine may be busy with a large batch.
async fn read<T: Send + 'static>(
    control: &Arc<Control>,
    read: impl FnOnce(&Control) -> T + Send + 'static,
) -> Result<T, Status> {
    if !control.is_loaded() {
        return Err(Status::unavailable("fleetgate is still loading"));
    }
    let control = control.clone();
    tokio::task::spawn_blocking(move || read(&control)).await.map_err(|error| Status::internal(error.to_string()))
}

async fn current(control: &Arc<Control>, asked: proto::GetStatusRequest) -> Result<proto::Status, Status> {
    if asked.catch_up && control.is_loaded() {
        control.catch_up().await.map_err(Status::unavailable)?;
    }
    read(control, move |control| status(control, &asked)).await
}

#[tonic::async_trait]
impl Admin for Api {
    type WatchStatusStream = BoxStream<'static, Result<proto::Status, Status>>;

    type TailStream = BoxStream<'static, Result<proto::TailResponse, Status>>;

    async fn get_status(&self, request: Request<proto::GetStatusRequest>) -> Reply<proto::Status> {
        current(&self.control, request.into_inner()).await.map(Response::new)
    }

    async fn watch_status(&self, request: Request<proto::GetStatusRequest>) -> Reply<Self::WatchStatusStream> {
        let (control, asked) = (self.control.clone(), request.into_inner());
        let changes = (control.batches(), control.registry.changes(), control.identities.denials.turned_away.changes());
        let first = current(&control, asked.clone()).await?;
        let later =
            stream::unfold((changes, first.clone()), move |((mut batches, mut streams, mut refusals), last)| {
                let (control, asked) = (control.clone(), proto::GetStatusRequest { catch_up: false, ..asked.clone() });
                async move {
                    loop {
                        tokio::select! {
                            changed = batches.changed() => changed.ok()?,
                            changed = streams.changed() => changed.ok()?,
                            changed = refusals.changed() => changed.ok()?,
                            () = tokio::time::sleep(TURNED_AWAY_POLL_PERIOD), if !last.turned_away.is_empty() => {}
                        }
                        tokio::time::sleep(WATCH_WINDOW).await;
                        let next = current(&control, asked.clone()).await.ok()?;
                        if next != last {
                            return Some((next.clone(), ((batches, streams, refusals), next)));
                        }
                    }
                }
            });
        Ok(Response::new(stream::iter([first]).chain(later).map(Ok).boxed()))
    }

    async fn list_fleets(&self, _: Request<proto::ListFleetsRequest>) -> Reply<proto::ListFleetsResponse> {
        Ok(Response::new(proto::ListFleetsResponse {
            fleets: current(&self.control, Default::default()).await?.fleets,
        }))
    }

    async fn list_envoys(&self, request: Request<proto::ListEnvoysRequest>) -> Reply<proto::ListEnvoysResponse> {
        let asked = proto::GetStatusRequest { fleet: request.into_inner().fleet, ..Default::default() };
        Ok(Response::new(proto::ListEnvoysResponse { envoys: current(&self.control, asked).await?.envoys }))
    }

    async fn list_refusals(&self, _: Request<proto::ListRefusalsRequest>) -> Reply<proto::ListRefusalsResponse> {
        let proto::Status { refusals, unreadable_files, .. } = current(&self.control, Default::default()).await?;
        Ok(Response::new(proto::ListRefusalsResponse { refusals, unreadable_files }))
    }

    async fn list_revisions(
        &self,
        request: Request<proto::ListRevisionsRequest>,
    ) -> Reply<proto::ListRevisionsResponse> {
        read(&self.control, move |control| history::list(control, request.get_ref())).await?.map(Response::new)
    }

    async fn get_routing(&self, request: Request<proto::GetRoutingRequest>) -> Reply<proto::Routing> {
        let revision = request.into_inner().revision;
        if !revision.is_empty() {
            return read(&self.control, move |control| history::routing_with(control, &revision))
                .await?
                .map(Response::new);
        }
        self.with_routing(|it| it.routing.clone()).await.map(Response::new)
    }

    async fn list_warnings(&self, _: Request<proto::ListWarningsRequest>) -> Reply<proto::ListWarningsResponse> {
        let control = self.control.clone();
        let list = move |dump: &CachedDump| dump.warnings.get_or_init(|| warnings(&control, &dump.routing)).clone();
        Ok(Response::new(proto::ListWarningsResponse { warnings: self.with_routing(list).await? }))
    }

    async fn get_traffic(&self, request: Request<proto::GetTrafficRequest>) -> Reply<proto::Traffic> {
        let backends = self.backends.clone();
        read(&self.control, move |control| traffic(control, &backends, request.get_ref())).await.map(Response::new)
    }

    async fn tail(&self, request: Request<proto::TailRequest>) -> Reply<Self::TailStream> {
        read(&self.control, |_| ()).await?;
        tail(self.control.clone(), request.into_inner()).map(Response::new)
    }

    async fn search_routes(&self, request: Request<proto::SearchRoutesRequest>) -> Reply<proto::SearchRoutesResponse> {
        self.with_routing(move |it| search(&it.routing, &it.patterns, request.get_ref())).await.map(Response::new)
    }

    async fn explain(&self, request: Request<proto::ExplainRequest>) -> Reply<proto::Explanation> {
        let explained =
            self.with_routing(move |it| Explainer::new(&it.routing, &it.patterns).explain(request.get_ref())).await?;
        let mut explanation = explained.map_err(|error| match error {
            Unanswerable::BadRequest(message) => Status::invalid_argument(message),
            Unanswerable::NoSuchFleet(message) => Status::not_found(message),
        })?;
        let traffic = match explanation.traffic_request() {
            Some(asked) => Some(self.get_traffic(Request::new(asked)).await?.into_inner()),
            None => None,
        };
        let envoys = self.control.registry.connections().iter().filter(|it| it.fleet == explanation.fleet).count();
        explanation.set_live_state(proto::count(envoys), traffic);
        Ok(Response::new(explanation))
    }
}

fn warnings(control: &Control, routing: &proto::Routing) -> Vec<proto::Warning> {
    // The search for unreachable rules is slow, so it must not hold the engine's lock.
    let unreachable = crate::inspect::unreachable(routing);
    let engine = control.engine();
    let of_each = rows(&engine, unreachable).into_iter().flat_map(|row| {
        row.warnings
            .into_iter()
            .map(|it| proto::Warning { resource: Some(resource(&row.verdict.key)), message: it.text })
    });
    of_each.collect()
}
