//! These tests cover what the store of revisions gives with files: last good forms, history, and staged rollouts.

mod history;
mod restarts;
pub mod rollouts;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{manifest::*, *};

/// Serves `edge.default` and these files, with a state directory that no other test shares.
fn serve(port: u16, spec: &str, files: &[(&str, &str)]) -> (Gate, TempDir) {
    let (state, fleet) = (TempDir::new().unwrap(), fleet("edge", port, spec));
    (Gate::start_with(&[&[("fleet.yaml", fleet.as_str())], files].concat(), &[&state_flag(&state)]), state)
}

fn state_flag(state: &TempDir) -> String {
    format!("--state-dir={}", state.path().display())
}

/// Waits until the server has read every file, and has written what it made of them.
fn await_stored(gate: &Gate) {
    gate.ask(&["status", "--wait", "--timeout-seconds", "1"]);
}

/// Returns the revisions of a StaticRoute, newest first.
pub fn revisions_of(gate: &Gate, name: &str) -> Vec<Value> {
    let history = gate.ask(&["history", &format!("StaticRoute/default/{name}"), "-o", "json"]).expect(0).json();
    history["revisions"].as_array().unwrap().clone()
}

#[track_caller]
pub fn await_outcome(gate: &Gate, name: &str, count: usize, outcome: &str) -> Value {
    let is_done = |all: &Vec<Value>| all.len() == count && all[0]["outcome"] == outcome;
    eventually(outcome, || revisions_of(gate, name), is_done).remove(0)
}
