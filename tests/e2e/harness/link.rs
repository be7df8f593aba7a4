//! A TCP connection between two processes that can be cut, or go silent.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering::SeqCst},
    },
};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
};

use super::RUNTIME;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    Cut,
    Silent,
}

pub struct Link {
    pub address: SocketAddr,
    target: Arc<AtomicU16>,
    state: watch::Sender<State>,
    task: JoinHandle<()>,
}

impl Link {
    /// Leads to this port of loopback.
    pub fn to(port: u16) -> Self {
        Self::between("127.0.0.1:0", ([127, 0, 0, 1], port).into())
    }

    pub fn between(near: &str, far: SocketAddr) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind(near)).unwrap();
        let (state, target) = (watch::Sender::new(State::Open), Arc::new(AtomicU16::new(far.port())));
        let address = listener.local_addr().unwrap();
        let (watched, aimed) = (state.clone(), target.clone());
        let task = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, (far.ip(), aimed.load(SeqCst)).into(), watched.subscribe()));
            }
        });
        Self { address, target, state, task }
    }

    /// Closes every connection, and each new one, until it is mended.
    pub fn cut(&self) {
        self.state.send_replace(State::Cut);
    }

    pub fn mend(&self) {
        self.state.send_replace(State::Open);
    }

    /// The connections that are open now stay open and carry nothing, as behind a load balancer that
    /// has forgotten them. New ones work.
    pub fn silence(&self) {
        self.state.send_replace(State::Silent);
    }

    /// For new connections.
    pub fn lead_to(&self, port: u16) {
        self.target.store(port, SeqCst);
    }
}

async fn carry(mut client: TcpStream, far: SocketAddr, mut state: watch::Receiver<State>) {
    if *state.borrow_and_update() == State::Cut {
        return;
    }
    let Ok(mut server) = TcpStream::connect(far).await else { return };
    _ = (client.set_nodelay(true), server.set_nodelay(true));
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => return,
        _ = state.changed() => {}
    }
    if *state.borrow() == State::Silent {
        _ = state.changed().await;
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
        self.cut();
    }
}
