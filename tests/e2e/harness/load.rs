//! Sends continuous requests, to show that none fails while the configuration changes.

use std::{
    collections::BTreeMap,
    net::TcpStream,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use tungstenite::WebSocket;

use super::{
    Envoy,
    envoy::split,
    eventually,
    http::{agent, request_with},
};

const CONNECTIONS: usize = 2;
const MAX_DURATION: Duration = Duration::from_mins(10);

type Outcomes = BTreeMap<String, usize>;

pub struct Load {
    outcomes: Arc<Mutex<Outcomes>>,
    stop: Arc<AtomicBool>,
    clients: Vec<JoinHandle<()>>,
    socket: Option<WebSocket<TcpStream>>,
}

impl Load {
    pub fn start(envoy: &Envoy, target: &str) -> Self {
        let (host, path) = split(target);
        Self::at(&format!("http://127.0.0.1:{}{path}", envoy.port), host)
    }

    pub fn at(url: &str, host: &str) -> Self {
        Self::launch(url, &[("host", host)], CONNECTIONS)
    }

    /// Starts this many clients, each of which sends `headers`.
    pub fn of_clients(clients: usize, envoy: &Envoy, target: &str, headers: &[(&str, &str)]) -> Self {
        let (host, path) = split(target);
        Self::launch(&format!("http://127.0.0.1:{}{path}", envoy.port), &[&[("host", host)], headers].concat(), clients)
    }

    pub fn launch(url: &str, headers: &[(&str, &str)], clients: usize) -> Self {
        let (outcomes, stop) = (Arc::<Mutex<Outcomes>>::default(), Arc::<AtomicBool>::default());
        let client = |_| {
            let headers: Vec<_> = headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
            let url = url.to_owned();
            let (outcomes, stop) = (outcomes.clone(), stop.clone());
            thread::spawn(move || {
                let (agent, start) = (agent(1), Instant::now());
                let headers: Vec<_> = headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
                while !stop.load(Relaxed) && start.elapsed() < MAX_DURATION {
                    let outcome = request_with(&agent, "GET", &url, &headers).outcome();
                    *outcomes.lock().unwrap().entry(outcome).or_default() += 1;
                }
            })
        };
        let load = Self { clients: (0..clients).map(client).collect(), outcomes, stop, socket: None };
        load.await_more();
        load
    }

    /// Starts the load, and also holds a WebSocket open to the route of [`super::manifest::chat`].
    pub fn with_websocket(envoy: &Envoy, target: &str) -> Self {
        let mut load = Self::start(envoy, target);
        load.socket = Some(envoy.websocket("chat.test/").unwrap());
        load
    }

    fn await_more(&self) {
        self.await_requests(20);
    }

    pub fn requests(&self) -> usize {
        self.outcomes.lock().unwrap().values().sum()
    }

    pub fn await_requests(&self, count: usize) {
        let before = self.requests();
        eventually("more requests", || self.requests(), |now| *now >= before + count);
    }

    /// Stops the load, and returns how many requests had each outcome.
    pub fn finish(self) -> Outcomes {
        let outcomes = self.outcomes.clone();
        drop(self);
        std::mem::take(&mut outcomes.lock().unwrap())
    }

    /// Stops the load, and asserts that every request had one of the `allowed` outcomes.
    #[track_caller]
    pub fn assert_only(mut self, allowed: &[&str]) {
        self.await_more();
        if let Some(socket) = &mut self.socket {
            socket.send("still here".into()).unwrap();
            assert_eq!(socket.read().unwrap(), "still here".into());
        }
        let outcomes = self.finish();
        assert!(outcomes.keys().all(|outcome| allowed.contains(&outcome.as_str())), "{outcomes:?}");
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.clients.drain(..).for_each(|client| _ = client.join());
    }
}
