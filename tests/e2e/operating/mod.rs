//! These tests cover the commands and the telemetry with which an operator inspects fleetgate.

mod agreement;
mod diff;
mod explain;
mod route_tests;
mod status;
mod telemetry;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{manifest::*, *};

/// Runs fleetgate in a temporary directory that holds `files`.
fn beside(files: &[(&str, &str)], args: &[&str]) -> Finished {
    let directory = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    run(fleetgate(args).current_dir(&directory))
}

/// Returns an upstream on loopback at `port`, where nothing needs to listen.
fn at(port: u16) -> String {
    format!("{{host: {{hostname: 127.0.0.1, port: {port}}}}}")
}

fn to(port: u16) -> String {
    format!("{{route: {{upstream: {}}}}}", at(port))
}

const JWT: &str = "{jwt: {providers: [{name: id, issuer: me, jwks: 'http://127.0.0.1:9/keys?key=hush'}]}}";
