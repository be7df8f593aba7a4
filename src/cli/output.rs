//! This module prints results to stdout.

use std::io::{self, Write};

use anyhow::Context;
use clap::ValueEnum;
use serde::Serialize;
use tabwriter::TabWriter;

use crate::api::yaml;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ConfigFormat {
    Yaml,
    Json,
}

impl ConfigFormat {
    pub fn write(self, value: &impl Serialize) -> anyhow::Result<String> {
        Ok(match self {
            Self::Yaml => yaml::write(value)?,
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
        })
    }
}

pub fn print(text: &str) -> anyhow::Result<()> {
    print_while_read(text).map(drop)
}

/// Prints `text`. Returns false once the reader, such as `head`, has closed the pipe.
pub fn print_while_read(text: &str) -> anyhow::Result<bool> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write to stdout"),
    }
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(&ConfigFormat::Json.write(value)?)
}

/// Lines up the tab-separated cells of each line.
pub fn table(lines: impl IntoIterator<Item = String>) -> anyhow::Result<String> {
    let mut writer = TabWriter::new(Vec::new());
    lines.into_iter().try_for_each(|line| writeln!(writer, "{line}"))?;
    writer.flush()?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}
