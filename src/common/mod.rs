//! The helpers and names that every layer may use. This folder imports nothing else of fleetgate.

pub mod budget;
mod digest;
mod invalid;
pub mod json;
pub mod metrics;
mod name;
pub mod parallel;
mod selector;
pub mod text;
mod tunnel_role;

pub use digest::sha256;
pub use invalid::Invalid;
pub(crate) use invalid::invalid;
pub use name::{FleetId, Name, is_dns_label};
pub use selector::{Labels, Requirement, Selector};
pub use tunnel_role::TunnelRole;
