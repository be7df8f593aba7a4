//! The settings of the engine, which come from command-line flags.

use std::{net::SocketAddr, sync::Arc};

use super::{
    assign::OperatorNamespaces,
    assumed::AssumedSecrets,
    precompiled::{Precompiled, PrecompiledApis},
    root_key::RootKey,
};
use crate::{
    api::{Object, Reason},
    common::FleetId,
    compile::{Compiled, Platform, compile},
    ir::{DnsName, IpFamily, ListenAddress, Port},
};

/// Picks the address that a fleet's Envoys bind for a declared port.
pub type Binder = Arc<dyn Fn(&FleetId, Port) -> SocketAddr + Send + Sync>;

#[derive(Clone, Default)]
pub struct Options {
    pub platform: Platform,
    pub trust: OperatorNamespaces,
    /// In a cluster, an ExternalName Service may only point to a name within these domains.
    pub external_names: Vec<DnsName>,
    /// Without a binder, Envoy binds each declared port on every address.
    pub binder: Option<Binder>,
    pub root_key: RootKey,
    /// The pods of managed fleets have a sidecar that validates requests.
    pub has_sidecars: bool,
    pub gates: FeatureGates,
    /// A Secret, a ConfigMap or a Service that an Ingress names is assumed to exist if no file defines it.
    pub assumes_references: bool,
    /// If this is set, a Secret or a CA's ConfigMap that no file defines is assumed to exist, and to be valid.
    pub assumed_secrets: Option<Arc<AssumedSecrets>>,
    /// Every Service is assumed to have endpoints, since a cluster's EndpointSlices are in no manifest.
    pub assumes_endpoints: bool,
    pub precompiled: Arc<PrecompiledApis>,
}

pub const REVERSE_TUNNEL: &str = "ReverseTunnel";

#[derive(Clone, Copy, Default)]
pub struct FeatureGates {
    pub reverse_tunnel: bool,
}

impl Options {
    pub(super) fn listen_address(&self, fleet: &FleetId, port: Port, family: IpFamily) -> ListenAddress {
        match &self.binder {
            Some(bind) => ListenAddress { port, address: bind(fleet, port) },
            None => ListenAddress::on_every_address(port, family),
        }
    }

    /// Compiles a large API. While the result is held, no engine with these options compiles that API again.
    pub fn precompile(&self, object: &Object) -> Option<Arc<Precompiled>> {
        self.precompiled.add(object, self.platform)
    }

    pub(super) fn compile(&self, object: &Object) -> Compiled {
        if let Some(route) = self.precompiled.get(object) {
            return Compiled::Route(route);
        }
        let mut compiled = compile(object, self.platform);
        if let Compiled::Fleet(fleet) = &mut compiled
            && !self.gates.reverse_tunnel
            && fleet.spec.tunnel.get().is_some()
        {
            fleet.settings.tunnel = None;
            fleet.findings.refuse(Reason::Unsupported, "spec.tunnel", GATE_IS_OFF);
        }
        if let Compiled::Fleet(fleet) = &mut compiled
            && fleet.is_managed
            && !self.trust.lists(&object.key().name.namespace)
        {
            crate::compile::fleet::patches::restrict_to_tenant(&fleet.spec, &mut fleet.findings);
        }
        compiled
    }

    /// Tells whether an object that fleetgate does not know can be reported as missing. In a cluster, such an object
    /// may belong to another controller.
    pub(super) fn sees_everything(&self) -> bool {
        self.platform == Platform::Files
    }
}

pub const GATE_IS_OFF: &str = "reverse tunnels are behind a feature gate, which is off; run fleetgate with \
    `--feature-gates ReverseTunnel=true`, or remove this field";
