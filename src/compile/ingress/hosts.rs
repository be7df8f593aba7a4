//! What an Ingress means for the other Ingresses of its hosts. ingress-nginx merges them all into one `server`, so some
//! annotations of one apply to each.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{annotations::Annotations, canary::Canary, client_check::ClientCheck, paths, snippets, values};
use crate::{
    api::{Key, Rank, Reason, Refusal},
    common::Invalid,
    compile::gateway::hostname,
    ir::{HeaderModifiers, Host},
};

const MAX_ALIASES: usize = 64;

/// What one Ingress asks of one host.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct HostClaim {
    pub(super) settings: HostSettings,
    /// A canary may join these paths.
    pub(super) paths: BTreeSet<Arc<str>>,
    pub(super) canary: Option<Canary>,
}

impl HostClaim {
    pub fn affects_peers(&self) -> bool {
        self.canary.is_some() || self.settings != HostSettings::default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct HostSettings {
    pub uses_regex: bool,
    pub has_tls: bool,
    pub aliases: BTreeSet<Host>,
    pub client_check: Option<Arc<ClientCheck>>,
    pub headers: Option<Arc<HeaderModifiers>>,
    /// This Ingress has a `server-snippet` that is refused, and that may have guarded the whole host.
    pub closed_by: Option<Key>,
}

pub fn aliases(text: &str) -> Result<BTreeSet<Host>, Invalid> {
    values::list(text, MAX_ALIASES, hostname).map(BTreeSet::from_iter)
}

impl HostSettings {
    pub fn read(annotations: &mut Annotations, host: &Host) -> Self {
        let ingress = annotations.ingress;
        let (is_regex, target) = (annotations.is_on("use-regex"), ingress.annotations.get("rewrite-target"));
        let mut ordinary = ingress.paths.get(host).into_iter().flatten().filter(|it| !paths::is_challenge(&it.text));
        let headers = annotations.get("server-snippet", snippets::parse);
        Self {
            uses_regex: ordinary.any(|path| is_regex || target.is_some_and(|it| **it != *path.text)),
            has_tls: ingress
                .tls
                .iter()
                .any(|it| it.hosts.is_empty() || it.hosts.iter().any(|name| certifies(name, host))),
            // An alias of the rules without a host would only hide the host's own.
            aliases: (*host != Host::any())
                .then(|| annotations.get("server-alias", aliases))
                .flatten()
                .unwrap_or_default(),
            client_check: ClientCheck::read(annotations).map(Arc::new),
            closed_by: (headers.is_none() && annotations.has("server-snippet")).then(|| ingress.rank.key.clone()),
            headers: headers.and_then(HeaderModifiers::if_any),
        }
    }

    /// Where two Ingresses cannot both have their way, the older one does.
    fn with_newer(mut self, newer: &Self) -> Self {
        self.aliases.extend(newer.aliases.iter().take(MAX_ALIASES.saturating_sub(self.aliases.len())).cloned());
        Self {
            uses_regex: self.uses_regex || newer.uses_regex,
            has_tls: self.has_tls || newer.has_tls,
            client_check: self.client_check.or_else(|| newer.client_check.clone()),
            headers: self.headers.or_else(|| newer.headers.clone()),
            closed_by: self.closed_by.or_else(|| newer.closed_by.clone()),
            aliases: self.aliases,
        }
    }
}

/// Tells whether a certificate's name is good for a host. A wildcard covers one label.
pub fn certifies(name: &Host, host: &Host) -> bool {
    name == host || host.wildcard_above().as_ref() == Some(name)
}

/// The Ingresses of one host that may affect each other.
#[derive(Default)]
pub struct HostPeers {
    claims: BTreeMap<Rank, Arc<HostClaim>>,
    /// Most Ingresses of a host have the same settings, so merging each distinct value once is quick.
    by_settings: Vec<(HostSettings, BTreeSet<Rank>)>,
    canaries: BTreeSet<Rank>,
}

impl HostPeers {
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    pub fn ranks(&self) -> impl Iterator<Item = &Rank> {
        self.claims.keys()
    }

    /// Adds or removes a claim, and returns the Ingresses whose rules may change with that.
    pub fn edit(&mut self, rank: &Rank, claim: &Arc<HostClaim>, is_added: bool) -> Vec<Rank> {
        let at = self.by_settings.iter().position(|(it, _)| *it == claim.settings).unwrap_or_else(|| {
            self.by_settings.push((claim.settings.clone(), BTreeSet::new()));
            self.by_settings.len() - 1
        });
        let has_rivals = self.by_settings.len() > 1;
        let holders = &mut self.by_settings[at].1;
        let is_oldest = holders.first().is_none_or(|oldest| rank <= oldest);
        if is_added {
            holders.insert(rank.clone());
            self.claims.insert(rank.clone(), claim.clone());
            self.canaries.extend(claim.canary.is_some().then(|| rank.clone()));
        } else {
            holders.remove(rank);
            self.claims.remove(rank);
            self.canaries.remove(rank);
        }
        let changes_settings = is_oldest && has_rivals && claim.settings != HostSettings::default();
        self.by_settings.retain(|(_, holders)| !holders.is_empty());
        let affected = match changes_settings || claim.canary.is_some() {
            true => self.claims.keys().collect::<Vec<_>>(),
            false => self.canaries.iter().collect(),
        };
        affected.into_iter().filter(|it| it.key != rank.key).cloned().collect()
    }

    /// Returns the host's settings if the Ingress of this rank had `own`.
    pub(super) fn settings_with(&self, rank: &Rank, own: &HostSettings) -> HostSettings {
        let others = self
            .by_settings
            .iter()
            .filter_map(|(it, holders)| Some((holders.iter().find(|it| it.key != rank.key)?, it)));
        let by_age: BTreeMap<_, _> = others.chain([(rank, own)]).collect();
        by_age.into_values().fold(HostSettings::default(), HostSettings::with_newer)
    }

    /// Returns the canaries of the Ingress's own namespace, the oldest first.
    pub(super) fn canaries_beside<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = (&'a Rank, &'a Canary)> {
        let ranks = self.canaries.iter().filter(move |it| is_neighbour(it, key));
        ranks.filter_map(|rank| Some((rank, self.claims.get(rank)?.canary.as_ref()?)))
    }

    /// Tells whether another Ingress of this one's namespace has the path.
    fn has_path_beside(&self, key: &Key, path: &str) -> bool {
        self.claims.iter().any(|(rank, claim)| is_neighbour(rank, key) && claim.paths.contains(path))
    }
}

/// Returns why the canary of this rank cannot join a path of the host.
pub(super) fn canary_fault(peers: Option<&HostPeers>, rank: &Rank, host: &Host, path: &str) -> Option<Refusal> {
    let Some(peers) = peers.filter(|it| it.has_path_beside(&rank.key, path)) else {
        let message = format!(
            "no Ingress of this namespace has this path on host `{host}` of the fleet, so the canary has none to join; create that Ingress, or correct the path"
        );
        return Some(Refusal::without_field(Reason::TargetNotFound, message));
    };
    let (older, _) =
        peers.canaries_beside(&rank.key).find(|(other, it)| *other < rank && it.backends.contains_key(path))?;
    let message = format!("{} is already the canary of this path; keep one of the two", older.key);
    Some(Refusal::without_field(Reason::RouteConflict, message))
}

fn is_neighbour(other: &Rank, key: &Key) -> bool {
    other.key != *key && other.key.name.namespace == key.name.namespace
}
