//! Runs the engine once over files, for the commands that need no server.

use std::path::PathBuf;

use anyhow::{anyhow, bail};

use crate::{
    assign::Trust,
    engine::{Engine, FleetView, Options},
    files::{self, FileError},
    model::{FleetId, is_dns_label},
    resources::{Key, Kind},
    text::{listed, quoted},
};

#[derive(clap::Args)]
pub struct TrustArgs {
    /// The trusted namespaces; fleets in the others take only their own namespace's routes [default: all]
    #[arg(long, env = "FLEETGATE_OPERATOR_NAMESPACES", value_name = "A,B", value_delimiter = ',', value_parser = namespace)]
    operator_namespaces: Option<Vec<String>>,
}

pub fn namespace(text: &str) -> Result<String, String> {
    let name = text.trim();
    if is_dns_label(name) { Ok(name.to_owned()) } else { Err(format!("{} is not a namespace", quoted(name))) }
}

impl TrustArgs {
    /// Takes a server's, unless the flag was given.
    pub fn default_to(&mut self, namespaces: &[String]) {
        if self.operator_namespaces.is_none() && !namespaces.is_empty() {
            self.operator_namespaces = Some(namespaces.to_vec());
        }
    }

    pub fn options(&self) -> Options {
        Options {
            trust: Trust(self.operator_namespaces.clone().map(|names| names.into_iter().collect())),
            ..Options::default()
        }
    }
}

pub fn load(paths: &[PathBuf], trust: &TrustArgs) -> (Engine, Vec<FileError>) {
    let (events, errors) = files::load(paths);
    let mut engine = Engine::new(trust.options());
    engine.apply(events);
    (engine, errors)
}

/// For a command whose result would be wrong, not just incomplete, if a file were left out.
pub fn load_all(paths: &[PathBuf], trust: &TrustArgs) -> anyhow::Result<Engine> {
    let (engine, errors) = load(paths, trust);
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
    engine.fleet(id).ok_or_else(|| {
        match [Kind::EnvoyFleet, Kind::Gateway]
            .into_iter()
            .find_map(|kind| engine.verdict(&Key { kind, name: id.0.clone() }))
            .filter(|it| !it.is_accepted())
        {
            Some(verdict) => anyhow!("fleet `{id}` is refused: {}", verdict.message()),
            None => {
                anyhow!("there is no fleet `{id}`; the fleets are: {}", listed(engine.fleets().map(|it| it.id), "and"))
            }
        }
    })
}
