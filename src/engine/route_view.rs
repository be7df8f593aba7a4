//! The queries about routes that `fleetgate check` and status reporting use.

use std::collections::BTreeSet;

use super::{Engine, routes::RouteView, verdict::Verdict};
use crate::api::{FieldPath, Key};

impl Engine {
    /// Returns a warning for each entry of `https_redirect_hosts` that matches no route's host, together with the
    /// fleet's verdict and the field. A fleet without routes is skipped, since its routes may be in files that were not
    /// given.
    pub fn idle_https_redirects(&self) -> Vec<(&Verdict, FieldPath, String)> {
        let mut idle = Vec::new();
        for view in self.fleets().filter(|view| !view.fleet.tls.https_hosts.is_empty()) {
            let (Some(verdict), Some((_, state))) = (self.verdict(&view.fleet.rank.key), self.states.get(view.id))
            else {
                continue;
            };
            let hosts: BTreeSet<_> = state.conflicts().hosts().collect();
            let wildcards: Vec<_> = hosts.iter().filter(|host| host.is_wildcard()).collect();
            for entry in view.fleet.tls.https_hosts.iter().filter(|entry| !hosts.is_empty() && !hosts.contains(entry)) {
                let remedy = match entry.is_wildcard() {
                    true => {
                        "a wildcard entry applies only to routes whose host is that same wildcard; set \
                         `httpsRedirect: true` to redirect every host, or list the hosts"
                    }
                    false if wildcards.iter().any(|host| host.covers(entry)) => continue,
                    false => "correct the entry, or remove it",
                };
                let message = format!("`{entry}` redirects nothing, since no route has that host; {remedy}");
                idle.push((verdict, "spec.tls.https_redirect_hosts".into(), message));
            }
        }
        idle
    }

    pub fn needs_recent_envoy(&self, route: &Key) -> bool {
        self.routes.needs_recent_envoy(route)
    }

    pub fn route(&self, key: &Key) -> Option<RouteView<'_>> {
        self.routes.view(key)
    }
}
