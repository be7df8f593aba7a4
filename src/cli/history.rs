//! `fleetgate history` lists recent changes, and `fleetgate undo` prints an earlier form of a resource.

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde_json::Value;
use tracing::warn;

use super::{
    live::{Client, LiveArgs},
    outcome::Outcome,
    output::{self, ConfigFormat, ReportFormat},
};
use crate::{
    api::{Key, Kind},
    common::{
        FleetId, Name,
        text::{closest, counted, on_one_line, quoted},
    },
    inspect::{REDACTED, proto},
    revision::{self, is_listed},
};

#[derive(clap::Args)]
pub struct Args {
    /// Show only this resource
    #[arg(value_name = "KIND/NAMESPACE/NAME", value_parser = resource)]
    resource: Option<Key>,
    /// Show only the changes to this fleet, as `<name>.<namespace>`
    #[arg(long, value_name = "ID")]
    fleet: Option<FleetId>,
    /// Show only the changes of this last while, such as `1h`, or since this time, such as `2026-01-31T03:00:00Z`
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<Timestamp>,
    /// The most changes to show
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = 1..=1000)]
    limit: i64,
    /// The output format
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,
    #[command(flatten)]
    live: LiveArgs,
}

#[derive(clap::Args)]
pub struct UndoArgs {
    /// The resource whose earlier form to print
    #[arg(value_name = "KIND/NAMESPACE/NAME", value_parser = resource)]
    resource: Key,
    /// The revision to print [default: the last accepted one before the latest change]
    #[arg(long, value_name = "REVISION")]
    to: Option<String>,
    #[command(flatten)]
    live: LiveArgs,
}

pub fn resource(text: &str) -> Result<Key, String> {
    let kinds = || Kind::all().filter(|it| is_listed(*it));
    let (written, name) = text.split_once('/').ok_or("write it such as `StaticRoute/default/shop`")?;
    let kind = kinds()
        .find(|it| [it.as_str(), it.plural()].iter().any(|name| name.eq_ignore_ascii_case(written)))
        .ok_or_else(|| {
            let remedy = closest(written, kinds().map(Kind::as_str)).map(|it| format!("; did you mean `{it}`?"));
            format!("{} is not a kind that has a history{}", quoted(written), remedy.unwrap_or_default())
        })?;
    let (namespace, name) = name.split_once('/').unwrap_or((if kind.has_namespace() { "default" } else { "" }, name));
    Ok(Key { kind, name: Name::new(namespace, name) })
}

fn since(text: &str) -> Result<Timestamp, String> {
    let ago = text
        .parse::<jiff::Span>()
        .ok()
        .and_then(|it| Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).checked_sub(it).ok());
    ago.map(|it| it.timestamp())
        .or(text.parse().ok())
        .ok_or("write a duration such as `1h` or `2d`, or a time such as `2026-01-31T03:00:00Z`".to_owned())
}

fn about(resource: Option<&Key>) -> proto::ListRevisionsRequest {
    let [kind, namespace, name] =
        resource.map(|it| [it.kind.as_str(), &it.name.namespace, &it.name.name].map(String::from)).unwrap_or_default();
    proto::ListRevisionsRequest { kind, namespace, name, ..Default::default() }
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let asked = proto::ListRevisionsRequest {
        fleet: args.fleet.map(|it| it.to_string()).unwrap_or_default(),
        since: args.since.map(|it| it.to_string()).unwrap_or_default(),
        limit: args.limit.try_into()?,
        with_effects: true,
        ..about(args.resource.as_ref())
    };
    let found = args.live.ask(async |mut client: Client| client.list_revisions(asked.clone()).await).await?;
    if args.output == ReportFormat::Json {
        return output::print_json(&found).map(|()| Outcome::Fine);
    }
    let rest = match found.total as usize - found.revisions.len() {
        0 if found.total == 0 => "No change matches.\n".to_owned(),
        0 => String::new(),
        more => format!("{} not shown; raise --limit.\n", counted(more, "older change")),
    };
    output::print(&found.revisions.iter().map(described).chain([rest]).collect::<String>()).map(|()| Outcome::Fine)
}

fn described(it: &proto::Revision) -> String {
    let part = |word: &str, text: &str| if text.is_empty() { String::new() } else { format!("{word}{text}") };
    let resource =
        [&*it.kind, &it.namespace, &it.name].into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("/");
    let parts = [
        part(" since ", &it.outcome_time),
        part(" as revision ", &it.revision),
        part(", on ", &it.fleet),
        part(", by ", &it.author),
        part(", in ", &it.file),
    ];
    let heading = format!("{}  {resource}  {}{}", it.time, it.outcome, parts.concat());
    let details =
        [&it.message].into_iter().filter(|it| !it.is_empty()).chain(&it.effect).map(|line| format!("    {line}"));
    [heading].into_iter().chain(details).map(|line| on_one_line(&line) + "\n").collect()
}

pub async fn undo(UndoArgs { resource, to, live }: UndoArgs) -> anyhow::Result<Outcome> {
    let asked = proto::ListRevisionsRequest { limit: 1000, with_manifests: true, ..about(Some(&resource)) };
    let found = live.ask(async |mut client: Client| client.list_revisions(asked.clone()).await).await?.revisions;
    let Some(latest) = found.first() else {
        bail!("{resource} has no history; correct its name, which `fleetgate history` shows")
    };
    let is_wanted = |it: &&proto::Revision| match &to {
        Some(revision) => it.revision == *revision && !revision.is_empty(),
        None => it.outcome == <&str>::from(revision::Outcome::Accepted) && it.revision != latest.revision,
    };
    let wanted = found.iter().find(is_wanted).with_context(|| match &to {
        Some(revision) => format!("{resource} has no revision {}; see `fleetgate history`", quoted(revision)),
        None => format!("{resource} has no earlier accepted form; to undo its creation, delete it"),
    })?;
    let mut manifest: Value = serde_json::from_str(&wanted.manifest)?;
    // The API server sets the time itself, but in a file the time decides conflicts.
    manifest["metadata"].as_object_mut().filter(|_| wanted.file.is_empty()).map(|it| it.remove("creationTimestamp"));
    if wanted.manifest.contains(REDACTED) {
        warn!("the manifest held a secret; replace each `{REDACTED}` before you apply it");
    }
    output::print(&format!(
        "# Revision {} of {}\n{}",
        wanted.revision,
        wanted.time,
        ConfigFormat::Yaml.write(&manifest)?
    ))
    .map(|()| Outcome::Fine)
}
