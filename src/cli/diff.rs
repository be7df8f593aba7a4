//! `fleetgate diff` shows what a change would do to requests, routes and connections.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ValueEnum;

use super::{
    live::{Client, LiveArgs},
    offline::{self, EngineArgs},
    outcome::{Outcome, UsageError},
    output,
};
use crate::{
    common::text::{counted, on_one_line},
    inspect::{
        config_dump,
        diff::{Change, ChangeKind, Diff, Effect, FleetDiff, RequestChange, ResourceChange},
        proto::{self, Policy, Routing},
    },
};

const LIVE: &str = "live";
/// A comment on a pull request may hold 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    /// For a comment on a pull request
    Markdown,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    /// The state before the change: a file, a directory, or `live` for a running server
    old: PathBuf,
    /// The state after the change: a file, a directory, or `live`; write `./live` for a directory of that name
    new: PathBuf,
    /// Manifests to add to each side that is not `live`, such as fleets and Secrets; repeat the flag for several
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// The output format
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    live: LiveArgs,
}

pub async fn run(mut args: Args) -> anyhow::Result<Outcome> {
    let is_live = |side: &Path| side.as_os_str() == LIVE;
    let live = match (is_live(&args.old), is_live(&args.new)) {
        (true, true) => bail!(UsageError("both sides are `live`; name files for one side".to_owned())),
        (false, false) => Routing::default(),
        _ => args.live.ask(async |mut client: Client| client.get_routing(proto::GetRoutingRequest {}).await).await?,
    };
    args.engine.default_to(&live);
    let read = |side: &PathBuf| {
        let paths: Vec<_> = [side].into_iter().chain(&args.with).cloned().collect();
        let loaded =
            (!is_live(side)).then(|| offline::load_all(&paths, &args.engine).map(|engine| config_dump(&engine)));
        loaded.transpose().with_context(|| format!("cannot read {}", side.display()))
    };
    let (old, new) = (read(&args.old)?, read(&args.new)?);
    let diff = Diff::new(old.as_ref().unwrap_or(&live), new.as_ref().unwrap_or(&live));
    match args.output {
        Format::Text => {
            output::print(&lines(&diff).into_iter().chain([summary(&diff)]).map(|it| it + "\n").collect::<String>())?
        }
        Format::Markdown => output::print(&markdown(&diff))?,
        Format::Json => output::print_json(&diff)?,
    }
    Ok(Outcome::fine_if(diff.is_empty()))
}

