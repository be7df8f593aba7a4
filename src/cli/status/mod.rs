//! `fleetgate status` shows the state of a running server, or waits until a change is live.

mod overview;
mod text;
pub mod traffic;

use std::{
    io::{IsTerminal, stdout},
    ops::ControlFlow,
    time::Duration,
};

use anyhow::bail;
use futures_util::{
    StreamExt,
    future::join_all,
    stream::{self, select_all},
};
use tokio::time::{Instant, interval_at, sleep, timeout};
use tracing::warn;

pub use self::{overview::Overview, text::rollout_text};
use super::{
    live::{Client, LiveArgs, Server, traffic_of},
    outcome::Outcome,
    output::{self, ReportFormat},
};
use crate::{
    common::{FleetId, is_dns_label},
    inspect::proto,
};

const RETRY_PERIOD: Duration = Duration::from_millis(500);
/// A watch looks for new pods at this interval.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(15);

/// A watch asks for the traffic at this interval.
const TRAFFIC_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// Show only this fleet, as `<name>.<namespace>`
    #[arg(long, value_name = "ID")]
    fleet: Option<FleetId>,
    /// Show, wait for and judge only these resources, and the fleets that serve them
    #[arg(long, value_name = "NAMESPACE[/NAME]", value_parser = resources)]
    only: Option<(String, String)>,
    /// Print the status again whenever it changes
    #[arg(short, long, conflicts_with = "wait")]
    watch: bool,
    /// Wait until the current files or cluster resources are live; fail at once on a refusal or a rejection
    #[arg(long)]
    wait: bool,
    /// With --wait, the most seconds to wait
    #[arg(long, value_name = "N", default_value_t = 60, requires = "wait", value_parser = 1..=86_400)]
    timeout_seconds: i64,
    /// With --wait, how many Envoys each fleet with routes needs in order to count as live
    #[arg(long, value_name = "N", default_value_t = 1, requires = "wait")]
    min_envoys: u32,
    /// Exit with 1 also if a route is failing, a backend has no healthy endpoint, or requests are not reported
    #[arg(long, conflicts_with_all = ["wait", "watch"])]
    fail_on_traffic: bool,
    /// The output format
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,
    #[command(flatten)]
    live: LiveArgs,
}

fn resources(text: &str) -> Result<(String, String), String> {
    let (namespace, name) = text.split_once('/').unwrap_or((text, ""));
    let is_valid = is_dns_label(namespace) && (name.is_empty() || name.split('.').all(is_dns_label));
    is_valid
        .then(|| (namespace.to_owned(), name.to_owned()))
        .ok_or("write a namespace or `<namespace>/<name>`, such as `shop` or `shop/cart`".to_owned())
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let overview = if args.watch {
        return args.watch().await;
    } else if args.wait {
        args.wait().await?
    } else {
        let (servers, asked) = (args.live.servers().await?, &args.request());
        let ask = async |mut client: Client| client.get_status(asked.clone()).await;
        let answers = join_all(servers.iter().map(|it| it.ask(ask))).await;
        let overview = Overview::merge(servers.iter().map(Server::replica), &answers)?;
        Overview { traffic: args.traffic(&servers).await, ..overview }
    };
    let matches_nothing = overview.is_empty() && args.is_narrowed();
    // The text would read as an outage: no fleet, and no Envoy.
    if !matches_nothing || !overview.unreadable_files.is_empty() || matches!(args.output, ReportFormat::Json) {
        output::print(&args.shown(&overview)?)?;
    }
    if matches_nothing {
        bail!("no fleet or route matches among those that are served; correct --fleet or --only");
    }
    if args.wait && overview.is_stuck() {
        bail!("a part of the configuration is not live, since {}", overview.obstacles().join(", and "));
    }
    let pending = overview.pending(args.min_envoys);
    if args.wait && !pending.is_empty() {
        bail!("the configuration is not live after {} s: {}", args.timeout_seconds, pending.join("; "));
    }
    // A deploy that deletes a fleet is complete, even though that fleet's Envoys are still connected.
    let has_idle_envoys = !args.wait && overview.envoys_without_fleet().next().is_some();
    let is_doubtful = |it: &proto::Traffic| !it.gaps.is_empty() || it.routes.iter().any(|it| it.is_troubled());
    let has_trouble = args.fail_on_traffic && overview.traffic.as_ref().is_some_and(is_doubtful);
    Ok(Outcome::fine_if(
        !overview.is_faulty()
            && !has_trouble
            && !has_idle_envoys
            && overview.replicas.iter().all(|it| it.error.is_empty()),
    ))
}

impl Args {
    fn request(&self) -> proto::GetStatusRequest {
        let (namespace, name) = self.only.clone().unwrap_or_default();
        let fleet = self.fleet.as_ref().map(ToString::to_string).unwrap_or_default();
        proto::GetStatusRequest { fleet, namespace, name, catch_up: self.wait }
    }

