//! The read-only gRPC API.

use std::{collections::HashMap, sync::Arc};

use tonic::{Request, Response, Status};

use super::proto::{self, admin_server::Admin};
use crate::{
    control::Control,
    engine::Verdict,
    snapshot::{ResourceType, Version},
    text::printable,
    xds::{Connection, SyncState},
};

pub struct Api(pub Arc<Control>);

impl Api {
    async fn answer<T: Send + 'static>(&self, read: impl FnOnce(&Control) -> T + Send + 'static) -> Reply<T> {
        if !self.0.is_loaded() {
            return Err(Status::unavailable("fleetgate is still loading"));
        }
        let control = self.0.clone();
        let answer = tokio::task::spawn_blocking(move || read(&control)).await;
        answer.map(Response::new).map_err(|error| Status::internal(error.to_string()))
    }
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Admin for Api {
    async fn list_fleets(&self, _: Request<proto::ListFleetsRequest>) -> Reply<proto::ListFleetsResponse> {
        self.answer(|control| proto::ListFleetsResponse { fleets: fleets(control) }).await
    }

    async fn list_envoys(&self, request: Request<proto::ListEnvoysRequest>) -> Reply<proto::ListEnvoysResponse> {
        let fleet = request.into_inner().fleet;
        self.answer(move |control| {
            let wanted = control.registry.connections().into_iter().filter(|it| fleet.is_empty() || it.fleet == fleet);
            proto::ListEnvoysResponse { envoys: wanted.map(envoy).collect() }
        })
        .await
    }

    async fn list_refusals(&self, _: Request<proto::ListRefusalsRequest>) -> Reply<proto::ListRefusalsResponse> {
        self.answer(|control| {
            let files = control.unreadable_files().into_iter().map(|fault| proto::UnreadableFile {
                file: printable(&fault.place.file.to_string_lossy(), usize::MAX),
                line: fault.place.line.unwrap_or(0),
                message: fault.message,
            });
            let refusals = control.engine().verdicts().filter_map(refusal).collect();
            proto::ListRefusalsResponse { refusals, unreadable_files: files.collect() }
        })
        .await
    }
}

fn count(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

fn fleets(control: &Control) -> Vec<proto::Fleet> {
    let mut envoys = HashMap::<_, (u32, u32)>::new();
    for connection in control.registry.connections() {
        let (connected, synced) = envoys.entry(connection.fleet).or_default();
        *connected += 1;
        *synced += u32::from(connection.report.state == SyncState::Synced);
    }
    let engine = control.engine();
    let fleets = engine.fleets().map(|view| {
        let id = view.id.to_string();
        let (connected_envoys, synced_envoys) = envoys.get(&id).copied().unwrap_or_default();
        proto::Fleet {
            id,
            version: view.snapshot.version().to_string(),
            ports: view.fleet.settings.ports.iter().map(|port| port.get().into()).collect(),
            routes: count(view.routes),
            clusters: count(view.snapshot[ResourceType::Cluster].len()),
            connected_envoys,
            synced_envoys,
            urls: view.urls(&[]),
            certificates: view
                .expiries
                .iter()
                .map(|(secret, expires)| proto::Certificate {
                    secret: secret.to_string(),
                    expires: expires.to_string(),
                })
                .collect(),
            hint: view.hint().unwrap_or_default().to_owned(),
        }
    });
    fleets.collect()
}

fn envoy(connection: Connection) -> proto::Envoy {
    let shown = |version: Option<Version>| version.map(|it| it.to_string()).unwrap_or_default();
    let subscriptions = ResourceType::ALL.into_iter().zip(connection.report.progress).filter_map(|(kind, progress)| {
        let progress = progress?;
        let (rejected, error) = progress.rejected.unzip();
        Some(proto::Subscription {
            r#type: kind.service().to_owned(),
            sent_version: shown(progress.sent),
            acked_version: shown(progress.acked),
            rejected_version: shown(rejected),
            error: error.as_deref().unwrap_or_default().to_owned(),
        })
    });
    proto::Envoy {
        id: connection.node,
        fleet: connection.fleet,
        address: connection.address.to_string(),
        authentication: connection.authentication.to_owned(),
        protocol: connection.protocol.as_str().to_owned(),
        envoy_version: connection.envoy_version,
        connected_at: format!("{:.0}", connection.since),
        state: connection.report.state.as_str().to_owned(),
        subscriptions: subscriptions.collect(),
    }
}

fn refusal(verdict: &Verdict) -> Option<proto::Refusal> {
    Some(proto::Refusal {
        reason: verdict.reason()?.as_str().to_owned(),
        kind: verdict.key.kind.as_str().to_owned(),
        namespace: verdict.key.name.namespace.to_string(),
        name: verdict.key.name.name.to_string(),
        fleet: verdict.fleet.as_ref().map(ToString::to_string).unwrap_or_default(),
        message: verdict.message(),
        serves_older_form: verdict.serves_older_form,
    })
}
