//! Decides how the exact hosts of a Gateway's port get the rules of the wildcards that cover them.
//!
//! With `PerHost`, a request that matches nothing in its host's table goes on to the wildcard table, so the rules stand only
//! there. Each host gets a copy instead if the layout is `Shared`, or if a rule would act differently in the wildcard table.

use std::collections::BTreeSet;

use crate::{
    engine::{placement::Placement, use_counts::UseCounts},
    ir::{Action, Host, Port, PublicAddress, TableLayout},
};

#[derive(Default)]
pub struct Inheritance {
    /// An API or a StaticRoute on a wildcard host must answer 404 on a narrower host.
    kusk_routes: UseCounts<Port>,
    /// A redirect on the host `*` leads to the fleet's public hostname, and one on a narrower host stays there.
    redirects: UseCounts<Port>,
    copied: BTreeSet<Port>,
}

impl Inheritance {
    pub fn edit(&mut self, placement: &Placement, is_added: bool) {
        let redirects = || placement.all_rules().any(|it| matches!(it.action, Action::Redirect(_)));
        for attachment in placement.attachments.iter().filter(|it| it.host.is_wildcard()) {
            let port = &attachment.listener_key.port;
            if !placement.rank.key.kind.is_gateway_api() {
                self.kusk_routes.count(port, is_added);
            } else if attachment.host == Host::any() && redirects() {
                self.redirects.count(port, is_added);
            }
        }
    }

    /// Tells what [`Self::decide`] last decided.
    pub fn is_copied_on(&self, port: Port) -> bool {
        self.copied.contains(&port)
    }

    /// Decides for each port, and returns those for which the decision has changed.
    pub fn decide(
        &mut self,
        ports: impl Iterator<Item = Port>,
        layout: TableLayout,
        public: &PublicAddress,
    ) -> Vec<Port> {
        let needs_copies = |port: &Port| {
            layout == TableLayout::Shared
                || self.kusk_routes.contains(port)
                || (self.redirects.contains(port) && public.hostname.is_some())
        };
        let copied = ports.filter(needs_copies).collect();
        std::mem::replace(&mut self.copied, copied).symmetric_difference(&self.copied).copied().collect()
    }
}
