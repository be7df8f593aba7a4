//! The built command, driven as its users drive it, with real Envoys carrying the requests.
//! `scripts/test` installs the programs that these tests need.

mod commands;
mod examples;
mod files;
mod fleets;
mod harness;
mod hitless;
mod hostile_input;
mod kube;
mod layouts;
mod protocol;
mod routing;
mod server;
