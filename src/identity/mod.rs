//! Decides who may read a fleet's configuration. docs/security.md states the rules.

mod authentication;
mod authority;
mod credentials;
mod denial;
mod denials;
pub mod keys;
pub mod renewal;
pub mod state;
mod store;
mod tokens;
mod turned_away;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::sync::watch;
use tracing::{info, warn};

pub use self::{
    authentication::{IdentityState, PeerConnection, Principal},
    authority::{Authority, Material, ServerIdentity},
    credentials::Credentials,
    denial::Denial,
    denials::Denials,
    store::{Absence, IdentityStore},
    tokens::{Reviewed, Tokens},
};
use crate::{
    common::FleetId,
    engine::Engine,
    ir::{Authentications, Incarnations},
};

/// The kinds of connection that the xDS address accepts.
#[derive(Clone, Copy)]
pub struct Security {
    pub tls: Tls,
    pub plaintext: Plaintext,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tls {
    Off,
    /// TLS was not requested explicitly, so a missing authority does not block anything else.
    IfPossible,
    On,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Plaintext {
    Off,
    WithoutKeys,
    WithKeys,
}

#[derive(Clone, PartialEq)]
struct FleetIdentity {
    incarnation: Arc<str>,
    authentications: Authentications,
    ca_bundle: Option<String>,
}

type FleetIdentities = BTreeMap<FleetId, FleetIdentity>;

pub struct Identities {
    pub security: Security,
    /// The lifetime of the certificates that fleetgate issues.
    pub lifetime: Duration,
    /// The checker of service account tokens, which is set only in a cluster.
    pub tokens: OnceLock<Tokens>,
    pub denials: Denials,
    server: watch::Sender<Option<Arc<ServerIdentity>>>,
    fleets: watch::Sender<FleetIdentities>,
}

impl Identities {
    pub fn new(security: Security, lifetime: Duration) -> Self {
        let (server, fleets) = Default::default();
        Self { security, lifetime, tokens: OnceLock::new(), denials: Denials::default(), server, fleets }
    }

    pub fn server(&self) -> Option<Arc<ServerIdentity>> {
        self.server.borrow().clone()
    }

    /// Returns a receiver that is notified when the authority or fleetgate's own certificate changes.
    pub fn changes(&self) -> watch::Receiver<Option<Arc<ServerIdentity>>> {
        self.server.subscribe()
    }

    pub fn is_ready(&self) -> bool {
        self.security.tls != Tls::On || self.server.borrow().is_some()
    }

    /// Records which identities are valid for each fleet. Call this before the engine's snapshots are published, or an
    /// old identity could read the snapshot of a new fleet with the same name.
    pub fn register_fleets(&self, incarnations: Incarnations, engine: &Engine) {
        let identities = incarnations.into_iter().map(|(id, incarnation)| {
            let control_plane = engine.fleet(&id).map(|view| &view.fleet.control_plane);
            // A refused fleet has no configuration to protect, and its Envoys should get one as soon as it is fixed.
            let authentications =
                control_plane.map_or(Authentications { mtls: true, token: true }, |it| it.authentications);
            (
                id,
                FleetIdentity {
                    incarnation,
                    authentications,
                    ca_bundle: control_plane.and_then(|it| it.ca_bundle.clone()),
                },
            )
        });
        let fleets: FleetIdentities = identities.collect();
        self.fleets.send_if_modified(|known| std::mem::replace(known, fleets) != *known);
    }

    /// Installs a changed authority, and renews fleetgate's own certificate when that is due.
    pub fn install(&self, material: &Material) -> anyhow::Result<()> {
        if self.server().is_some_and(|it| it.authority.material == *material && !it.is_due()) {
            return Ok(());
        }
        let server = ServerIdentity::new(Authority::read(material.clone())?, self.lifetime)?;
        info!(expires = %server.expires, "made a new certificate for xDS");
        self.server.send_replace(Some(Arc::new(server)));
        Ok(())
    }

    /// Rereads the authority periodically, and never returns. The argument of `read` tells whether it may create an
    /// authority, which it may only until one has been installed.
    pub async fn keep_current<F: Future<Output = anyhow::Result<Material>>>(&self, read: impl Fn(bool) -> F) {
        const MAX_CHECK_PERIOD: Duration = Duration::from_secs(10);
        const FIRST_TRY_PERIOD: Duration = Duration::from_secs(1);
        let mut last_fault = None;
        loop {
            let known = self.server();
            let outcome = read(known.is_none()).await.and_then(|material| self.install(&material));
            let fault = outcome.err().map(|error| format!("{error:#}"));
            match (fault.as_ref().filter(|_| fault != last_fault), &known) {
                (Some(fault), Some(_)) => {
                    warn!("cannot read the certificate authority for xDS, so the last good one stays in use: {fault}")
                }
                (Some(fault), None) => {
                    warn!("xDS is not served over TLS until its certificate authority can be read: {fault}")
                }
                (None, _) => {}
            }
            if let Some(known) = known.filter(|_| fault.is_some()) {
                _ = self.install(&known.authority.material);
            }
            last_fault = fault;
            let period = if self.is_ready() { MAX_CHECK_PERIOD } else { FIRST_TRY_PERIOD };
            tokio::time::sleep(period.min(self.lifetime / 30)).await;
        }
    }
}
