//! Streams the requests that the Envoys report to a client of the admin API.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::task::block_in_place;
use tonic::Status;

use super::{
    backends::address_of,
    traffic::{fleets, gap, resource},
};
use crate::{
    api::Key,
    common::text::quoted,
    control::Control,
    engine::Engine,
    inspect::proto::{LoggedRequest, TailRequest, TailResponse},
    ir,
    traffic::{Tail, TailFilter, TailedRequest},
};

const BATCH_PERIOD: Duration = Duration::from_millis(100);

pub fn tail(
    control: Arc<Control>,
    asked: TailRequest,
) -> Result<BoxStream<'static, Result<TailResponse, Status>>, Status> {
    let TailRequest { fleet, kind, namespace, name, host, statuses } = asked;
    let (_, wanted) = block_in_place(|| fleets(&control, &fleet));
    if wanted.is_empty() && !fleet.is_empty() {
        return Err(Status::not_found(format!(
            "there is no fleet {}; `fleetgate status` lists the fleets",
            quoted(&fleet)
        )));
    }
    let is_route = |key: &Key| {
        let parts = [key.kind.as_str(), &key.name.namespace, &key.name.name];
        key.kind.is_route()
            && [&kind, &namespace, &name].iter().zip(parts).all(|(wanted, it)| wanted.is_empty() || *wanted == it)
    };
    let is_served = |engine: &Engine| {
        engine.verdicts().any(|it| is_route(&it.key) && engine.route(&it.key).is_some_and(|it| !it.fleets.is_empty()))
    };
    if !name.is_empty() && !block_in_place(|| is_served(&control.engine())) {
        return Err(Status::not_found("no fleet serves such a route; `fleetgate status` lists those that are refused"));
    }
    let host = Some(host).filter(|it| !it.is_empty()).map(|it| it.parse()).transpose();
    let filter = TailFilter {
        fleet,
        route: [kind, namespace, name],
        host: host.map_err(|error: crate::common::Invalid| Status::invalid_argument(error.0))?,
        statuses: statuses.iter().map(|it| status_range(it)).collect::<Result<_, _>>()?,
    };
    let tail = control.registry.tails.start(filter).map_err(Status::resource_exhausted)?;
    let connections = control.registry.connections();
    let gaps = wanted.iter().filter_map(|(id, fleet)| gap(id, fleet, &connections)).collect();
    let later = stream::unfold((control, tail), |(control, tail)| async move {
        Some((next_batch(&control, &tail).await, (control, tail)))
    });
    Ok(stream::iter([TailResponse { gaps, ..Default::default() }]).chain(later).map(Ok).boxed())
}

fn status_range(text: &str) -> Result<RangeInclusive<u16>, Status> {
    let lower = text.to_ascii_lowercase();
    let range = match lower.strip_suffix("xx") {
        Some(class) => class.parse().ok().filter(|it| (1..=5).contains(it)).map(|it: u16| it * 100..=it * 100 + 99),
        None => lower.parse().ok().filter(|it| *it == 0 || (100..600).contains(it)).map(|it| it..=it),
    };
    let remedy = "write one such as `503` or `5xx`, or `0` for no response";
    range.ok_or_else(|| Status::invalid_argument(format!("{} is not a status; {remedy}", quoted(text))))
}

async fn next_batch(control: &Control, tail: &Tail) -> TailResponse {
    loop {
        tokio::time::sleep(BATCH_PERIOD).await;
        let (requests, skipped) = tail.take();
        if !requests.is_empty() || skipped > 0 {
            let (_, fleets) = block_in_place(|| fleets(control, ""));
            let requests = requests.into_iter().map(|it| logged(fleets.get(&it.fleet).map(|it| &**it), it));
            return TailResponse { requests: requests.collect(), skipped, gaps: Vec::new() };
        }
    }
}

fn logged(fleet: Option<&ir::Fleet>, request: TailedRequest) -> LoggedRequest {
    LoggedRequest {
        time: request.start.map(|it| format!("{it:.3}")).unwrap_or_default(),
        method: request.method.to_owned(),
        status: request.status.into(),
        millis: request.latency.as_micros() as f64 / 1000.0,
        resource: resource(&request.route),
        backend: address_of(fleet, &request.cluster),
        cause: request.cause.to_owned(),
        fleet: request.fleet,
        envoy: request.envoy,
        host: request.host,
        path: request.path,
        endpoint: request.endpoint,
    }
}
