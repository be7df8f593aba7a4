//! This module writes the page of commands from clap's definitions. It does not use clap's rendered help, which depends
//! on the terminal's width and shows the current values of environment variables.

use clap::{Arg, Command, CommandFactory};

use super::markdown::{link, table};
use crate::cli::{Cli, EXIT_CODES};

pub fn page() -> String {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let index = cli.get_subcommands().map(|it| [link(&format!("`{it}`"), &format!("fleetgate {it}")), about(it)]);
    format!(
        "# Commands\n\n{}\n{EXIT_CODES}\n\n## Global flags\n\nEvery command takes `--help` and the flags below. \
         A flag takes precedence over its environment variable. `fleetgate --version` prints the version.\n\n{}{}",
        table(["Command", "Description"], index),
        arguments(cli.get_arguments().filter(|arg| arg.is_global_set())),
        cli.get_subcommands().map(section).collect::<String>(),
    )
}

fn about(command: &Command) -> String {
    command.get_about().unwrap_or_else(|| panic!("{command} has no help text")).to_string()
}

fn section(command: &Command) -> String {
    let hidden = if command.is_hide_set() { " This command is internal, and `--help` does not list it." } else { "" };
    let usage = command.clone().render_usage();
    let examples = command.get_after_help().map(|text| format!("\n\n{text}")).unwrap_or_default();
    let mut text =
        format!("\n## fleetgate {command}\n\n{}.{hidden}\n\n```text\n{usage}{examples}\n```\n", about(command));

    let mut own: Vec<_> =
        command.get_arguments().filter(|arg| !arg.is_global_set() && arg.get_id() != "help").collect();
    own.sort_by_key(|arg| (arg.get_help_heading(), !arg.is_positional()));
    for group in own.chunk_by(|a, b| a.get_help_heading() == b.get_help_heading()) {
        text.extend(group[0].get_help_heading().map(|heading| format!("\n### {heading}\n")));
        text += &format!("\n{}", arguments(group.iter().copied()));
    }
    text
}

fn arguments<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    table(["Argument", "Default", "Environment variable", "Description"], args.map(row))
}

fn row(arg: &Arg) -> [String; 4] {
    let help = arg.get_help().unwrap_or_else(|| panic!("{arg} has no help text")).to_string();
    // A default that is not a constant is written at the end of the help text.
    let (help, default) = match (help.split_once(" [default: "), arg.get_default_values()) {
        (Some((help, default)), _) => (help, default.trim_end_matches(']').to_owned()),
        (None, [value]) if arg.get_action().takes_values() => (&*help, format!("`{}`", value.display())),
        _ if arg.is_required_set() => (&*help, "required".to_owned()),
        _ => (&*help, String::new()),
    };
    let values = arg.get_possible_values().into_iter().map(|value| match value.get_help() {
        Some(help) => format!("`{}` ({help})", value.get_name()),
        None => format!("`{}`", value.get_name()),
    });
    let description = match values.collect::<Vec<_>>().join(", ").as_str() {
        "" => format!("{help}."),
        values => format!("{help}. Values: {values}."),
    };
    let short = arg.get_long().and(arg.get_short()).map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    let variable = arg.get_env().map(|name| format!("`{}`", name.display())).unwrap_or_default();
    [format!("{short}`{arg}`"), default, variable, description]
}
