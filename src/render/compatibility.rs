//! The listeners for an Envoy that cannot take those of the snapshot as they are.

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::Node,
            listener::v3::{Filter, Listener, filter},
        },
        extensions::filters::{
            http::router::v3::Router,
            network::http_connection_manager::v3::{HttpConnectionManager, http_filter},
        },
    },
    google::protobuf::{Any, value::Kind},
};
use prost::Message;

use super::timeouts;
use crate::snapshot::{ResourceSet, ResourceType, Snapshot};

/// By this key of a node's metadata, a bootstrap asks for TCP keepalive on its listeners.
pub const KEEPALIVE_KEY: &str = "fleetgate.dev/keepalive";
/// By this key, a bootstrap tells that its stats filter drops each cluster's counts of response statuses.
pub const FEW_STATS_KEY: &str = "fleetgate.dev/few-stats";

#[derive(Clone, Copy)]
pub struct Compatibility {
    /// Envoy replaces a socket whose options change, and so resets the connections in its backlog. An Envoy that has
    /// not asked for keepalive may have sockets from a release that set none.
    omits_keepalive: bool,
    counts_statuses: bool,
    pub is_older_envoy: bool,
}

impl Compatibility {
    /// A static configuration keeps all of Envoy's stats, and must load on every supported Envoy.
    pub const STATIC: Self = Self { omits_keepalive: false, counts_statuses: true, is_older_envoy: true };

    pub fn of(node: &Node, is_older_envoy: bool) -> Self {
        let value = |key| node.metadata.as_ref()?.fields.get(key)?.kind.as_ref();
        let lacks = |key| value(key) != Some(&Kind::BoolValue(true));
        Self { omits_keepalive: lacks(KEEPALIVE_KEY), counts_statuses: lacks(FEW_STATS_KEY), is_older_envoy }
    }

    /// Gives `None` if the snapshot needs no change. The versions stay, so that such an Envoy counts as being in sync.
    pub fn applied_to(self, snapshot: &Snapshot) -> Option<Snapshot> {
        let flags = [self.omits_keepalive, self.counts_statuses, self.is_older_envoy];
        let index = flags.into_iter().fold(0, |bits, flag| 2 * bits + usize::from(flag)).checked_sub(1)?;
        let listeners = snapshot.adapted_listeners[index].get_or_init(|| self.adapt(&snapshot[ResourceType::Listener]));
        let mut adapted = snapshot.clone();
        *adapted.set_mut(ResourceType::Listener) = listeners.clone();
        Some(adapted)
    }

    fn adapt(self, listeners: &ResourceSet) -> ResourceSet {
        let mut adapted = listeners.clone();
        for (name, resource) in listeners.iter() {
            let Ok(mut listener) = Listener::decode(&*resource.whole()) else { continue };
            if self.omits_keepalive {
                listener.socket_options.clear();
            }
            for filter in listener.filter_chains.iter_mut().flat_map(|chain| &mut chain.filters) {
                self.adapt_router_in(filter);
            }
            adapted.substitute(name, listener.encode_to_vec());
        }
        adapted
    }

    fn adapt_router_in(self, filter: &mut Filter) {
        let Some(filter::ConfigType::TypedConfig(config)) = &mut filter.config_type else { return };
        edit(config, ".HttpConnectionManager", |manager: &mut HttpConnectionManager| {
            let last = manager.http_filters.last_mut().and_then(|it| it.config_type.as_mut());
            let Some(http_filter::ConfigType::TypedConfig(config)) = last else { return };
            edit(config, ".Router", |router: &mut Router| {
                if self.counts_statuses {
                    router.dynamic_stats = None;
                }
                if self.is_older_envoy {
                    router.upstream_http_filters = timeouts::upstream_filters_for_older_envoys();
                }
            });
        });
    }
}

/// Changes the message, if the name of its type has this ending.
fn edit<M: Message + Default>(config: &mut Any, ending: &str, change: impl FnOnce(&mut M)) {
    if config.type_url.ends_with(ending)
        && let Ok(mut message) = M::decode(&*config.value)
    {
        change(&mut message);
        config.value = message.encode_to_vec();
    }
}