fn summary(diff: &Diff) -> String {
    if diff.is_empty() {
        return "No request is routed differently, and no connection drains.".to_owned();
    }
    let requests = || diff.fleets.iter().flat_map(|fleet| &fleet.requests);
    let count = |change| requests().filter(|it| it.change == change).count();
    let without_auth = requests().filter(|it| !it.removed_auth.is_empty()).count();
    let loosened = requests().filter(|it| !it.loosened_guards.is_empty()).count();
    let refused =
        diff.resources.iter().filter(|it| matches!(it.change, ChangeKind::Ambiguous | ChangeKind::Refused)).count();
    let parts = [
        Some(format!(
            "Routes: {} gained, {} lost, {} changed.",
            count(Change::Added),
            count(Change::Removed),
            count(Change::Changed)
        )),
        (without_auth > 0).then(|| format!("AUTH IS REMOVED from {without_auth} of them.")),
        (loosened > 0).then(|| format!("A GUARD IS REMOVED OR LOOSENED on {loosened} of them.")),
        (refused > 0).then(|| format!("{} newly refused.", counted(refused, "resource"))),
        Some(
            if diff.fleets.iter().all(|it| it.drains.is_empty()) {
                "No connection drains."
            } else {
                "Connections drain."
            }
            .to_owned(),
        ),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// Formats the diff for a pull request. Text from manifests appears only inside the code fence, and never at the start
/// of a line, where it could close the fence.
fn markdown(diff: &Diff) -> String {
    let (lines, mut bytes) = (lines(diff), 0);
    let shown: Vec<_> = lines
        .iter()
        .take_while(|line| {
            bytes += line.len() + 1;
            bytes <= MAX_MARKDOWN_BYTES
        })
        .map(String::as_str)
        .collect();
    let rest = match lines.len() - shown.len() {
        0 => String::new(),
        more => format!("\n{} left out; `fleetgate diff` prints them all.\n", counted(more, "more line")),
    };
    let details = if lines.is_empty() {
        String::new()
    } else {
        format!("\n```diff\n{}\n```\n{rest}", shown.join("\n").trim_end())
    };
    format!("**{}**\n{details}", summary(diff))
}

fn lines(diff: &Diff) -> Vec<String> {
    let mut lines = Vec::new();
    if !diff.resources.is_empty() {
        lines.extend(
            ["Resources".to_owned()].into_iter().chain(diff.resources.iter().flat_map(resource)).chain([String::new()]),
        );
    }
    for FleetDiff { id, change, requests, settings, drains } in &diff.fleets {
        lines.push(format!(
            "Fleet {id}{}",
            match change {
                Change::Added => " (new)",
                Change::Removed => " (removed)",
                Change::Changed => "",
            }
        ));
        let (less_guarded, others): (Vec<_>, Vec<_>) = requests.iter().partition(|it| it.is_less_guarded());
        lines.extend(less_guarded.into_iter().flat_map(request));
        lines.extend(drains.iter().map(|it| format!("! port {} drains {}: {}", it.port, it.connections, it.cause)));
        lines.extend(settings.iter().map(|it| format!("~ {it}")));
        lines.extend(others.into_iter().flat_map(request).chain([String::new()]));
    }
    lines.iter().map(|line| on_one_line(line)).collect()
}

fn resource(it: &ResourceChange) -> Vec<String> {
    let (before, after) = (it.fleets_before.join(", "), it.fleets_after.join(", "));
    let leaves = if before.is_empty() || !after.is_empty() { String::new() } else { format!(", and leaves {before}") };
    let heading = match it.change {
        ChangeKind::Moved => format!("~ {} moves from {before} to {after}", it.resource),
        ChangeKind::Ambiguous => format!("! {} becomes ambiguous{leaves}", it.resource),
        ChangeKind::Refused => format!("! {} is refused ({}){leaves}", it.resource, it.reason),
        ChangeKind::Accepted => format!("+ {} is no longer refused", it.resource),
    };
    [heading].into_iter().chain((!it.message.is_empty()).then(|| format!("    {}", it.message))).collect()
}

fn request(it: &RequestChange) -> Vec<String> {
    let scheme = if it.scheme.is_empty() { String::new() } else { format!("{}://", it.scheme) };
    let port = if it.port == 0 { String::new() } else { format!(":{}", it.port) };
    let what = if it.target.is_empty() {
        "TLS connections".to_owned()
    } else {
        format!("{} {}", proto::methods(&it.methods), it.target)
    };
    let requests = format!("{what} on {scheme}{}{port}", it.host);
    let mut lines = match (&it.before, &it.after) {
        (Some(before), Some(after)) if before == after => {
            vec![
                format!("~ {requests}"),
                "    its match is edited, and no sample request is routed differently".to_owned(),
            ]
        }
        (Some(before), Some(after)) => {
            vec![
                format!("~ {requests}"),
                format!("    was {}", effect(before, Some(after))),
                format!("    now {}", effect(after, Some(before))),
            ]
        }
        (Some(lost), None) => vec![format!("- {requests}"), format!("    was {}", effect(lost, None))],
        (None, gained) => [format!("+ {requests}")]
            .into_iter()
            .chain(gained.iter().map(|it| format!("    now {}", effect(it, None))))
            .collect(),
    };
    if it.is_partial && it.before != it.after {
        let headers = it.example.headers.iter().map(|header| format!(", with {header}"));
        lines.insert(1, format!("    only some requests, such as {}{}", it.example.url, headers.collect::<String>()));
    }
    if it.is_less_guarded() {
        let losses = [("AUTH REMOVED", &it.removed_auth), ("GUARD REMOVED OR LOOSENED", &it.loosened_guards)];
        let losses = losses
            .into_iter()
            .filter(|(_, kinds)| !kinds.is_empty())
            .map(|(what, kinds)| format!("{what} ({})", kinds.join(", ")));
        lines[0] = format!("! {}: {requests}", losses.collect::<Vec<_>>().join(", "));
    }
    lines
}

/// Describes an effect. If `other` is given, the description details what differs from it.
fn effect(it: &Effect, other: Option<&Effect>) -> String {
    let owner = it.resource.as_ref().map(|resource| format!("{resource}: ")).unwrap_or_default();
    let policy = |policy: &Policy| match other.map(|other| &other.policies) {
        Some(theirs) if theirs.contains(policy) => policy.kind.clone(),
        Some(theirs) if theirs.iter().any(|it| Policy { source: policy.source.clone(), ..it.clone() } == *policy) => {
            format!("{} (from {})", policy.kind, if policy.source.is_empty() { "the route" } else { &policy.source })
        }
        Some(theirs) if theirs.iter().any(|it| (&it.kind, &it.summary) == (&policy.kind, &policy.summary)) => {
            format!("{} (details {})", policy.kind, policy.digest)
        }
        Some(_) => format!("{} ({})", policy.kind, policy.summary),
        None => policy.kind.clone(),
    };
    let upstreams = it.action.upstreams.iter();
    let rewrites = upstreams
        .clone()
        .filter_map(|it| it.rewrite.as_ref())
        .chain(it.action.redirect.iter().filter_map(|it| it.rewrite.as_ref()));
    let mut details: Vec<_> = rewrites.map(|it| format!("rewrite {} to {}", it.pattern, it.substitution)).collect();
    details.extend(upstreams.clone().filter(|it| !it.host.is_empty()).map(|it| format!("Host {}", it.host)));
    details.dedup();
    if other.is_some_and(|other| other.action.summary == it.action.summary && other.action != it.action) {
        details.extend(upstreams.map(|it| format!("cluster {}", it.cluster)));
        details.extend(it.action.redirect.iter().map(redirect));
    }
    details.extend(it.policies.iter().map(policy));
    [format!("{owner}{}", it.action.summary)].into_iter().chain(details).collect::<Vec<_>>().join("; ")
}

fn redirect(it: &proto::Redirect) -> String {
    let port = if it.port == 0 { "the same port".to_owned() } else { format!("port {}", it.port) };
    let public = it.public.iter().map(|it| {
        let host = if it.host.is_empty() { "HOST" } else { &it.host };
        format!(", publicly http://{host}{} and https://{host}{}", it.http_port, it.https_port)
    });
    format!("{port}, {} the query{}", if it.strips_query { "without" } else { "with" }, public.collect::<String>())
}
