//! Applies RoutePolicies and BackendPolicies. `store` decides which form of each policy is in force, `attach` gives each
//! rule the policies of its levels while its route is planned, and `verdicts` reports on each policy.

mod attach;
mod backends;
mod discoveries;
mod guards;
mod merge;
mod store;
mod targets;
mod verdicts;

pub use self::{
    backends::cluster_settings,
    discoveries::{Discoveries, WantedDiscovery},
    store::Policies,
};
