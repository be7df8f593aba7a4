//! `fleetgate test` runs RouteTests against manifests, without a server.

use std::path::PathBuf;

use anyhow::ensure;
use serde_json::json;
use tracing::warn;

use super::{
    explain,
    outcome::Outcome,
    output,
    review::{self, Annotation, Format, Gap, Input, NamespaceArg, ReviewArgs},
};
use crate::{
    common::text::{counted, on_one_line},
    files::Manifests,
    inspect::{Explainer, Patterns, config_dump, diff::Severity, proto::Explanation, route_test},
};

#[derive(clap::Args)]
pub struct Args {
    /// Files or directories that hold the manifests and the RouteTests; `-` is the standard input
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// The output format
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    namespace: NamespaceArg,
    #[command(flatten)]
    review: ReviewArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let (texts, errors) = review::read(&args.paths);
    let manifests = Manifests::parse(&texts, &args.namespace.namespace).with_errors(errors);
    review::require_readable(&manifests.errors, args.output == Format::Github)?;
    let (mut cases, mut faults) = (Vec::new(), Vec::new());
    for text in &texts {
        route_test::read(text).map_or_else(|found| faults.extend(found), |found| cases.extend(found));
    }
    review::require_readable(&faults, args.output == Format::Github)?;
    ensure!(
        !cases.is_empty(),
        "these paths hold no test; add a file with `apiVersion: {}`, `kind: {}` and `tests`",
        route_test::API_VERSION,
        route_test::KIND
    );
    let input = Input::new(manifests, &args.review, &[]);
    let engine = input.engine();
    let (routing, mut gaps) = (config_dump(&engine), review::gaps(&input, &engine));
    gaps.extend(review::unresolved_references(&engine, &gaps));
    gaps.sort_by_key(|it| it.cause);
    let refused = routing.placements.iter().filter(|it| !it.reason.is_empty()).count();
    if refused > 0 {
        warn!("the tests run with {} refused; `fleetgate check` tells why", counted(refused, "resource"));
    }
    let patterns = Patterns::default();
    let explainer = Explainer::new(&routing, &patterns);
    let results: Vec<_> = cases.iter().map(|case| (case, case.run(&explainer))).collect();
    let failed = results.iter().filter(|(_, (failures, _))| !failures.is_empty()).count();
    let passed = results.len() - failed;

    let summary = match review::incomplete_summary(&gaps) {
        Some(rest) => format!("{passed} passed, {failed} failed. {rest}"),
        None => format!("{passed} passed, {failed} failed"),
    };
    match args.output {
        Format::Json => {
            let tests = results.iter().map(|(case, (failures, explanation))| {
                let (file, line) = (case.place.file.to_string_lossy(), case.place.line);
                json!({"name": case.name, "file": file, "line": line, "passed": failures.is_empty(), "failures": failures, "explanation": explanation})
            });
            output::print_json(
                &json!({"tests": Vec::from_iter(tests), "passed": passed, "failed": failed, "notJudged": gaps}),
            )?
        }
        Format::Github => {
            let of_tests =
                results.iter().filter(|(_, (failures, _))| !failures.is_empty()).map(|(case, result)| Annotation {
                    severity: Severity::Error,
                    title: format!("The test fails: {}", on_one_line(&case.name)),
                    message: failure_lines(result).join("\n"),
                    place: Some(case.place.clone()),
                });
            output::print(&Annotation::report(of_tests.chain(gaps.iter().map(Gap::annotation)), &summary))?
        }
        Format::Text => {
            let mut lines = review::section(&gaps);
            for (case, result @ (failures, _)) in &results {
                let name = on_one_line(&case.name);
                if failures.is_empty() {
                    lines.push(format!("ok    {name}"));
                } else {
                    lines.push(format!("FAIL  {name} ({})", case.place));
                    lines.extend(failure_lines(result).iter().map(|line| format!("      {line}")));
                }
            }
            output::print(&format!("{}\n{summary}\n", lines.join("\n")))?
        }
    }
    // Without a route or a certificate, a test that expects a request to be turned away passes for the wrong reason.
    Ok(Outcome::fine_if(failed == 0 && !gaps.iter().any(Gap::is_blocking)))
}

fn failure_lines((failures, explanation): &(Vec<String>, Option<Explanation>)) -> Vec<String> {
    let explained = explanation.as_ref().map(explain::text).unwrap_or_default();
    failures.iter().cloned().chain(explained.lines().map(|line| format!("  {line}"))).collect()
}
