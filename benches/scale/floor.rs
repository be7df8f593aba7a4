//! Provides a server that only replays what fleetgate sent. It does no work, so it shows the lowest possible latency.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::{Router, extract::Request, routing::post, serve::ListenerExt};
use envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use tokio::{
    net::TcpListener,
    sync::mpsc::{UnboundedSender, unbounded_channel},
    task::JoinHandle,
};
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};
use tonic::{Status, Streaming, server::Grpc};

use crate::{
    harness::{RUNTIME, free_port},
    servers::{Fleetgate, Route, Server},
    stream::{DELTA_ADS, Entry, Push, Stream},
};

#[derive(Default)]
struct State {
    resources: HashMap<String, BTreeMap<String, Entry>>,
    envoy: Option<UnboundedSender<Push>>,
    /// A change is pushed whole, so the subscriptions that it causes need no answer.
    is_replaying: bool,
}

impl State {
    fn answer(&self, request: DeltaDiscoveryRequest) {
        let all = &self.resources[&request.type_url];
        let resources = match &request.resource_names_subscribe[..] {
            _ if self.is_replaying => return,
            [] if !request.response_nonce.is_empty() => return,
            [first, ..] if first != "*" => {
                request.resource_names_subscribe.iter().map(|name| all[name].clone()).collect()
            }
            _ => all.values().cloned().collect(),
        };
        self.envoy.iter().for_each(|envoy| {
            _ = envoy.send(Push {
                resources: Vec::clone(&resources),
                type_url: request.type_url.clone(),
                nonce: "0".to_owned(),
                removed: Vec::new(),
            })
        });
    }
}

pub struct Floor {
    state: Arc<Mutex<State>>,
    changes: VecDeque<Vec<Push>>,
    xds: String,
    port: u16,
    task: JoinHandle<()>,
}

impl Floor {
    /// Records `source` as it is now, and then as each of `additions` is made.
    pub fn record(mut source: Fleetgate, is_per_host: bool, additions: &[Route]) -> Self {
        let (mut stream, first) = RUNTIME.block_on(Stream::open(source.xds(), is_per_host));
        let mut state = State::default();
        for Push { type_url, resources, .. } in first {
            state.resources.entry(type_url).or_default().extend(resources.into_iter().map(|it| (it.name.clone(), it)));
        }
        let state = Arc::new(Mutex::new(state));
        let changes = additions.iter().map(|route| {
            source.set(route);
            RUNTIME.block_on(stream.until_routes())
        });
        let changes = changes.collect();
        let xds = format!("127.0.0.1:{}", free_port());
        let listener = RUNTIME
            .block_on(TcpListener::bind(&xds))
            .unwrap()
            .tap_io(|connection| connection.set_nodelay(true).unwrap());
        let served = state.clone();
        // Envoy also sends its reports to this address, and they are read and dropped.
        let drop_reports =
            async |request: Request| request.into_body().into_data_stream().all(|it| it.is_ok()).await.to_string();
        let router =
            Router::new().route(DELTA_ADS, post(move |request| serve(served.clone(), request))).fallback(drop_reports);
        Self {
            state,
            changes,
            xds,
            port: source.port(),
            task: RUNTIME.spawn(async { axum::serve(listener, router).await.unwrap() }),
        }
    }
}

async fn serve(state: Arc<Mutex<State>>, request: Request) -> axum::http::Response<tonic::body::Body> {
    let handle = tower::service_fn(move |request: tonic::Request<Streaming<DeltaDiscoveryRequest>>| {
        let (sender, receiver) = unbounded_channel();
        state.lock().unwrap().envoy = Some(sender);
        let (state, mut requests) = (state.clone(), request.into_inner());
        tokio::spawn(async move {
            while let Ok(Some(request)) = requests.message().await {
                state.lock().unwrap().answer(request);
            }
        });
        let pushes = UnboundedReceiverStream::new(receiver).map(Ok::<_, Status>);
        std::future::ready(Ok::<_, Status>(tonic::Response::new(pushes)))
    });
    Grpc::new(tonic_prost::ProstCodec::default()).streaming(handle, request).await
}

impl Server for Floor {
    fn process(&self) -> u32 {
        std::process::id()
    }

    fn xds(&self) -> &str {
        &self.xds
    }

    fn port(&self) -> u16 {
        self.port
    }

    fn set(&mut self, _: &Route) -> Instant {
        let pushes = self.changes.pop_front().expect("only recorded changes are replayed");
        let mut state = self.state.lock().unwrap();
        state.is_replaying = true;
        let start = Instant::now();
        pushes.into_iter().for_each(|push| state.envoy.as_ref().unwrap().send(push).unwrap());
        start
    }
}

impl Drop for Floor {
    fn drop(&mut self) {
        self.task.abort();
    }
}
