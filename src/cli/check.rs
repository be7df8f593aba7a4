//! `fleetgate check` reports whether each resource in a set of files is accepted.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{
    migration::Migration,
    offline::EngineArgs,
    outcome::Outcome,
    output::{self, ReportFormat},
};
use crate::{
    api::{Findings, Kind, Location},
    common::text::counted,
    engine::{Engine, Verdict},
    files::{self, FileError},
    inspect::{Unreachable, config_dump, unreachable},
};

#[derive(clap::Args)]
pub struct Args {
    /// Files, or directories to search for .yaml, .yml and .json files; `-` is the standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The output format
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let ((mut events, errors), mut options) = (files::load(&args.paths), args.engine.options());
    let migration = Migration::of(&events).inspect(|it| it.assume(&mut events, &mut options));
    let mut engine = Engine::new(options);
    engine.apply(events);
    let mut unreachable = unreachable(&config_dump(&engine));
    for (verdict, field, message) in engine.idle_https_redirects() {
        let warning = (field.to_string(), verdict.locate(&field, &message));
        unreachable.entry(verdict.key.to_string()).or_default().push(warning);
    }
    let is_notable = |verdict: &&Verdict| {
        verdict.key.kind.is_ours() || verdict.fleet.is_some() || verdict.findings != Findings::default()
    };
    let verdicts: Vec<_> = engine
        .verdicts()
        .filter(is_notable)
        .filter(|it| migration.is_none() || !Migration::is_assumed(&it.key))
        .collect();
    match args.output {
        ReportFormat::Text => {
            let of_migration = migration.as_ref().map(|it| it.text(&verdicts)).unwrap_or_default();
            output::print(&(as_text(&verdicts, &errors, &unreachable) + &of_migration))?
        }
        ReportFormat::Json => {
            let mut report = as_json(&verdicts, &errors, &unreachable);
            migration.iter().for_each(|it| report["migration"] = it.json(&verdicts));
            output::print_json(&report)?
        }
    }
    let has_refused_setting = migration.is_some_and(|it| it.has_refused_setting());
    Ok(Outcome::fine_if(
        errors.is_empty() && !has_refused_setting && verdicts.iter().all(|verdict| verdict.is_accepted()),
    ))
}

/// Tells whether the resource is an Ingress whose class no fleet claims.
fn is_skipped(verdict: &Verdict) -> bool {
    verdict.key.kind == Kind::Ingress && verdict.is_accepted() && verdict.fleet.is_none()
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
            None if is_skipped(verdict) => format!("skipped   {resource}"),
            None => format!("accepted  {resource}"),
        });
        let refusals = &verdict.findings.refusals;
        lines.extend(refusals.iter().map(|it| format!("          {}", verdict.locate(&it.field, &it.message))));
        lines.extend(warnings(verdict, unreachable).iter().map(|it| format!("          warning: {it}")));
    }
    lines.extend(errors.iter().map(|error| format!("ERROR     {error}")));

    let accepted = verdicts.iter().filter(|verdict| verdict.is_accepted()).count();
    let skipped = verdicts.iter().filter(|verdict| is_skipped(verdict)).count();
    let mut summary = format!("{} accepted, {} refused", accepted - skipped, verdicts.len() - accepted);
    summary.extend((skipped > 0).then(|| format!(", {skipped} skipped")));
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
            "reason": verdict.reason().map_or(if is_skipped(verdict) { "Skipped" } else { "Accepted" }, |reason| reason.as_str()),
            "message": verdict.message(),
            "file": place.as_ref().map(file),
            "line": place.and_then(|place| place.line),
            "warnings": warnings(verdict, unreachable),
        })
    });
    let errors = errors.iter().map(|it| json!({"file": file(&it.place), "line": it.place.line, "message": it.message}));
    json!({"resources": resources.collect::<Vec<_>>(), "unreadableFiles": errors.collect::<Vec<_>>()})
}
