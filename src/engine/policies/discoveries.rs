//! Holds the discovery documents of OpenID Connect providers. The engine does no I/O, so it only says which documents
//! it wants, and is given them.

use std::collections::BTreeMap;

use crate::{
    compile::policy::Discovered,
    ir::{Backend, SecretBytes},
};

/// Each discovery's id maps to its document, or to the reason why there is none.
pub type Discoveries = BTreeMap<String, Result<Discovered, String>>;

#[derive(Clone, PartialEq)]
pub struct WantedDiscovery {
    pub issuer: String,
    pub server: Backend,
    /// These CA certificates, in PEM, verify the server.
    pub roots: SecretBytes,
}
