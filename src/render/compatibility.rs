//! The listeners for an Envoy that cannot take those of the snapshot as they are.

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::Node,
            listener::v3::{Listener, filter},
        },
        extensions::filters::network::http_connection_manager::v3::HttpConnectionManager,
    },
    google::protobuf::value::Kind,
};
use prost::Message;

use super::{listener::router, timeouts};
use crate::snapshot::{ResourceSet, ResourceType, Snapshot};

/// The key of a node's metadata by which a bootstrap asks for TCP keepalive on its listeners.
pub const KEEPALIVE_KEY: &str = "fleetgate.dev/keepalive";

#[derive(Clone, Copy, PartialEq)]
pub struct Compatibility {
    /// Envoy replaces a socket whose options change, and so resets the connections in its backlog. An Envoy that has
    /// not asked for keepalive may have sockets from a release that set none.
    pub omits_keepalive: bool,
    pub is_older_envoy: bool,
}

impl Compatibility {
    const FULL: Self = Self { omits_keepalive: false, is_older_envoy: false };
    /// A static configuration must load on every supported Envoy.
    pub const STATIC: Self = Self { is_older_envoy: true, ..Self::FULL };

    pub fn of(node: &Node, is_older_envoy: bool) -> Self {
        let asked = node.metadata.as_ref().and_then(|it| it.fields.get(KEEPALIVE_KEY)?.kind.as_ref());
        Self { omits_keepalive: asked != Some(&Kind::BoolValue(true)), is_older_envoy }
    }

    /// Gives `None` if the snapshot needs no change. The versions stay, so that such an Envoy counts as being in sync.
    pub fn applied_to(self, snapshot: &Snapshot) -> Option<Snapshot> {
        if self == Self::FULL {
            return None;
        }
        let cached = &snapshot.adapted_listeners[usize::from(self.omits_keepalive)][usize::from(self.is_older_envoy)];
        let listeners = cached.get_or_init(|| self.listeners(&snapshot[ResourceType::Listener]));
        let mut adapted = snapshot.clone();
        *adapted.set_mut(ResourceType::Listener) = listeners.clone();
        Some(adapted)
    }

    fn listeners(self, general: &ResourceSet) -> ResourceSet {
        let mut adapted = general.clone();
        for (name, resource) in general.iter() {
            let Ok(mut listener) = Listener::decode(&*resource.whole()) else { continue };
            if self.omits_keepalive {
                listener.socket_options.clear();
            }
            if self.is_older_envoy {
                let filters = listener.filter_chains.iter_mut().flat_map(|chain| &mut chain.filters);
                filters.filter_map(|it| it.config_type.as_mut()).for_each(use_older_router);
            }
            adapted.substitute(name, listener.encode_to_vec());
        }
        adapted
    }
}

fn use_older_router(filter: &mut filter::ConfigType) {
    let filter::ConfigType::TypedConfig(config) = filter else { return };
    let is_http = config.type_url.ends_with(".HttpConnectionManager");
    let Some(mut manager) = is_http.then(|| HttpConnectionManager::decode(&*config.value).ok()).flatten() else {
        return;
    };
    if let Some(last) = manager.http_filters.last_mut() {
        *last = router(timeouts::upstream_filters_for_older_envoys());
    }
    config.value = manager.encode_to_vec();
}
