//! This module runs the engine once over files, for the commands that need no server.

use std::path::PathBuf;

use anyhow::{anyhow, bail};

use crate::{
    common::{
        FleetId, is_dns_label,
        text::{listed, quoted},
    },
    engine::{Engine, FeatureGates, FleetView, OperatorNamespaces, Options, REVERSE_TUNNEL},
    files::{self, FileError},
    inspect::proto::Routing,
};

#[derive(clap::Args)]
pub struct EngineArgs {
    /// The trusted namespaces; a fleet in any other gets a route of another namespace only if the route names it. `daemonSet` and unrestricted patches need a namespace that is listed here [default: all are trusted, but none is listed]
    #[arg(long, env = "FLEETGATE_OPERATOR_NAMESPACES", value_name = "A,B", value_delimiter = ',', value_parser = namespace)]
    operator_namespaces: Option<Vec<String>>,
    /// Turn on features that are off by default; the only one is ReverseTunnel
    #[arg(long, env = "FLEETGATE_FEATURE_GATES", value_name = "NAME=true", value_delimiter = ',', value_parser = gate)]
    feature_gates: Vec<bool>,
}

/// Parses a feature gate. `ReverseTunnel` is the only gate, so the result is just its value.
fn gate(text: &str) -> Result<bool, String> {
    match text.trim().split_once('=') {
        Some((REVERSE_TUNNEL, value)) => {
            value.parse().map_err(|_| format!("write `{REVERSE_TUNNEL}=true` or `{REVERSE_TUNNEL}=false`"))
        }
        _ => Err(format!("{} is not a feature gate with a value; write `{REVERSE_TUNNEL}=true`", quoted(text))),
    }
}

pub fn namespace(text: &str) -> Result<String, String> {
    let name = text.trim();
    if is_dns_label(name) { Ok(name.to_owned()) } else { Err(format!("{} is not a namespace", quoted(name))) }
}

impl EngineArgs {
    /// Uses the running server's setting for each flag that was not given.
    pub fn default_to(&mut self, server: &Routing) {
        if self.operator_namespaces.is_none() && !server.operator_namespaces.is_empty() {
            self.operator_namespaces = Some(server.operator_namespaces.clone());
        }
        self.feature_gates.insert(0, server.feature_gates.iter().any(|it| it == REVERSE_TUNNEL));
    }

    pub fn options(&self) -> Options {
        Options {
            trust: OperatorNamespaces(self.operator_namespaces.clone().map(|names| names.into_iter().collect())),
            gates: FeatureGates { reverse_tunnel: self.feature_gates.last() == Some(&true) },
            ..Options::default()
        }
    }
}

pub fn load(paths: &[PathBuf], flags: &EngineArgs) -> (Engine, Vec<FileError>) {
    let (events, errors) = files::load(paths);
    let mut engine = Engine::new(flags.options());
    engine.apply(events);
    (engine, errors)
}

/// Loads the files, and fails if any is unreadable. Use it where a missing file would make the result wrong rather than
/// just incomplete.
pub fn load_all(paths: &[PathBuf], flags: &EngineArgs) -> anyhow::Result<Engine> {
    let (engine, errors) = load(paths, flags);
    require_readable(&errors)?;
    Ok(engine)
}

pub fn require_readable(errors: &[FileError]) -> anyhow::Result<()> {
    if !errors.is_empty() {
        bail!("{}", errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n       "));
    }
    Ok(())
}

pub fn find_fleet<'a>(engine: &'a Engine, id: &FleetId) -> anyhow::Result<FleetView<'a>> {
    engine.fleet(id).ok_or_else(|| match engine.unserved_fleets().remove(id) {
        Some(cause) => anyhow!(cause),
        None => {
            let unserved = engine.unserved_fleets().into_keys().filter(|id| !engine.is_template(id));
            let known =
                engine.fleets().map(|it| it.id.to_string()).chain(unserved.map(|id| format!("{id} (not served)")));
            anyhow!("there is no fleet `{id}`; the fleets are: {}", listed(known, "and"))
        }
    })
}
