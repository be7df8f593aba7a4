//! An Ingress as its manifest has it, before its fleet and its Services are known.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::values;
use crate::{
    api::{FieldPath, Key, Kind, Rank, ingress::PathType},
    common::Name,
    ir::{Host, Port, Source},
};

#[derive(Clone, Debug)]
pub struct Ingress {
    pub rank: Rank,
    pub class: Option<Arc<str>>,
    /// These are the annotations of ingress-nginx that fleetgate honours, named without their prefix.
    pub(super) annotations: BTreeMap<&'static str, String>,
    /// The Ingress has some annotation of ingress-nginx, if only one that has no effect.
    pub(super) is_annotated: bool,
    /// Each host of `spec.rules` maps to its paths. A rule without a host has `*`.
    pub(super) paths: BTreeMap<Host, Vec<WrittenPath>>,
    pub(super) default_backend: Option<WrittenPath>,
    pub(super) tls: Vec<WrittenTls>,
    /// Every rule answers 500.
    pub(super) is_closed: bool,
}

#[derive(Clone, Debug)]
pub(super) struct WrittenPath {
    pub text: Arc<str>,
    pub kind: PathType,
    /// The backend is `None` if it, or the path's type, is invalid.
    pub backend: Option<ServiceRef>,
    pub source: Arc<Source>,
}

#[derive(Clone, Debug)]
pub(super) struct WrittenTls {
    /// An empty list stands for every host of the Ingress.
    pub hosts: Vec<Host>,
    pub secret: Option<Name>,
    pub at: FieldPath,
}

#[derive(Clone, Debug)]
pub struct ServiceRef {
    pub name: Name,
    pub port: PortRef,
}

#[derive(Clone, Debug)]
pub enum PortRef {
    Number(Port),
    Name(Box<str>),
    First,
}

impl Ingress {
    pub(super) fn namespace(&self) -> &str {
        &self.rank.key.name.namespace
    }

    /// Tells whether the Ingress is served as ingress-nginx would serve it, and not by Kubernetes' specification alone.
    pub fn is_of_nginx(&self, is_adopted: bool) -> bool {
        is_adopted || self.is_annotated
    }

    pub fn is_canary(&self) -> bool {
        self.annotations.get("canary").is_some_and(|it| values::flag(it).is_ok_and(|is_set| is_set))
    }

    pub(in crate::compile) fn closed(&self) -> Self {
        Self { is_closed: true, ..self.clone() }
    }

    /// Takes in the paths of a second definition, and closes those of both.
    pub(in crate::compile) fn close_with(&mut self, duplicate: &Self) {
        self.is_closed = true;
        for (host, paths) in &duplicate.paths {
            self.paths.entry(host.clone()).or_default().extend(paths.iter().cloned());
        }
    }

    /// Returns the Secrets and ConfigMaps that the Ingress names.
    pub fn references(&self) -> BTreeSet<Key> {
        let of_annotations = [
            ("auth-secret", Kind::Secret),
            ("auth-tls-secret", Kind::Secret),
            ("proxy-ssl-secret", Kind::Secret),
            ("auth-proxy-set-headers", Kind::ConfigMap),
            ("custom-headers", Kind::ConfigMap),
        ];
        let named = |(annotation, kind)| {
            Some(Key { kind, name: values::object_name(self.annotations.get(annotation)?, self.namespace()).ok()? })
        };
        let certificates = self.tls.iter().filter_map(|it| Some(Key { kind: Kind::Secret, name: it.secret.clone()? }));
        of_annotations.into_iter().filter_map(named).chain(certificates).collect()
    }
}
