//! `fleetgate test` runs RouteTests against manifests, without a server.

use std::path::PathBuf;

use anyhow::ensure;
use serde_json::json;
use tracing::warn;

use super::{
    explain,
    offline::{self, EngineArgs},
    outcome::Outcome,
    output::{self, ReportFormat},
};
use crate::{
    common::text::{counted, on_one_line},
    files,
    inspect::{Explainer, Patterns, config_dump, route_test},
};

#[derive(clap::Args)]
pub struct Args {
    /// Files or directories that hold the manifests and the RouteTests
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// The output format
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let routing = config_dump(&offline::load_all(&args.paths, &args.engine)?);
    let (mut cases, mut faults) = (Vec::new(), Vec::new());
    for file in files::list(&args.paths).0 {
        route_test::read(&file).map_or_else(|found| faults.extend(found), |found| cases.extend(found));
    }
    offline::require_readable(&faults)?;
    ensure!(
        !cases.is_empty(),
        "these paths hold no test; add a file with `apiVersion: {}`, `kind: {}` and `tests`",
        route_test::API_VERSION,
        route_test::KIND
    );
    let refused = routing.placements.iter().filter(|it| !it.reason.is_empty()).count();
    if refused > 0 {
        warn!("the tests run with {} refused; `fleetgate check` tells why", counted(refused, "resource"));
    }
    let patterns = Patterns::default();
    let explainer = Explainer::new(&routing, &patterns);
    let results: Vec<_> = cases.iter().map(|case| (case, case.run(&explainer))).collect();
    let failed = results.iter().filter(|(_, (failures, _))| !failures.is_empty()).count();
    let passed = results.len() - failed;

    if args.output == ReportFormat::Json {
        let tests = results.iter().map(|(case, (failures, explanation))| {
            let (file, line) = (case.place.file.to_string_lossy(), case.place.line);
            json!({"name": case.name, "file": file, "line": line, "passed": failures.is_empty(), "failures": failures, "explanation": explanation})
        });
        output::print_json(&json!({"tests": tests.collect::<Vec<_>>(), "passed": passed, "failed": failed}))?;
        return Ok(Outcome::fine_if(failed == 0));
    }
    let mut text = String::new();
    for (case, (failures, explanation)) in &results {
        let name = on_one_line(&case.name);
        if failures.is_empty() {
            text += &format!("ok    {name}\n");
            continue;
        }
        let explained = explanation.as_ref().map(explain::text).unwrap_or_default();
        text += &format!("FAIL  {name} ({})\n", case.place);
        text.extend(failures.iter().map(|failure| format!("      {failure}\n")));
        text.extend(explained.lines().map(|line| format!("        {line}\n")));
    }
    output::print(&format!("{text}{passed} passed, {failed} failed\n"))?;
    Ok(Outcome::fine_if(failed == 0))
}
