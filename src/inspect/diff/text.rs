//! Describes a diff in lines of text.

use super::{Change, ChangeKind, Diff, Effect, FleetDiff, RequestChange, ResourceChange};
use crate::{
    common::text::{counted, on_one_line},
    inspect::proto::{self, Policy},
};

impl Diff {
    pub fn summary(&self) -> String {
        if self.is_empty() {
            return "No request is routed differently, and no connection drains.".to_owned();
        }
        let requests = || self.fleets.iter().flat_map(|fleet| &fleet.requests);
        let count = |change| requests().filter(|it| it.change == change).count();
        let without_auth = requests().filter(|it| !it.removed_auth.is_empty()).count();
        let loosened = requests().filter(|it| !it.loosened_guards.is_empty()).count();
        let refused =
            self.resources.iter().filter(|it| matches!(it.change, ChangeKind::Ambiguous | ChangeKind::Refused)).count();
        let parts = [
            Some(format!(
                "Routes: {} gained, {} lost, {} changed.",
                count(Change::Added),
                count(Change::Removed),
                count(Change::Changed)
            )),
            (without_auth > 0).then(|| format!("AUTH IS REMOVED from {without_auth} of them.")),
            (loosened > 0).then(|| format!("A GUARD IS REMOVED OR LOOSENED on {loosened} of them.")),
            (refused > 0).then(|| format!("{} newly refused.", counted(refused, "resource"))),
            Some(
                if self.fleets.iter().all(|it| it.drains.is_empty()) {
                    "No connection drains."
                } else {
                    "Connections drain."
                }
                .to_owned(),
            ),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.resources.is_empty() {
            lines.extend(
                ["Resources".to_owned()]
                    .into_iter()
                    .chain(self.resources.iter().flat_map(resource))
                    .chain([String::new()]),
            );
        }
        for FleetDiff { id, change, requests, settings, drains } in &self.fleets {
            lines.push(format!(
                "Fleet {id}{}",
                match change {
                    Change::Added => " (new)",
                    Change::Removed => " (removed)",
                    Change::Changed => "",
                }
            ));
            let (less_guarded, others): (Vec<_>, Vec<_>) = requests.iter().partition(|it| it.is_less_guarded());
            lines.extend(less_guarded.into_iter().flat_map(request));
            lines.extend(drains.iter().map(|it| format!("! port {} drains {}: {}", it.port, it.connections, it.cause)));
            lines.extend(settings.iter().map(|it| format!("~ {it}")));
            lines.extend(others.into_iter().flat_map(request).chain([String::new()]));
        }
        lines.iter().map(|line| on_one_line(line)).collect()
    }
}

fn resource(it: &ResourceChange) -> Vec<String> {
    let (before, after) = (it.fleets_before.join(", "), it.fleets_after.join(", "));
    let leaves = if before.is_empty() || !after.is_empty() { String::new() } else { format!(", and leaves {before}") };
    let heading = match it.change {
        ChangeKind::Moved => format!("~ {} moves from {before} to {after}", it.resource),
        ChangeKind::Ambiguous => format!("! {} becomes ambiguous{leaves}", it.resource),
        ChangeKind::Refused => format!("! {} is refused ({}){leaves}", it.resource, it.reason),
        ChangeKind::Accepted => format!("+ {} is no longer refused", it.resource),
    };
    [heading].into_iter().chain((!it.message.is_empty()).then(|| format!("    {}", it.message))).collect()
}

fn request(it: &RequestChange) -> Vec<String> {
    let scheme = if it.scheme.is_empty() { String::new() } else { format!("{}://", it.scheme) };
    let port = if it.port == 0 { String::new() } else { format!(":{}", it.port) };
    let what = if it.target.is_empty() {
        match it.scheme {
            "tcp" => "connections",
            "udp" => "datagrams",
            _ => "TLS connections",
        }
        .to_owned()
    } else {
        format!("{} {}", proto::methods(&it.methods), it.target)
    };
    let requests = format!("{what} on {scheme}{}{port}", it.host);
    let mut lines = match (&it.before, &it.after) {
        (Some(before), Some(after)) if before == after => {
            vec![
                format!("~ {requests}"),
                "    its match is edited, and no sample request is routed differently".to_owned(),
            ]
        }
        (Some(before), Some(after)) => {
            vec![
                format!("~ {requests}"),
                format!("    was {}", effect(before, Some(after))),
                format!("    now {}", effect(after, Some(before))),
            ]
        }
        (Some(lost), None) => vec![format!("- {requests}"), format!("    was {}", effect(lost, None))],
        (None, gained) => [format!("+ {requests}")]
            .into_iter()
            .chain(gained.iter().map(|it| format!("    now {}", effect(it, None))))
            .collect(),
    };
    if it.is_partial && it.before != it.after {
        let headers = it.example.headers.iter().map(|header| format!(", with {header}"));
        lines.insert(1, format!("    only some requests, such as {}{}", it.example.url, headers.collect::<String>()));
    }
    if it.is_less_guarded() {
        let losses = [("AUTH REMOVED", &it.removed_auth), ("GUARD REMOVED OR LOOSENED", &it.loosened_guards)];
        let losses = losses
            .into_iter()
            .filter(|(_, kinds)| !kinds.is_empty())
            .map(|(what, kinds)| format!("{what} ({})", kinds.join(", ")));
        lines[0] = format!("! {}: {requests}", losses.collect::<Vec<_>>().join(", "));
    }
    lines
}

/// Describes an effect. If `other` is given, the description details what differs from it.
fn effect(it: &Effect, other: Option<&Effect>) -> String {
    let owner = it.resource.as_ref().map(|resource| format!("{resource}: ")).unwrap_or_default();
    let policy = |policy: &Policy| match other.map(|other| &other.policies) {
        Some(theirs) if theirs.contains(policy) => policy.kind.clone(),
        Some(theirs) if theirs.iter().any(|it| Policy { source: policy.source.clone(), ..it.clone() } == *policy) => {
            format!("{} (from {})", policy.kind, if policy.source.is_empty() { "the route" } else { &policy.source })
        }
        Some(theirs) if theirs.iter().any(|it| (&it.kind, &it.summary) == (&policy.kind, &policy.summary)) => {
            format!("{} (details {})", policy.kind, policy.digest)
        }
        Some(_) => format!("{} ({})", policy.kind, policy.summary),
        None => policy.kind.clone(),
    };
    let upstreams = it.action.upstreams.iter();
    let rewrites = upstreams
        .clone()
        .filter_map(|it| it.rewrite.as_ref())
        .chain(it.action.redirect.iter().filter_map(|it| it.rewrite.as_ref()));
    let mut details: Vec<_> = rewrites.map(|it| format!("rewrite {} to {}", it.pattern, it.substitution)).collect();
    details.extend(upstreams.clone().filter(|it| !it.host.is_empty()).map(|it| format!("Host {}", it.host)));
    details.dedup();
    if other.is_some_and(|other| other.action.summary == it.action.summary && other.action != it.action) {
        details.extend(upstreams.map(|it| format!("cluster {}", it.cluster)));
        details.extend(it.action.redirect.iter().map(redirect));
    }
    details.extend(it.policies.iter().map(policy));
    [format!("{owner}{}", it.action.summary)].into_iter().chain(details).collect::<Vec<_>>().join("; ")
}

fn redirect(it: &proto::Redirect) -> String {
    let port = if it.port == 0 { "the same port".to_owned() } else { format!("port {}", it.port) };
    let public = it.public.iter().map(|it| {
        let host = if it.host.is_empty() { "HOST" } else { &it.host };
        format!(", publicly http://{host}{} and https://{host}{}", it.http_port, it.https_port)
    });
    format!("{port}, {} the query{}", if it.strips_query { "without" } else { "with" }, public.collect::<String>())
}
