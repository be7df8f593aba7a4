//! This module connects to a running fleetgate, for the commands that query one.

use std::time::Duration;

use anyhow::anyhow;
use tonic::transport::{Channel, Endpoint};

use super::{offline::namespace, sockets::DEFAULT_ADMIN_ADDRESS};
use crate::{
    inspect::proto::{GetTrafficRequest, Traffic, admin_client::AdminClient},
    ir::ServerAddress,
    kube,
};

const TIMEOUT: Duration = Duration::from_secs(20);
const KEEPALIVE: Duration = Duration::from_secs(10);

pub type Client = AdminClient<Channel>;

#[derive(clap::Args)]
#[command(next_help_heading = "A running server")]
pub struct LiveArgs {
    /// The server's admin address
    #[arg(long, env = "FLEETGATE_ADMIN_ADDR", value_name = "HOST:PORT", default_value = DEFAULT_ADMIN_ADDRESS)]
    admin_addr: ServerAddress,
    /// Find fleetgate's pods through the kubeconfig instead of using --admin-addr
    #[arg(long)]
    pub kube: bool,
    /// With --kube, the namespace of fleetgate's pods [default: the kubeconfig's, then fleetgate-system, then any]
    #[arg(long, env = "FLEETGATE_NAMESPACE", value_parser = namespace)]
    pub namespace: Option<String>,
}

pub enum Server {
    At(ServerAddress),
    Pod(kube::Replica),
}

impl LiveArgs {
    pub async fn servers(&self) -> anyhow::Result<Vec<Server>> {
        if !self.kube {
            return Ok(vec![Server::At(self.admin_addr.clone())]);
        }
        let found = tokio::time::timeout(TIMEOUT, kube::Replica::all(self.namespace.as_deref())).await;
        Ok(found.map_err(|_| anyhow!("the API server does not answer"))??.into_iter().map(Server::Pod).collect())
    }

    /// Asks the first replica that answers, since all hold the same routes.
    pub async fn ask<T>(
        &self,
        ask: impl AsyncFn(Client) -> Result<tonic::Response<T>, tonic::Status>,
    ) -> anyhow::Result<T> {
        let mut failure = anyhow!("no fleetgate replica is running");
        for server in self.servers().await? {
            match server.ask(&ask).await {
                Err(error) if !error.is::<tonic::Status>() => failure = error,
                answer => return answer,
            }
        }
        Err(failure)
    }
}

/// Merges the traffic of all servers. A server that does not answer leaves a gap.
pub async fn traffic_of(servers: &[Server], asked: &GetTrafficRequest) -> Traffic {
    let ask = async |mut client: Client| client.get_traffic(asked.clone()).await;
    let answers = futures_util::future::join_all(servers.iter().map(|it| it.ask(ask))).await;
    Traffic::merged(answers.into_iter().map(or_gap))
}

pub fn or_gap(answer: anyhow::Result<Traffic>) -> Traffic {
    answer.unwrap_or_else(|error| Traffic {
        gaps: vec![format!("requests are missing: {error:#}")],
        ..Default::default()
    })
}

impl Server {
    /// Returns the name of the server's pod, or an empty string for a server that is reached by address.
    pub fn replica(&self) -> &str {
        if let Self::Pod(replica) = self { &replica.name } else { "" }
    }

    /// Calls the server's admin API. The error is a [`tonic::Status`] only if the request itself was at fault.
    pub async fn ask<T>(
        &self,
        ask: impl AsyncFn(Client) -> Result<tonic::Response<T>, tonic::Status>,
    ) -> anyhow::Result<T> {
        let asking = async { anyhow::Ok(ask(self.connect().await?).await?.into_inner()) };
        let outcome =
            tokio::time::timeout(TIMEOUT, asking).await.unwrap_or_else(|_| Err(anyhow!("the request timed out")));
        outcome.map_err(|error| match error.downcast_ref::<tonic::Status>() {
            Some(status) if matches!(status.code(), tonic::Code::InvalidArgument | tonic::Code::NotFound) => error,
            Some(status) if status.code() == tonic::Code::Unimplemented => {
                anyhow!("the server is of an earlier release, which cannot answer this; upgrade it")
            }
            Some(status) if status.code() == tonic::Code::ResourceExhausted => anyhow!("{}", status.message()),
            Some(status) => self.no_answer(status.message()),
            None => self.no_answer(&error.root_cause().to_string()),
        })
    }

    pub async fn connect(&self) -> anyhow::Result<Client> {
        let at = |address: &dyn std::fmt::Display| {
            Endpoint::from_shared(format!("http://{address}")).map(|it| it.http2_keep_alive_interval(KEEPALIVE))
        };
        let channel = match self {
            Self::At(address) => at(address)?.connect().await?,
            Self::Pod(replica) => replica.connect(at(&"localhost")?).await?,
        };
        Ok(AdminClient::new(channel).max_decoding_message_size(usize::MAX))
    }

    pub fn no_answer(&self, cause: &str) -> anyhow::Error {
        match self {
            Self::At(address) => {
                anyhow!(
                    "no answer from fleetgate at {address}: {cause}; start the server, or pass --admin-addr or --kube"
                )
            }
            Self::Pod(replica) => anyhow!("no answer from pod {}: {cause}", replica.name),
        }
    }
}
