//! These tests run the subcommands that need no server, and compare the repository's files with each other. They need
//! no Envoy and no other downloaded program.

mod all_clears;
mod bootstrap;
mod bounds;
mod check;
#[path = "../common/mod.rs"]
mod common;
mod diff;
mod docs;
mod explain;
mod fixtures;
mod generate;
mod migration;
mod policies;
mod render;
mod review;
mod route_tests;
mod usage;
