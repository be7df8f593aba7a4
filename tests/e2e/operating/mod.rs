//! These tests cover the commands and the telemetry with which an operator inspects fleetgate.

mod agreement;
mod diff;
mod diff_agreement;
mod explain;
mod status;
mod telemetry;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{manifest::*, *};
