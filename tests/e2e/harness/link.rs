//! Provides a TCP proxy between two processes, whose connections a test can cut, silence or delay.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::try_join;
use parking_lot::Mutex;
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::JoinHandle,
};

use super::RUNTIME;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    Cut,
    Silent,
    Held,
    Slow,
}

/// This buffer holds the first bytes that have passed in either direction.
type Carried = Arc<Mutex<Vec<u8>>>;
const MAX_KEPT_BYTES: usize = 4 << 20;
const SLOW_DELAY: Duration = Duration::from_millis(500);

pub struct Link {
    pub address: SocketAddr,
    target: Arc<AtomicU16>,
    state: watch::Sender<State>,
    carried: Carried,
    task: JoinHandle<()>,
}

impl Link {
    /// Starts a link to `port` on loopback.
    pub fn to(port: u16) -> Self {
        Self::between("127.0.0.1:0", ([127, 0, 0, 1], port).into())
    }

    pub fn between(near: &str, far: SocketAddr) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind(near)).unwrap();
        let (state, target) = (watch::Sender::new(State::Open), Arc::new(AtomicU16::new(far.port())));
        let address = listener.local_addr().unwrap();
        let carried = Carried::default();
        let (watched, aimed, kept) = (state.clone(), target.clone(), carried.clone());
        let task = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, (far.ip(), aimed.load(SeqCst)).into(), watched.subscribe(), kept.clone()));
            }
        });
        Self { address, target, state, carried, task }
    }

    /// Closes every open connection, and each new one until [`Self::mend`] is called.
    pub fn cut(&self) {
        self.state.send_replace(State::Cut);
    }

    pub fn mend(&self) {
        self.state.send_replace(State::Open);
    }

    /// Keeps the current connections open but forwards nothing on them, like a load balancer that has forgotten them.
    /// New connections work.
    pub fn silence(&self) {
        self.state.send_replace(State::Silent);
    }

    /// Delays all data until [`Self::mend`] is called.
    pub fn hold(&self) {
        self.state.send_replace(State::Held);
    }

    /// Delays whatever is read in either direction by half a second.
    pub fn slow_down(&self) {
        self.state.send_replace(State::Slow);
    }

    pub fn has_carried(&self, text: &str) -> bool {
        memchr::memmem::find(&self.carried.lock(), text.as_bytes()).is_some()
    }

    /// Sends new connections to `port`.
    pub fn lead_to(&self, port: u16) {
        self.target.store(port, SeqCst);
    }
}

async fn carry(mut client: TcpStream, far: SocketAddr, mut state: watch::Receiver<State>, carried: Carried) {
    if *state.borrow_and_update() == State::Cut {
        return;
    }
    let Ok(mut server) = TcpStream::connect(far).await else { return };
    _ = (client.set_nodelay(true), server.set_nodelay(true));
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let both_ways = try_join(
        copy(from_client, to_server, state.clone(), &carried),
        copy(from_server, to_client, state.clone(), &carried),
    );
    let breaking = async {
        while state.changed().await.is_ok()
            && matches!(*state.borrow_and_update(), State::Open | State::Held | State::Slow)
        {}
    };
    tokio::select! {
        _ = both_ways => return,
        () = breaking => {}
    }
    if *state.borrow() == State::Silent {
        _ = state.changed().await;
    }
}

async fn copy(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut state: watch::Receiver<State>,
    carried: &Carried,
) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 20];
    while let count @ 1.. = from.read(&mut buffer).await? {
        _ = state.wait_for(|state| *state != State::Held).await;
        let is_slow = *state.borrow() == State::Slow;
        if is_slow {
            tokio::time::sleep(SLOW_DELAY).await;
        }
        if carried.lock().len() < MAX_KEPT_BYTES {
            carried.lock().extend(&buffer[..count]);
        }
        to.write_all(&buffer[..count]).await?;
    }
    to.shutdown().await
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
        self.cut();
    }
}
