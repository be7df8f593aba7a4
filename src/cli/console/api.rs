//! This module answers the console's calls for all replicas together.

use futures_util::stream::Empty;
use tonic::{Request, Response, Status};

use super::Replicas;
use crate::{
    cli::{
        live::{Client, or_gap},
        status::Overview,
    },
    inspect::proto::{self, admin_server::Admin},
};

type Reply<T> = Result<Response<T>, Status>;

/// Makes the closure that calls one method of a replica.
macro_rules! calling {
    ($method:ident, $asked:expr) => {
        |mut client: Client| {
            let asked = Clone::clone($asked);
            async move { client.$method(asked).await }
        }
    };
}

impl Replicas {
    async fn status(&self, asked: proto::GetStatusRequest) -> Result<proto::Status, Status> {
        let (names, answers) = self.ask_each(calling!(get_status, &asked)).await;
        let first = answers.iter().flatten().next();
        let overview = Overview::merge(names.iter().map(String::as_str), &answers);
        let overview = overview.map_err(|error| Status::unavailable(format!("{error:#}")))?;
        let first = first.ok_or_else(|| Status::unavailable("no fleetgate replica is running"))?;
        Ok(proto::Status {
            // The routes come from the first replica that answers, and so does their revision.
            revision: first.revision.clone(),
            server_version: first.server_version.clone(),
            is_one_replica: first.is_one_replica && overview.replicas.is_empty(),
            ..overview.into_status()
        })
    }

    async fn traffic(&self, asked: proto::GetTrafficRequest) -> proto::Traffic {
        // Whether a route is failing is known only from the sum of all replicas.
        let whole = proto::GetTrafficRequest { only_troubled: false, ..asked };
        let (_, answers) = self.ask_each(calling!(get_traffic, &whole)).await;
        let mut traffic = proto::Traffic::merged(answers.into_iter().map(or_gap));
        traffic.routes.retain(|it| it.is_troubled() || !asked.only_troubled);
        traffic
    }
}

#[tonic::async_trait]
impl Admin for Replicas {
    type WatchStatusStream = Empty<Result<proto::Status, Status>>;
    type TailStream = Empty<Result<proto::TailResponse, Status>>;

    async fn get_status(&self, request: Request<proto::GetStatusRequest>) -> Reply<proto::Status> {
        self.status(request.into_inner()).await.map(Response::new)
    }

    async fn list_fleets(&self, _: Request<proto::ListFleetsRequest>) -> Reply<proto::ListFleetsResponse> {
        Ok(Response::new(proto::ListFleetsResponse { fleets: self.status(Default::default()).await?.fleets }))
    }

    async fn list_envoys(&self, request: Request<proto::ListEnvoysRequest>) -> Reply<proto::ListEnvoysResponse> {
        let asked = proto::GetStatusRequest { fleet: request.into_inner().fleet, ..Default::default() };
        Ok(Response::new(proto::ListEnvoysResponse { envoys: self.status(asked).await?.envoys }))
    }

    async fn get_traffic(&self, request: Request<proto::GetTrafficRequest>) -> Reply<proto::Traffic> {
        Ok(Response::new(self.traffic(request.into_inner()).await))
    }

    async fn explain(&self, request: Request<proto::ExplainRequest>) -> Reply<proto::Explanation> {
        let mut explanation = self.ask_any(calling!(explain, request.get_ref())).await?;
        let status =
            self.status(proto::GetStatusRequest { fleet: explanation.fleet.clone(), ..Default::default() }).await?;
        let traffic = match explanation.traffic_request() {
            Some(asked) => Some(self.traffic(asked).await),
            None => None,
        };
        explanation.set_live_state(proto::count(status.envoys.len()), traffic);
        Ok(Response::new(explanation))
    }

    async fn list_refusals(&self, request: Request<proto::ListRefusalsRequest>) -> Reply<proto::ListRefusalsResponse> {
        self.ask_any(calling!(list_refusals, request.get_ref())).await.map(Response::new)
    }

    async fn list_warnings(&self, request: Request<proto::ListWarningsRequest>) -> Reply<proto::ListWarningsResponse> {
        self.ask_any(calling!(list_warnings, request.get_ref())).await.map(Response::new)
    }

    async fn list_revisions(
        &self,
        request: Request<proto::ListRevisionsRequest>,
    ) -> Reply<proto::ListRevisionsResponse> {
        self.ask_any(calling!(list_revisions, request.get_ref())).await.map(Response::new)
    }

    async fn get_routing(&self, request: Request<proto::GetRoutingRequest>) -> Reply<proto::Routing> {
        self.ask_any(calling!(get_routing, request.get_ref())).await.map(Response::new)
    }

    async fn search_routes(&self, request: Request<proto::SearchRoutesRequest>) -> Reply<proto::SearchRoutesResponse> {
        self.ask_any(calling!(search_routes, request.get_ref())).await.map(Response::new)
    }

    async fn watch_status(&self, _: Request<proto::GetStatusRequest>) -> Reply<Self::WatchStatusStream> {
        Err(Status::unimplemented("the console has no streams; use `fleetgate status --watch`"))
    }

    async fn tail(&self, _: Request<proto::TailRequest>) -> Reply<Self::TailStream> {
        Err(Status::unimplemented("the console has no streams; use `fleetgate tail`"))
    }
}
