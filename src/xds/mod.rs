//! The xDS protocol: ADS streams, the order of pushes, and what each Envoy has acknowledged.
//! It knows snapshots, and nothing of routes.

mod channel;
mod framing;
pub mod gauges;
mod hub;
mod isolation;
mod lag;
mod registry;
mod revival;
mod service;
mod session;
mod subscription;
#[cfg(test)]
mod tests;
mod wire;

pub use framing::refusal;
pub use hub::Hub;
pub use registry::{Connection, ENVOY_TOO_OLD, Registry, SyncState};
pub use service::Discovery;
pub use wire::Protocol;
