//! The part of a placement that only an Ingress has.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    compile::ingress::{HostClaim, ServerName},
    ir::{Host, Layer4Route},
};

/// What an Ingress contributes to its fleet besides its rules.
#[derive(Clone, PartialEq, Eq)]
pub struct IngressPlacement {
    /// Only Ingresses with the same scope affect each other. It is the namespace if hosts have owners.
    pub(super) scope: Option<Arc<str>>,
    pub(super) claims: BTreeMap<Host, Arc<HostClaim>>,
    pub server_names: BTreeMap<Host, ServerName>,
    pub passthroughs: BTreeMap<Host, Layer4Route>,
    /// The fleet's own certificates take precedence over a tenant's.
    pub(super) is_of_tenant: bool,
}

impl IngressPlacement {
    pub fn close(&mut self) {
        self.passthroughs.values_mut().for_each(|it| it.clusters = Arc::default());
    }
}
