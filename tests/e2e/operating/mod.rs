//! These tests cover the commands and the telemetry with which an operator inspects fleetgate.

mod agreement;
mod diff;
mod diff_agreement;
mod explain;
mod search;
mod status;
mod tail;
mod telemetry;
mod traffic;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{manifest::*, *};

/// Returns what the server knows of the traffic of the route with this name, or null if it knows nothing.
fn traffic_of(gate: &Gate, name: &str) -> Value {
    gate.call("GetTraffic", json!({"name": name, "withPeriods": true})).json()["routes"][0].clone()
}
