//! A side is the state before or after a change.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::{
    api::{Key, Location},
    cli::review::{self, ClusterMemory, Gap, Input},
    engine::Engine,
    files::ForeignRole,
    inspect::{
        config_dump,
        proto::{Resource, Routing},
    },
};

pub enum Side {
    Server(Box<Routing>),
    Files(Box<Files>),
}

pub struct Files {
    pub input: Input,
    pub engine: Engine,
    routing: Routing,
}

/// A route that stays on a fleet which its manifest alone would not give it.
#[derive(Serialize)]
pub struct Pin {
    pub resource: String,
    pub fleet: String,
    #[serde(skip)]
    pub place: Option<Location>,
}

impl Side {
    pub fn routing(&self) -> &Routing {
        match self {
            Self::Server(routing) => routing,
            Self::Files(files) => &files.routing,
        }
    }

    pub fn files(&self) -> Option<&Files> {
        if let Self::Files(files) = self { Some(files) } else { None }
    }

    /// Returns what a cluster remembers when it has this state.
    pub fn memory(&self) -> ClusterMemory {
        match self {
            Self::Server(routing) => ClusterMemory::of_server(routing),
            Self::Files(files) => ClusterMemory::after_applying(&files.routing),
        }
    }

    /// A server has everything that it serves, so only files have gaps.
    pub fn gaps(&self) -> Vec<Gap> {
        self.files().map(|it| review::gaps(&it.input, &it.engine)).unwrap_or_default()
    }

    pub fn place_of(&self, Resource { kind, namespace, name }: &Resource) -> Option<Location> {
        let key = Key::parse(kind, namespace, name)?;
        self.files()?.engine.verdict(&key)?.origin.start()
    }
}

impl Files {
    pub fn new(input: Input) -> Self {
        let engine = input.engine();
        Self { routing: config_dump(&engine), input, engine }
    }

    /// Judges the manifests again, as a cluster with this memory would store them.
    pub fn apply_in(&mut self, cluster: &ClusterMemory) -> Vec<Pin> {
        let pinned = cluster.apply_to(&mut self.input.objects).into_iter().filter_map(|(key, fleet)| {
            let unpinned = self.engine.verdict(&key).filter(|it| it.fleet.as_ref() != Some(fleet))?;
            Some(Pin { resource: key.to_string(), fleet: fleet.to_string(), place: unpinned.origin.start() })
        });
        let pinned = pinned.collect();
        self.engine = self.input.engine();
        self.routing = config_dump(&self.engine);
        pinned
    }

    /// Tells whether two sides have the same resources, so that even what cannot be judged stays as it is.
    pub fn has_resources_of(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| {
            let objects: BTreeSet<_> = it.input.objects.iter().map(|it| (it.key(), it.fingerprint)).collect();
            let certificates = it.input.foreign.iter().filter(|it| matches!(it.role, ForeignRole::Certificate { .. }));
            (objects, certificates.map(|it| (&it.name, &it.role)).collect::<Vec<_>>())
        });
        ours == theirs
    }
}
