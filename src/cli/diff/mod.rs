//! `fleetgate diff` shows what a change would do to requests, routes and connections.

mod report;
mod side;

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use clap::ValueEnum;

use self::{
    report::Report,
    side::{Files, Side},
};
use super::{
    live::{Client, LiveArgs},
    offline::namespace,
    outcome::{Outcome, UsageError},
    output,
    review::{self, Input, ReviewArgs},
};
use crate::{
    files::{Manifests, is_standard_input},
    inspect::proto::{self, Routing},
    revision::REVISION_LEN,
};

const LIVE: &str = "live";
/// This variable names the namespace of fleetgate's pods, and never that of a resource.
const NAMESPACE_VARIABLE: &str = "FLEETGATE_NAMESPACE";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    /// For a comment on a pull request
    Markdown,
    Json,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(clap::Args)]
#[command(mut_arg("namespace", |it| it.env(None).help_heading(None).help(
    "The same as -n, except that with --kube a namespace that has fleetgate's pods selects those pods instead"
)))]
pub struct Args {
    /// The state before the change: a file, a directory, `-` for the standard input, a revision from `history`, or `live` for a running server
    old: PathBuf,
    /// The state after the change, in the same forms; write `./live` for a directory of that name
    new: PathBuf,
    /// Manifests to add to each side that is not `live`, such as fleets and Secrets; repeat the flag for several
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// The output format
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = Format::Text)]
    output: Format,
    /// The namespace of each resource that names none [default: `default`]
    #[arg(short = 'n', value_name = "NAMESPACE", value_parser = namespace)]
    resource_namespace: Option<String>,
    #[command(flatten)]
    review: ReviewArgs,
    #[command(flatten)]
    live: LiveArgs,
}

pub async fn run(mut args: Args) -> anyhow::Result<Outcome> {
    let (revisions, paths) = ([&args.old, &args.new].map(|it| revision_in(it)), [args.old.clone(), args.new.clone()]);
    if paths.iter().all(|it| it.as_os_str() == LIVE) {
        bail!(UsageError("both sides are `live`; name files or a revision for one side".to_owned()));
    }
    if paths.iter().chain(&args.with).filter(|it| is_standard_input(it)).count() > 1 {
        bail!(UsageError("the standard input is named twice; save one of the two inputs in a file".to_owned()));
    }
    let namespace = args.separate_namespaces(revisions.iter().any(Option::is_some)).await?;
    let mut served = [None, None];
    for (routing, revision) in served.iter_mut().zip(revisions) {
        if let Some(revision) = revision {
            *routing = Some(args.ask(revision).await?);
        }
    }
    let server = served.iter().flatten().next();
    server.into_iter().for_each(|it| args.review.default_to(it));
    let certificates = server.map(|it| it.certificates.clone()).unwrap_or_default();

    let (shared, shared_errors) = review::read(&args.with);
    let read = |path: &PathBuf, served: Option<Routing>| {
        if let Some(routing) = served {
            return anyhow::Ok(Side::Server(Box::new(routing)));
        }
        let (own, errors) = review::read(std::slice::from_ref(path));
        let manifests = Manifests::parse(own.iter().chain(&shared), &namespace);
        let manifests = manifests.with_errors(errors.into_iter().chain(shared_errors.clone()));
        review::require_readable(&manifests.errors, args.output == Format::Github)
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Side::Files(Files::new(Input::new(manifests, &args.review, &certificates)).into()))
    };
    let [old, new] = served;
    let (old, new) = (read(&paths[0], old)?, read(&paths[1], new)?);
    let report = Report::new(old, new, args.review.is_for_cluster());
    match args.output {
        Format::Text => output::print(&report.text())?,
        Format::Markdown => output::print(&report.markdown())?,
        Format::Json => output::print_json(&report)?,
        Format::Github => output::print(&report.annotations())?,
    }
    Ok(Outcome::fine_if(report.is_fine()))
}

/// Returns the revision that a side names, which is empty for `live`. A side that is read from files has none.
fn revision_in(side: &Path) -> Option<String> {
    let is_like_one = |it: &&str| it.len() == REVISION_LEN && it.bytes().all(|it| it.is_ascii_hexdigit());
    let written = side.to_str().filter(is_like_one).filter(|_| !side.exists());
    (side.as_os_str() == LIVE).then_some("").or(written).map(String::from)
}

impl Args {
    /// Returns the namespace of the resources, and leaves that of fleetgate's pods in `self.live`. `--namespace` can
    /// mean either, since it selects the pods in every other command that asks a server.
    async fn separate_namespaces(&mut self, asks_a_server: bool) -> anyhow::Result<String> {
        let names_pods = asks_a_server
            && self.live.kube
            && self.live.namespace.is_some()
            && (self.resource_namespace.is_some() || self.live.servers().await.is_ok());
        let mut of_resources = self.resource_namespace.clone();
        if !names_pods {
            of_resources = of_resources.or(self.live.namespace.take());
            let of_pods = env::var(NAMESPACE_VARIABLE).ok().map(|it| namespace(&it)).transpose();
            self.live.namespace = of_pods.map_err(|it| anyhow!(UsageError(format!("{NAMESPACE_VARIABLE}: {it}"))))?;
        }
        Ok(of_resources.unwrap_or_else(|| "default".to_owned()))
    }

    async fn ask(&self, revision: String) -> anyhow::Result<Routing> {
        let request = proto::GetRoutingRequest { revision };
        self.live.ask(async |mut client: Client| client.get_routing(request.clone()).await).await
    }
}
