//! fleetgate, an Envoy xDS control plane that gives every route to exactly one fleet.
//!
//! The product is the `fleetgate` command. The library offers only [`run`], so that its inner
//! parts are free to change. docs/architecture.md is their map.

mod admin;
mod assign;
mod budget;
mod cli;
mod compile;
mod control;
mod engine;
mod files;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(test)]
mod golden;
mod identity;
mod inspect;
mod json_schema;
mod keys;
mod kube;
mod metrics;
mod model;
mod openapi;
mod pem;
mod proto;
mod render;
mod resources;
mod server;
mod snapshot;
#[cfg(test)]
mod testing;
mod text;
mod validator;
mod xds;

pub use cli::run;
