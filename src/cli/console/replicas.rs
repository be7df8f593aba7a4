//! This module keeps a connection to each replica, since the console calls too often to forward a port each time.

use std::{collections::BTreeMap, time::Duration};

use anyhow::anyhow;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tonic::{Code, Response, Status};

use crate::cli::live::{Client, LiveArgs, Server};

const DISCOVERY_PERIOD: Duration = Duration::from_secs(3);
const TIMEOUT_OF_ANY: Duration = Duration::from_secs(20);

pub struct Replicas {
    live: LiveArgs,
    /// Each replica has its connection, or the reason why it has none.
    clients: Mutex<BTreeMap<String, Result<Client, String>>>,
}

impl Replicas {
    /// Fails unless at least one replica answers.
    pub async fn connect(live: LiveArgs) -> anyhow::Result<Self> {
        let replicas = Self { live, clients: Mutex::default() };
        replicas.discover().await?;
        let clients = replicas.clients.lock().clone();
        match clients.values().find(|it| it.is_ok()).or(clients.values().next()) {
            Some(Err(cause)) => Err(anyhow!("{cause}")),
            _ => Ok(replicas),
        }
    }

    pub async fn stay_connected(&self) {
        loop {
            sleep(DISCOVERY_PERIOD).await;
            // The connections that are open may well outlast an outage of the API server's lists.
            _ = self.discover().await;
        }
    }

    async fn discover(&self) -> anyhow::Result<()> {
        let servers = self.live.servers().await?;
        self.clients.lock().retain(|name, _| servers.iter().any(|it| it.replica() == name));
        let is_connected = |server: &Server| self.clients.lock().get(server.replica()).is_some_and(Result::is_ok);
        let connect = async |server: &Server| {
            let client = server.ask(async |client| Ok(Response::new(client))).await;
            self.clients.lock().insert(server.replica().to_owned(), client.map_err(|error| format!("{error:#}")));
        };
        join_all(servers.iter().filter(|it| !is_connected(it)).map(connect)).await;
        Ok(())
    }

    /// Returns each replica's name and answer.
    pub async fn ask_each<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        ask: impl Fn(Client) -> F,
        limit: Duration,
    ) -> (Vec<String>, Vec<anyhow::Result<T>>) {
        let names: Vec<_> = self.clients.lock().keys().cloned().collect();
        let answers = join_all(names.iter().map(|name| self.ask(name, &ask, limit))).await;
        (names, answers.into_iter().map(|it| it.map_err(|status| anyhow!("{}", status.message()))).collect())
    }

    /// Asks the first replica that answers, since all hold the same routes.
    pub async fn ask_any<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        ask: impl Fn(Client) -> F,
    ) -> Result<T, Status> {
        let names: Vec<_> = self.clients.lock().keys().cloned().collect();
        let mut failure = Status::unavailable("no fleetgate replica is running");
        for name in names {
            match self.ask(&name, &ask, TIMEOUT_OF_ANY).await {
                Err(status) if status.code() == Code::Unavailable => failure = status,
                answer => return answer,
            }
        }
        Err(failure)
    }

    async fn ask<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        name: &str,
        ask: &impl Fn(Client) -> F,
        limit: Duration,
    ) -> Result<T, Status> {
        let client = self.clients.lock().get(name).cloned().unwrap_or(Err("the replica is gone".to_owned()));
        let answer = timeout(limit, ask(client.map_err(Status::unavailable)?)).await;
        match answer.unwrap_or_else(|_| Err(Status::unavailable("the request timed out"))) {
            Ok(response) => Ok(response.into_inner()),
            Err(status) if matches!(status.code(), Code::InvalidArgument | Code::NotFound | Code::Unimplemented) => {
                Err(status)
            }
            Err(status) => {
                let cause = format!(
                    "no answer from {}: {}",
                    if name.is_empty() { "fleetgate" } else { name },
                    status.message()
                );
                self.clients.lock().entry(name.to_owned()).and_modify(|it| *it = Err(cause.clone()));
                Err(Status::unavailable(cause))
            }
        }
    }
}
