//! `fleetgate explain` shows where a request would go, and why.

use std::path::PathBuf;

use anyhow::{anyhow, bail};

use super::{
    live::{Client, LiveArgs, traffic_of},
    offline::{self, EngineArgs},
    outcome::{Outcome, UsageError},
    output::{self, ReportFormat},
    status::traffic,
};
use crate::{
    common::{FleetId, text::on_one_line},
    inspect::{
        Explainer, Patterns, Unanswerable, config_dump,
        proto::{Candidate, ExplainRequest, Explanation, ListEnvoysRequest, count},
    },
};

#[derive(clap::Args)]
#[command(override_usage = "fleetgate explain [OPTIONS] [PATH]... <METHOD> <URL>")]
pub struct Args {
    /// Manifests, then the method and the URL. A `tcp://` or `udp://` URL has no method. Without manifests, a running server is asked
    #[arg(required = true, value_name = "[PATH]... METHOD URL")]
    words: Vec<String>,
    /// The fleet, as `<name>.<namespace>` [default: the only one that could be meant]
    #[arg(long, env = "FLEETGATE_FLEET", value_name = "ID")]
    fleet: Option<FleetId>,
    /// A header of the request; repeat the flag for several
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// The client's address, to check it against IP filters
    #[arg(long, value_name = "ADDRESS")]
    client_ip: Option<std::net::IpAddr>,
    /// The output format
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    live: LiveArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let is_method = |word: &str| !std::path::Path::new(word).exists() || word.bytes().all(|it| it.is_ascii_uppercase());
    let (paths, method, url) = match &args.words[..] {
        // A connection and a datagram have no method.
        [paths @ .., url] if url.starts_with("tcp://") || url.starts_with("udp://") => {
            (paths, String::new(), url.clone())
        }
        [paths @ .., method, url] if is_method(method) => (paths, method.clone(), url.clone()),
        _ => bail!(UsageError(
            "end the command with a method and a URL, as in `GET http://shop.example.com/cart`".to_owned()
        )),
    };
    let fleet = args.fleet.as_ref().map(ToString::to_string).unwrap_or_default();
    let request = ExplainRequest {
        fleet,
        method,
        url,
        headers: args.headers,
        client_ip: args.client_ip.map(|it| it.to_string()).unwrap_or_default(),
    };
    let explained = if paths.is_empty() {
        let answer = args.live.ask(async |mut client: Client| client.explain(request.clone()).await).await;
        match answer.map_err(anyhow::Error::downcast::<tonic::Status>) {
            Ok(explanation) if args.live.kube => Ok(with_all_replicas(explanation, &args.live).await?),
            Ok(explanation) => Ok(explanation),
            Err(Ok(status)) if status.code() == tonic::Code::NotFound => {
                Err(Unanswerable::NoSuchFleet(status.message().into()))
            }
            Err(Ok(status)) => Err(Unanswerable::BadRequest(status.message().into())),
            Err(Err(no_answer)) => return Err(no_answer),
        }
    } else if args.live.kube {
        bail!(UsageError(
            "--kube queries a running fleetgate, so it cannot be combined with manifests; drop one of the two"
                .to_owned()
        ));
    } else {
        let engine = offline::load_all(&paths.iter().map(PathBuf::from).collect::<Vec<_>>(), &args.engine)?;
        Explainer::new(&config_dump(&engine), &Patterns::default()).explain(&request)
    };
    let explanation = explained.map_err(|error| match error {
        Unanswerable::BadRequest(message) => anyhow!(UsageError(message)),
        Unanswerable::NoSuchFleet(message) => anyhow!(message),
    })?;
    match args.output {
        ReportFormat::Text => output::print(&text(&explanation))?,
        ReportFormat::Json => output::print_json(&explanation)?,
    }
    Ok(Outcome::Fine)
}

/// Replaces the live state of one replica with that of all.
async fn with_all_replicas(mut explanation: Explanation, live: &LiveArgs) -> anyhow::Result<Explanation> {
    let (servers, asked) = (live.servers().await?, ListEnvoysRequest { fleet: explanation.fleet.clone() });
    let ask = async |mut client: Client| client.list_envoys(asked.clone()).await;
    let answers = futures_util::future::join_all(servers.iter().map(|it| it.ask(ask))).await;
    let traffic = match explanation.traffic_request() {
        Some(asked) => Some(traffic_of(&servers, &asked).await),
        None => None,
    };
    explanation.set_live_state(count(answers.iter().flatten().map(|it| it.envoys.len()).sum()), traffic);
    Ok(explanation)
}

pub fn text(it: &Explanation) -> String {
    let mut rows = vec![("Outcome", it.outcome.clone())];
    let problems = it.problems.iter().chain(it.live.iter().flat_map(|live| &live.problems));
    rows.extend(problems.map(|problem| ("Problem", problem.clone())));
    rows.push((
        "Fleet",
        if it.why_fleet.is_empty() { it.fleet.clone() } else { format!("{}, since {}", it.fleet, it.why_fleet) },
    ));
    rows.extend((!it.host.is_empty()).then(|| ("Host", it.host.clone())));
    if let Some(rule) = it.rule.as_ref().filter(|rule| rule.resource.is_some()) {
        rows.extend(rule.path.is_some().then(|| ("Rule", rule.to_string())));
        rows.push(("Resource", format!("{}, {}", rule.author(), rule.source.as_ref().map_or("", |it| &it.field))));
    }
    rows.extend(
        (!it.path.is_empty() && it.rule.as_ref().is_none_or(|rule| rule.path.is_some()))
            .then(|| ("Path", it.path.clone())),
    );
    for policy in &it.policies {
        let source = if policy.source.is_empty() { String::new() } else { format!(" (from {})", policy.source) };
        rows.push(("Policy", format!("{}: {}{source}", policy.kind, policy.summary)));
    }
    for (upstream, path) in it.upstreams.iter().filter_map(|it| Some((it.upstream.as_ref()?, &it.path))) {
        let host = if upstream.host.is_empty() { String::new() } else { format!(", with Host {}", upstream.host) };
        let is_reached = !path.is_empty() && !upstream.address.is_empty();
        rows.push((
            "Upstream",
            if is_reached { format!("{upstream} gets {path}{host}") } else { upstream.to_string() },
        ));
    }
    if let Some(all) = it.live.as_ref().and_then(|live| live.traffic.as_ref()) {
        for route in &all.routes {
            rows.push(("Traffic", traffic::summary(route, all.window_seconds)));
            rows.extend(traffic::causes(route, all.now).map(|cause| ("", format!("  {cause}"))));
            rows.extend(route.backends.iter().filter_map(traffic::backend_summary).map(|text| ("Backend", text)));
        }
        rows.extend(all.gaps.iter().map(|gap| ("Note", gap.clone())));
    }
    for (label, candidates) in [("Shadows", &it.shadowed), ("Nearest", &it.misses)] {
        for (Candidate { host, why, .. }, rule) in candidates.iter().filter_map(|it| Some((it, it.rule.as_ref()?))) {
            rows.extend([(label, format!("{rule} on {host}, of {}", rule.author())), ("", format!("  {why}"))]);
        }
    }
    if let more @ 1.. = (it.shadowed_total as usize).saturating_sub(it.shadowed.len()) {
        rows.push(("Shadows", format!("and {more} more")));
    }
    rows.extend(it.notes.iter().map(|note| ("Note", note.clone())));
    rows.into_iter().map(|(label, text)| format!("{label:<9} {}\n", on_one_line(&text))).collect()
}
