//! Starts the processes of a test, and hides their ports and the waiting.

mod authority;
mod backend;
mod caller;
mod cluster;
#[path = "../../common/mod.rs"]
mod common;
mod dex;
mod dice;
pub mod dns;
pub mod edge;
mod envoy;
mod gate;
pub mod http;
mod identity;
pub mod json;
mod kubelet;
mod link;
mod load;
pub mod manifest;
pub mod network;
pub mod node;
mod process;
mod rate_limit_service;
mod reader;
mod remote;
pub mod scale;
mod scripted;
mod tls;
mod variant;

use std::{
    fmt::Debug,
    net::TcpListener,
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

pub use authority::crypto;
pub use backend::{Backend, raw_backend};
pub use caller::Caller;
pub use cluster::{API_PORT, Cluster, condition, with_bare_cluster, with_cluster};
pub use common::{
    Authority, Finished, assert_contains, authority::Leaf, beside, check, fleetgate, in_repository, manual, offline,
    run, shop_api,
};
use common::{THIS_BUILD, command_of};
pub use dex::Dex;
pub use dice::Dice;
pub use envoy::{Envoy, envoy_binary};
pub use gate::{Gate, NO_GRACE_PERIOD};
pub use http::{Reply, request};
pub use identity::{IdentityProvider, log_in};
pub use kubelet::Kubelet;
pub use link::Link;
pub use load::Load;
pub use network::in_private_network;
pub use node::Node;
pub use process::Process;
pub use rate_limit_service::RateLimitService;
pub use reader::Reader;
pub use remote::Remote;
pub use scripted::{CDS, Client, EDS, LDS, RDS, SDS};
pub use tls::TlsClient;
pub use variant::{EnvoyVersion, Layout, Protocol, Variant};
pub(crate) use variant::{tests_with, under_each_protocol, under_each_setup, under_two_setups};

/// The deadline is generous, because only a failing test waits for all of it.
pub const DEADLINE: Duration = Duration::from_secs(30);

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// Calls `look` until its result satisfies `is_done`, and returns that result.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, mut look: impl FnMut() -> T, is_done: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let seen = look();
        if is_done(&seen) {
            return seen;
        }
        assert!(start.elapsed() < DEADLINE, "timed out waiting for {what}; last saw {seen:#?}");
        thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

/// Returns a free port below the ephemeral range, so that no client socket takes the port before the test binds it.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> =
        LazyLock::new(|| AtomicU16::new(20_000 + (std::process::id() % 10) as u16 * 1000));
    std::iter::repeat_with(|| NEXT.fetch_add(1, Relaxed))
        .find(|port| TcpListener::bind(("0.0.0.0", *port)).is_ok())
        .unwrap()
}