    async fn traffic(&self, servers: &[Server]) -> Option<proto::Traffic> {
        let proto::GetStatusRequest { fleet, namespace, name, .. } = self.request();
        let asked = proto::GetTrafficRequest { fleet, namespace, name, ..Default::default() };
        if self.wait { None } else { Some(traffic_of(servers, &asked).await) }
    }

    fn is_narrowed(&self) -> bool {
        self.fleet.is_some() || self.only.is_some()
    }

    fn shown(&self, overview: &Overview) -> anyhow::Result<String> {
        match self.output {
            ReportFormat::Text => text::text(overview),
            ReportFormat::Json if self.watch => {
                // A line is printed only for a change, which the passing of time is not.
                let mut line = serde_json::to_value(overview)?;
                line["traffic"].as_object_mut().map(|it| it.remove("now"));
                Ok(format!("{line}\n"))
            }
            ReportFormat::Json => output::ConfigFormat::Json.write(overview),
        }
    }

    /// Waits until the configuration is live or stuck, or until the timeout. Returns the last overview that was seen.
    async fn wait(&self) -> anyhow::Result<Overview> {
        let mut last =
            Err(anyhow::anyhow!("fleetgate has not caught up with its source in {} s", self.timeout_seconds));
        let following = self.follow(|seen| {
            let is_done = seen.as_ref().is_ok_and(|it| it.is_stuck() || it.pending(self.min_envoys).is_empty());
            last = seen;
            if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        _ = timeout(Duration::from_secs(self.timeout_seconds.unsigned_abs()), following).await;
        last
    }

    async fn watch(&self) -> anyhow::Result<Outcome> {
        const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
        let mut last = String::new();
        let following = self.follow(|seen| {
            let shown = seen.and_then(|it| self.shown(&it)).map_err(|error| format!("{error:#}"));
            let (Ok(text) | Err(text)) = &shown;
            if std::mem::replace(&mut last, text.clone()) == *text {
                return ControlFlow::Continue(());
            }
            let heading = match self.output {
                ReportFormat::Json => String::new(),
                _ => format!(
                    "{}--- {:.0}\n",
                    if stdout().is_terminal() { CLEAR_SCREEN } else { "" },
                    jiff::Timestamp::now()
                ),
            };
            match shown.map(|text| output::print_while_read(&(heading + &text))) {
                Ok(Ok(true)) => {}
                Ok(ended) => return ControlFlow::Break(ended.map(|_| Outcome::Fine)),
                Err(cause) => warn!("{cause}"),
            }
            ControlFlow::Continue(())
        });
        following.await
    }

    /// Calls `observe` with each new overview until it breaks, and reconnects when a server restarts.
    async fn follow<T>(&self, mut observe: impl FnMut(anyhow::Result<Overview>) -> ControlFlow<T, ()>) -> T {
        loop {
            let flow = match self.live.servers().await {
                Ok(servers) => self.follow_these(&servers, &mut observe).await,
                Err(error) => observe(Err(error)),
            };
            if let ControlFlow::Break(result) = flow {
                return result;
            }
            sleep(RETRY_PERIOD).await;
        }
    }

    /// Watches these servers until one of them fails, or until it is time to look for new pods.
    async fn follow_these<T>(
        &self,
        servers: &[Server],
        observe: &mut impl FnMut(anyhow::Result<Overview>) -> ControlFlow<T, ()>,
    ) -> ControlFlow<T, ()> {
        let asked = &self.request();
        let open = async |mut client: Client| {
            let mut stream = client.watch_status(asked.clone()).await?.into_inner();
            let first = stream.message().await?.ok_or_else(|| tonic::Status::unavailable("the stream ended"))?;
            Ok(tonic::Response::new((first, stream)))
        };
        let (mut latest, mut streams) = (Vec::new(), Vec::new());
        for (index, opened) in join_all(servers.iter().map(|it| it.ask(open))).await.into_iter().enumerate() {
            latest.push(opened.map(|(first, rest)| {
                streams.push(rest.map(Result::ok).chain(stream::iter([None])).map(move |next| (index, next)));
                first
            }));
        }
        let merged = |latest: &[_], traffic: &Option<_>| {
            let overview = Overview::merge(servers.iter().map(Server::replica), latest)?;
            Ok(Overview { traffic: traffic.clone(), ..overview })
        };
        let mut traffic = self.traffic(servers).await;
        observe(merged(&latest, &traffic))?;
        if latest.iter().any(Result::is_err) {
            return ControlFlow::Continue(());
        }
        let until = sleep(if self.live.kube { DISCOVERY_PERIOD } else { Duration::MAX });
        let mut updates = std::pin::pin!(select_all(streams).take_until(until));
        let mut ticks = interval_at(Instant::now() + TRAFFIC_PERIOD, TRAFFIC_PERIOD);
        loop {
            tokio::select! {
                update = updates.next() => match update {
                    Some((index, Some(next))) => latest[index] = Ok(next),
                    _ => return ControlFlow::Continue(()),
                },
                _ = ticks.tick(), if !self.wait => traffic = self.traffic(servers).await,
            }
            observe(merged(&latest, &traffic))?;
        }
    }
}
