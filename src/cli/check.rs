//! `fleetgate check` reports whether each resource in a set of files is accepted.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{
    offline::{self, EngineArgs},
    outcome::Outcome,
    output::{self, ReportFormat},
};
use crate::{
    api::{Findings, Location},
    common::text::counted,
    engine::Verdict,
    files::FileError,
    inspect::{Unreachable, config_dump, unreachable},
};

#[derive(clap::Args)]
pub struct Args {
    /// Files, or directories to search for .yaml, .yml and .json files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The output format
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let (engine, errors) = offline::load(&args.paths, &args.engine);
    let mut unreachable = unreachable(&config_dump(&engine));
    for (verdict, field, message) in engine.idle_https_redirects() {
        let warning = (field.to_string(), verdict.locate(&field, &message));
        unreachable.entry(verdict.key.to_string()).or_default().push(warning);
    }
    let is_notable = |verdict: &&Verdict| {
        verdict.key.kind.is_ours() || verdict.fleet.is_some() || verdict.findings != Findings::default()
    };
    let verdicts: Vec<_> = engine.verdicts().filter(is_notable).collect();
    match args.output {
        ReportFormat::Text => output::print(&as_text(&verdicts, &errors, &unreachable))?,
        ReportFormat::Json => output::print_json(&as_json(&verdicts, &errors, &unreachable))?,
    }
    Ok(Outcome::fine_if(errors.is_empty() && verdicts.iter().all(|verdict| verdict.is_accepted())))
}

/// Returns the resource's own warnings, and warnings about its rules that other rules make unreachable.
fn warnings(verdict: &Verdict, unreachable: &Unreachable) -> Vec<String> {
    let own = &verdict.findings.warnings;
    let is_already_reported =
        |field: &str| own.iter().any(|it| it.field.to_string() == field && it.is_of_unreachable_rule);
    let hidden = unreachable
        .get(&verdict.key.to_string())
        .into_iter()
        .flatten()
        .filter(|(field, _)| !is_already_reported(field));
    own.iter()
        .map(|it| verdict.locate(&it.field, &it.message))
        .chain(hidden.map(|(_, message)| message.clone()))
        .collect()
}

fn as_text(verdicts: &[&Verdict], errors: &[FileError], unreachable: &Unreachable) -> String {
    let mut lines = Vec::new();
    for verdict in verdicts {
        let fleet = verdict.fleet.as_ref().filter(|_| !verdict.key.kind.is_fleet());
        let resource = fleet.map_or(verdict.key.to_string(), |fleet| format!("{} -> {fleet}", verdict.key));
        lines.push(match verdict.reason() {
            Some(reason) => format!("REFUSED   {resource} ({})", reason.as_str()),
            None => format!("accepted  {resource}"),
        });
        let refusals = &verdict.findings.refusals;
        lines.extend(refusals.iter().map(|it| format!("          {}", verdict.locate(&it.field, &it.message))));
        lines.extend(warnings(verdict, unreachable).iter().map(|it| format!("          warning: {it}")));
    }
    lines.extend(errors.iter().map(|error| format!("ERROR     {error}")));

    let accepted = verdicts.iter().filter(|verdict| verdict.is_accepted()).count();
    let mut summary = format!("{accepted} accepted, {} refused", verdicts.len() - accepted);
    if !errors.is_empty() {
        summary += &format!(", {}", counted(errors.len(), "unreadable file"));
    } else if verdicts.is_empty() {
        summary += "; no EnvoyFleet or route was found in these paths";
    }
    lines.push(summary);
    lines.join("\n") + "\n"
}

fn as_json(verdicts: &[&Verdict], errors: &[FileError], unreachable: &Unreachable) -> Value {
    let file = |place: &Location| place.file.to_string_lossy().into_owned();
    let resources = verdicts.iter().map(|verdict| {
        let first_fault = verdict.findings.refusals.first().map(|refusal| refusal.field.clone());
        let place = verdict.origin.place_of(&first_fault.unwrap_or_default());
        json!({
            "kind": verdict.key.kind.as_str(),
            "namespace": &*verdict.key.name.namespace,
            "name": &*verdict.key.name.name,
            "fleet": verdict.fleet.as_ref().map(ToString::to_string),
            "accepted": verdict.is_accepted(),
            "reason": verdict.reason().map_or("Accepted", |reason| reason.as_str()),
            "message": verdict.message(),
            "file": place.as_ref().map(file),
            "line": place.and_then(|place| place.line),
            "warnings": warnings(verdict, unreachable),
        })
    });
    let errors = errors.iter().map(|it| json!({"file": file(&it.place), "line": it.place.line, "message": it.message}));
    json!({"resources": resources.collect::<Vec<_>>(), "unreadableFiles": errors.collect::<Vec<_>>()})
}
