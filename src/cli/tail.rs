//! `fleetgate tail` shows the requests of a running server's Envoys as they end.

use std::time::Duration;

use anyhow::anyhow;
use futures_util::{
    StreamExt,
    future::join_all,
    stream::{self, select_all},
};
use tokio::time::sleep;
use tracing::{info, warn};

use super::{
    live::{Client, LiveArgs, Server},
    outcome::{Outcome, UsageError},
    output::{self, ReportFormat},
    status::traffic::millis,
};
use crate::{
    api::Kind,
    common::{FleetId, text::quoted},
    inspect::proto::{LoggedRequest, TailRequest, TailResponse},
};

const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// In a cluster, the command looks for new pods at this interval.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    /// Show only this fleet, as `<name>.<namespace>`
    #[arg(long, env = "FLEETGATE_FLEET", value_name = "ID")]
    fleet: Option<FleetId>,
    /// Show only the requests of this route
    #[arg(long, value_name = "[[KIND/]NAMESPACE/]NAME", value_parser = route)]
    route: Option<[String; 3]>,
    /// Show only this host, or the hosts of a wildcard such as `*.example.com`
    #[arg(long, value_name = "HOST")]
    host: Option<String>,
    /// Show only these statuses, such as `429,5xx`; 0 means no response
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    status: Vec<String>,
    /// End after this many requests
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// The output format; `json` prints one object on each line
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,
    #[command(flatten)]
    live: LiveArgs,
}

fn route(text: &str) -> Result<[String; 3], String> {
    let kind = |written: &str| {
        let kind = Kind::all().find(|it| it.is_route() && it.as_str().eq_ignore_ascii_case(written));
        kind.map(Kind::as_str).ok_or(format!("{} is no kind of route; write one such as `HTTPRoute`", quoted(written)))
    };
    let parts = match text.split('/').collect::<Vec<_>>()[..] {
        [name] => ["", "", name],
        [namespace, name] => ["", namespace, name],
        [written, namespace, name] => [kind(written)?, namespace, name],
        _ => return Err("write a route such as `cart`, `shop/cart` or `HTTPRoute/shop/cart`".to_owned()),
    };
    Ok(parts.map(String::from))
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let [kind, namespace, name] = args.route.clone().unwrap_or_default();
    let (fleet, host) =
        (args.fleet.as_ref().map(ToString::to_string).unwrap_or_default(), args.host.clone().unwrap_or_default());
    let asked = TailRequest { fleet, kind, namespace, name, host, statuses: args.status.clone() };
    let (mut left, mut has_begun) = (args.count.unwrap_or(u64::MAX), false);
    loop {
        let (servers, streams) = match open(&args.live, &asked).await {
            Ok(opened) => opened,
            Err(error) if !has_begun => return Err(as_usage(error)),
            Err(_) => {
                sleep(RETRY_PERIOD).await;
                continue;
            }
        };
        has_begun = true;
        info!("following the requests; press Ctrl-C to end");
        let ending = streams.into_iter().map(|it| it.map(Result::ok).chain(stream::iter([None])));
        let mut batches = std::pin::pin!(select_all(ending).take_until(until_pods_change(&args.live, &servers)));
        while let Some(Some(batch)) = batches.next().await {
            let shown = batch.requests.iter().take(left.try_into().unwrap_or(usize::MAX));
            let text = shown.map(|it| line(it, args.output)).collect::<anyhow::Result<String>>()?;
            left = left.saturating_sub(batch.requests.len() as u64);
            if !output::print_while_read(&text)? || left == 0 {
                return Ok(Outcome::Fine);
            }
            if batch.skipped > 0 {
                warn!("{} requests are left out; narrow them with --route, --host or --status", batch.skipped);
            }
        }
        warn!("a server has gone or come, so requests are missed until all are connected again");
        sleep(RETRY_PERIOD).await;
    }
}

/// Opens a stream on every server, since an Envoy may report to any of them.
async fn open(
    live: &LiveArgs,
    asked: &TailRequest,
) -> anyhow::Result<(Vec<Server>, Vec<tonic::Streaming<TailResponse>>)> {
    let start = async |mut client: Client| {
        let mut stream = client.tail(asked.clone()).await?.into_inner();
        Ok(tonic::Response::new((stream.message().await?.unwrap_or_default().gaps, stream)))
    };
    let servers = live.servers().await?;
    let (mut streams, mut gaps, mut failure) = (Vec::new(), Vec::new(), None);
    for answer in join_all(servers.iter().map(|it| it.ask(start))).await {
        match answer {
            Ok((more, stream)) => _ = (gaps.extend(more), streams.push(stream)),
            Err(error) => _ = (gaps.push(format!("requests are missing: {error:#}")), failure.replace(error)),
        }
    }
    if let Some(error) = failure.filter(|_| streams.is_empty()) {
        return Err(error);
    }
    gaps.sort();
    gaps.dedup();
    gaps.iter().for_each(|gap| warn!("{gap}"));
    Ok((servers, streams))
}

async fn until_pods_change(live: &LiveArgs, known: &[Server]) {
    loop {
        sleep(DISCOVERY_PERIOD).await;
        if live.servers().await.is_ok_and(|now| !now.iter().map(Server::replica).eq(known.iter().map(Server::replica)))
        {
            return;
        }
    }
}

fn as_usage(error: anyhow::Error) -> anyhow::Error {
    match error.downcast::<tonic::Status>() {
        Ok(status) if status.code() == tonic::Code::InvalidArgument => anyhow!(UsageError(status.message().into())),
        Ok(status) => anyhow!("{}", status.message()),
        Err(other) => other,
    }
}

fn line(request: &LoggedRequest, format: ReportFormat) -> anyhow::Result<String> {
    if matches!(format, ReportFormat::Json) {
        return Ok(serde_json::to_string(request)? + "\n");
    }
    let LoggedRequest { time, fleet, method, host, path, status, backend, endpoint, cause, .. } = request;
    let route = request.resource.as_ref().map_or("(no route)".to_owned(), ToString::to_string);
    let clock = time.split_once('T').map_or("", |(_, clock)| clock);
    let mut text =
        format!("{clock} {status:>3} {:>6} {method} {host}{path}  {route} on {fleet}", millis(request.millis));
    text.extend((!backend.is_empty()).then(|| format!(" -> {backend}")));
    text.extend((!endpoint.is_empty() && endpoint != backend).then(|| format!(" at {endpoint}")));
    text.extend((!cause.is_empty()).then(|| format!(": {cause}")));
    Ok(text + "\n")
}
