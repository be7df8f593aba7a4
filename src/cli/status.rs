//! `fleetgate status`.

use std::time::Duration;

use anyhow::anyhow;
use serde::Serialize;
use tonic::transport::Endpoint;

use super::{
    Outcome,
    output::{self, ReportFormat},
    sockets::DEFAULT_ADMIN_ADDRESS,
};
use crate::{
    admin::proto::{self, admin_client::AdminClient},
    model::ServerAddress,
    xds::SyncState,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const SHOWN_VERSION_CHARS: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// The server's admin address
    #[arg(long, env = "FLEETGATE_ADMIN_ADDR", value_name = "HOST:PORT", default_value = DEFAULT_ADMIN_ADDRESS)]
    admin_addr: ServerAddress,
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    fleets: Vec<proto::Fleet>,
    envoys: Vec<proto::Envoy>,
    refusals: Vec<proto::Refusal>,
    unreadable_files: Vec<proto::UnreadableFile>,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let status = fetch(&args.admin_addr).await.map_err(|error| {
        let cause =
            error.downcast_ref::<tonic::Status>().map_or(error.root_cause().to_string(), |it| it.message().to_owned());
        anyhow!(
            "no answer from fleetgate at {}: {cause}; start `fleetgate serve`, or pass --admin-addr",
            args.admin_addr
        )
    })?;
    match args.output {
        ReportFormat::Text => output::print(&status.as_text()?)?,
        ReportFormat::Json => output::print_json(&status)?,
    }
    let is_rejected = status.envoys.iter().any(|envoy| envoy.state == SyncState::Rejected.as_str());
    Ok(Outcome::fine_if(status.refusals.is_empty() && status.unreadable_files.is_empty() && !is_rejected))
}

async fn fetch(address: &ServerAddress) -> anyhow::Result<Status> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))?.connect_timeout(TIMEOUT).timeout(TIMEOUT);
    let mut client = AdminClient::new(endpoint.connect().await?).max_decoding_message_size(usize::MAX);
    let faults = client.list_refusals(proto::ListRefusalsRequest {}).await?.into_inner();
    Ok(Status {
        fleets: client.list_fleets(proto::ListFleetsRequest {}).await?.into_inner().fleets,
        envoys: client.list_envoys(proto::ListEnvoysRequest::default()).await?.into_inner().envoys,
        refusals: faults.refusals,
        unreadable_files: faults.unreadable_files,
    })
}

impl Status {
    fn as_text(&self) -> anyhow::Result<String> {
        let fleets = self.fleets.iter().map(|fleet| {
            let proto::Fleet { id, routes, synced_envoys, connected_envoys, .. } = fleet;
            let ports = fleet.ports.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
            format!(
                "{id}\t{ports}\t{routes}\t{synced_envoys}/{connected_envoys}\t{:.SHOWN_VERSION_CHARS$}",
                fleet.version
            )
        });
        let envoys = self.envoys.iter().map(|envoy| {
            let proto::Envoy { id, fleet, address, protocol, authentication, envoy_version, state, .. } = envoy;
            format!("{id}\t{fleet}\t{address}\t{protocol}\t{authentication}\t{envoy_version}\t{state}")
        });
        let faults: Vec<_> = self.faults().collect();
        let hints = self
            .fleets
            .iter()
            .filter(|fleet| !fleet.hint.is_empty())
            .map(|it| format!("HINT {}: {}\n", it.id, it.hint));
        let urls = self
            .fleets
            .iter()
            .filter(|it| !it.urls.is_empty())
            .map(|it| format!("URL {}: {}\n", it.id, it.urls.join(" ")));
        let certificates = self.fleets.iter().flat_map(|fleet| {
            fleet
                .certificates
                .iter()
                .map(|it| format!("CERTIFICATE {}: {} expires {}\n", fleet.id, it.secret, it.expires))
        });
        let sections = [
            section("FLEET\tPORTS\tROUTES\tSYNCED\tVERSION", fleets.collect(), "No fleet is served.")?
                + &urls.chain(certificates).chain(hints).collect::<String>(),
            section(
                "ENVOY\tFLEET\tADDRESS\tPROTOCOL\tPROOF\tVERSION\tSTATE",
                envoys.collect(),
                "No Envoy is connected.",
            )?,
            if faults.is_empty() { "Nothing is refused.\n".to_owned() } else { faults.concat() },
        ];
        Ok(sections.join("\n"))
    }

    fn faults(&self) -> impl Iterator<Item = String> {
        let refusals = self.refusals.iter().map(|it| {
            let note = if it.serves_older_form { "; its last accepted form goes on serving" } else { "" };
            format!("REFUSED {} {}/{} ({}{note})\n  {}\n", it.kind, it.namespace, it.name, it.reason, it.message)
        });
        let files = self.unreadable_files.iter().map(|it| {
            let line = if it.line > 0 { format!(":{}", it.line) } else { String::new() };
            format!("UNREADABLE {}{line} (what was last read from it goes on serving)\n  {}\n", it.file, it.message)
        });
        let nacks = self.envoys.iter().flat_map(|envoy| {
            let rejected = envoy.subscriptions.iter().filter(|it| !it.rejected_version.is_empty());
            rejected
                .map(|it| format!("REJECTED {} by Envoy {} of {}\n  {}\n", it.r#type, envoy.id, envoy.fleet, it.error))
        });
        refusals.chain(files).chain(nacks)
    }
}

fn section(heading: &str, rows: Vec<String>, if_empty: &str) -> anyhow::Result<String> {
    if rows.is_empty() {
        Ok(format!("{if_empty}\n"))
    } else {
        output::table([heading.to_owned()].into_iter().chain(rows))
    }
}
