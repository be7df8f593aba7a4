//! This module reads the manifests of a review, and runs the engine over them.

use std::{path::PathBuf, sync::Arc};

use super::{annotations::Annotation, args::ReviewArgs};
use crate::{
    api::{Event, Kind, Location, Object},
    cli::{offline, output},
    common::Name,
    engine::{AssumedSecrets, Engine, Options},
    files::{self, FileError, ForeignResource, ForeignRole, Manifests, Text},
    inspect::proto::ServerCertificate,
    ir::{Host, KeyAlgorithm},
};

/// Reads the files. An empty standard input is an error, because that is all that a failed `helm template` leaves.
pub fn read(paths: &[PathBuf]) -> (Vec<Text>, Vec<FileError>) {
    let (texts, mut errors) = files::read_all(paths);
    for empty in texts.iter().filter(|it| files::is_standard_input(&it.file) && is_blank(&it.content)) {
        let message = "the standard input is empty; check that the command before the pipe succeeds".to_owned();
        errors.push(FileError { place: Location { file: empty.file.clone(), line: None }, message });
    }
    (texts, errors)
}

/// Tells whether a text has only comments and document markers, which is what Helm prints for an empty template.
fn is_blank(text: &str) -> bool {
    text.lines().all(|line| matches!(line.split('#').next().unwrap_or_default().trim(), "" | "---" | "..."))
}

/// Fails if a file is unreadable. With `annotates`, each error is also printed as an annotation.
pub fn require_readable(errors: &[FileError], annotates: bool) -> anyhow::Result<()> {
    for error in errors.iter().filter(|_| annotates) {
        output::print(&format!("{}\n", Annotation::from(error)))?;
    }
    offline::require_readable(errors)
}

pub struct Input {
    pub objects: Vec<Arc<Object>>,
    pub foreign: Vec<ForeignResource>,
    pub options: Options,
}

impl Input {
    /// `served` has the certificates of a running server, which tell the names of those that are assumed.
    pub fn new(manifests: Manifests, args: &ReviewArgs, served: &[ServerCertificate]) -> Self {
        let Manifests { mut objects, foreign, .. } = manifests;
        let mut options = args.options();
        if args.assume_secrets {
            objects.retain(|it| !is_encrypted_secret(it));
            let known = served.iter().filter_map(of_server).chain(foreign.iter().filter_map(of_cert_manager));
            options.assumed_secrets = Some(Arc::new(AssumedSecrets::new(known)));
        }
        Self { objects, foreign, options }
    }

    pub fn events(&self) -> Vec<Event> {
        self.objects.iter().cloned().map(Event::Put).collect()
    }

    pub fn engine(&self) -> Engine {
        let mut engine = Engine::new(self.options.clone());
        engine.apply(self.events());
        engine
    }
}

/// SOPS encrypts the values of a Secret, and adds the field `sops`.
fn is_encrypted_secret(object: &Object) -> bool {
    object.key().kind == Kind::Secret
        && serde_json::from_str::<serde_json::Value>(&object.content).is_ok_and(|it| it["sops"].is_object())
}

type KnownCertificate = (Name, Vec<Host>, KeyAlgorithm);

fn known(secret: Name, names: &[String], is_rsa: bool) -> KnownCertificate {
    let names = names.iter().filter_map(|it| it.parse().ok()).collect();
    (secret, names, if is_rsa { KeyAlgorithm::Rsa } else { KeyAlgorithm::Ecdsa })
}

fn of_server(ServerCertificate { secret, names, is_rsa }: &ServerCertificate) -> Option<KnownCertificate> {
    secret.as_ref().map(|it| known(Name::new(&it.namespace, &it.name), names, *is_rsa))
}

fn of_cert_manager(resource: &ForeignResource) -> Option<KnownCertificate> {
    let ForeignRole::Certificate { secret, dns_names, is_rsa } = &resource.role else { return None };
    Some(known(Name::new(&resource.name.namespace, secret), dns_names, *is_rsa))
}
