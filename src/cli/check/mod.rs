//! `fleetgate check` reports whether each resource in a set of files is accepted.

mod report;

use std::{mem, path::PathBuf};

use self::report::Report;
use super::{
    migration::Migration,
    outcome::Outcome,
    output,
    review::{self, Annotation, Format, Input, NamespaceArg, ReviewArgs},
};
use crate::{
    engine::Engine,
    files::Manifests,
    inspect::{config_dump, diff::Severity, row::rows, unreachable},
};

#[derive(clap::Args)]
pub struct Args {
    /// Files, or directories to search for .yaml, .yml and .json files; `-` is the standard input
    #[arg(required = true, value_name = "PATH")]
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
    let mut manifests = Manifests::parse(&texts, &args.namespace.namespace).with_errors(errors);
    drop(texts);
    let errors = mem::take(&mut manifests.errors);
    let input = Input::new(manifests, &args.review, &[]);
    let (mut events, mut options) = (input.events(), input.options.clone());
    let migration = Migration::of(&events).inspect(|it| it.assume(&mut events, &mut options));
    let mut engine = Engine::new(options);
    engine.apply(events);

    let mut rows = rows(&engine, unreachable(&config_dump(&engine)));
    rows.retain(|it| migration.is_none() || !Migration::is_assumed(&it.verdict.key));
    let verdicts: Vec<_> = rows.iter().map(|it| it.verdict).collect();
    let report = Report { rows, gaps: review::gaps(&input, &engine), errors };
    let of_migration = migration.as_ref().map(|it| it.text(&verdicts)).unwrap_or_default();
    match args.output {
        Format::Text => output::print(&(report.text() + &of_migration))?,
        Format::Github => {
            let has_report = !of_migration.is_empty();
            let severity = if migration.as_ref().is_some_and(Migration::has_refused_setting) {
                Severity::Error
            } else {
                Severity::Notice
            };
            let (title, message) = ("Ingresses without a fleet".to_owned(), of_migration.trim().to_owned());
            let of_migration = has_report.then_some(Annotation { severity, title, message, place: None });
            output::print(&Annotation::report(report.annotations().into_iter().chain(of_migration), &report.summary()))?
        }
        Format::Json => {
            let mut json = report.json();
            migration.iter().for_each(|it| json["migration"] = it.json(&verdicts));
            output::print_json(&json)?
        }
    }
    Ok(Outcome::fine_if(report.is_fine() && !migration.is_some_and(|it| it.has_refused_setting())))
}
