//! The commands that answer an operator's questions.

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

/// Runs a command beside these files.
fn beside(files: &[(&str, &str)], args: &[&str]) -> Finished {
    let directory = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    run(fleetgate(args).current_dir(&directory))
}

/// An upstream that is never called.
fn at(port: u16) -> String {
    format!("{{host: {{hostname: 127.0.0.1, port: {port}}}}}")
}

fn to(port: u16) -> String {
    format!("{{route: {{upstream: {}}}}}", at(port))
}

const JWT: &str = "{jwt: {providers: [{name: id, issuer: me, jwks: 'http://127.0.0.1:9/keys?key=hush'}]}}";
