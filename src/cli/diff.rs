//! `fleetgate diff` shows what a change would do to requests, routes and connections.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use clap::ValueEnum;

use super::{
    live::{Client, LiveArgs},
    offline::{self, EngineArgs},
    outcome::{Outcome, UsageError},
    output,
};
use crate::{
    common::text::counted,
    inspect::{
        config_dump,
        diff::Diff,
        proto::{self, Routing},
    },
    revision::REVISION_LEN,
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
    /// The state before the change: a file, a directory, a revision from `history`, or `live` for a running server
    old: PathBuf,
    /// The state after the change: a file, a directory, a revision, or `live`; write `./live` for a directory of that name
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
    let revision_in = |side: &Path| {
        let is_like_one = |it: &&str| it.len() == REVISION_LEN && it.bytes().all(|it| it.is_ascii_hexdigit());
        side.to_str().filter(is_like_one).filter(|_| !side.exists()).map(String::from)
    };
    let ask = async |revision: String| {
        args.live
            .ask(async |mut client: Client| {
                client.get_routing(proto::GetRoutingRequest { revision: revision.clone() }).await
            })
            .await
    };
    let live = match (is_live(&args.old), is_live(&args.new)) {
        (true, true) => bail!(UsageError("both sides are `live`; name files or a revision for one side".to_owned())),
        (false, false) => Routing::default(),
        _ => ask(String::new()).await?,
    };
    let mut stored = BTreeMap::new();
    for (side, revision) in [&args.old, &args.new].into_iter().filter_map(|it| Some((it.clone(), revision_in(it)?))) {
        stored.insert(side, ask(revision).await?);
    }
    args.engine.default_to(&live);
    let read = |side: &PathBuf| {
        if let Some(routing) = stored.get(side) {
            return Ok(Some(routing.clone()));
        }
        let paths: Vec<_> = [side].into_iter().chain(&args.with).cloned().collect();
        let loaded =
            (!is_live(side)).then(|| offline::load_all(&paths, &args.engine).map(|engine| config_dump(&engine)));
        loaded.transpose().with_context(|| format!("cannot read {}", side.display()))
    };
    let (old, new) = (read(&args.old)?, read(&args.new)?);
    let diff = Diff::new(old.as_ref().unwrap_or(&live), new.as_ref().unwrap_or(&live));
    match args.output {
        Format::Text => {
            output::print(&diff.lines().into_iter().chain([diff.summary()]).map(|it| it + "\n").collect::<String>())?
        }
        Format::Markdown => output::print(&markdown(&diff))?,
        Format::Json => output::print_json(&diff)?,
    }
    Ok(Outcome::fine_if(diff.is_empty()))
}

/// Formats the diff for a pull request. Text from manifests appears only inside the code fence, and never at the start
/// of a line, where it could close the fence.
fn markdown(diff: &Diff) -> String {
    let (lines, mut bytes) = (diff.lines(), 0);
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
    format!("**{}**\n{details}", diff.summary())
}
