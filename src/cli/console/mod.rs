//! `fleetgate console` serves the console on loopback, with the Envoys and the requests of every replica.

mod api;
mod replicas;

use std::{
    io::{IsTerminal, stdout},
    net::Ipv4Addr,
    sync::Arc,
};

use self::replicas::Replicas;
use super::{live::LiveArgs, outcome::Outcome, output};
use crate::{admin, server::bind};

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 to serve the console on [default: a free one]
    #[arg(long, value_name = "PORT", default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Print the address without opening a browser, which is the default when the output is no terminal
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    live: LiveArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let replicas = Arc::new(Replicas::connect(args.live).await?);
    let listener = bind((Ipv4Addr::LOCALHOST, args.port).into(), "--port").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    output::print(&format!("The console is at {url} until you press Ctrl-C.\n"))?;
    if !args.no_browser && stdout().is_terminal() {
        _ = open::that_detached(&url).inspect_err(|error| tracing::warn!("cannot open a browser: {error}"));
    }
    tokio::select! {
        ended = axum::serve(listener, admin::console_of(replicas.clone())) => ended?,
        () = replicas.stay_connected() => {}
    }
    Ok(Outcome::Fine)
}
