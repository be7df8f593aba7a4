//! The other resources that a Gateway or a route is resolved against.

use std::{collections::HashMap, sync::Arc};

use super::{
    fleets::Fleets, ingress::IngressClasses, options::Options, policies::Policies, secrets::Secrets, services::Services,
};
use crate::common::Labels;

/// Kubernetes puts this label on every namespace, and selectors rely on it.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub fleets: &'a Fleets,
    pub ingress_classes: &'a IngressClasses,
    pub services: &'a Services,
    pub secrets: &'a Secrets,
    pub policies: &'a Policies,
    pub namespaces: &'a HashMap<Arc<str>, Labels>,
    pub options: &'a Options,
}

pub fn labels_of_namespace(namespaces: &HashMap<Arc<str>, Labels>, namespace: &str) -> Labels {
    let mut labels = namespaces.get(namespace).cloned().unwrap_or_default();
    labels.insert(NAMESPACE_NAME_LABEL.to_owned(), namespace.to_owned());
    labels
}
