//! What a rule of Gateway API can say beyond a path, a method and a destination.

use std::time::Duration;

use super::{Host, Regex, Rewrite, Token, Upstream};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Refinement {
    /// Of the resource and the rule, for access logs.
    pub name: String,
    /// Of the rule, within `spec.rules`.
    pub index: usize,
    pub headers: Vec<Condition>,
    pub queries: Vec<Condition>,
    /// A gRPC method of any service, which yields to every match that names one.
    pub is_last_resort: bool,
    pub edits: HeaderEdits,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub name: Token,
    pub value: ValueMatch,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ValueMatch {
    Exact(String),
    Regex(Regex),
}

/// Never of `Host`. A value is free of control characters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Edits {
    pub set: Vec<(Token, String)>,
    pub add: Vec<(Token, String)>,
    pub remove: Vec<Token>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeaderEdits {
    pub request: Edits,
    pub response: Edits,
    pub host: Option<Host>,
}

impl HeaderEdits {
    fn text_len(&self) -> usize {
        let of_one = |edits: &Edits| {
            let values = edits.set.iter().chain(&edits.add).map(|(name, value)| name.as_str().len() + value.len());
            values.chain(edits.remove.iter().map(|name| name.as_str().len())).sum::<usize>()
        };
        of_one(&self.request) + of_one(&self.response)
    }
}

impl Refinement {
    pub(super) fn text_len(&self) -> usize {
        let of_value = |it: &Condition| match &it.value {
            ValueMatch::Exact(text) => text.len(),
            ValueMatch::Regex(regex) => regex.as_str().len(),
        };
        self.name.len() + self.edits.text_len() + self.headers.iter().chain(&self.queries).map(of_value).sum::<usize>()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Relay {
    /// Their weights are above 0, and their sum fits in 32 bits.
    pub shares: Vec<Share>,
    pub mirrors: Vec<Mirror>,
    pub rewrite: Option<Rewrite>,
    /// Zero is no limit.
    pub timeout: Option<Duration>,
    pub try_timeout: Option<Duration>,
    pub retry: Option<Retry>,
    pub is_grpc: bool,
}

impl Relay {
    pub fn upstreams(&self) -> impl Iterator<Item = &Upstream> {
        self.shares.iter().filter_map(|it| it.upstream.as_ref()).chain(self.mirrors.iter().map(|it| &it.upstream))
    }

    pub(super) fn text_len(&self) -> usize {
        const FOR_A_CLUSTER: usize = 128;
        let shares = self.shares.iter().map(|it| FOR_A_CLUSTER + it.edits.text_len());
        shares.sum::<usize>() + self.mirrors.len() * FOR_A_CLUSTER + self.rewrite.as_ref().map_or(0, Rewrite::text_len)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    /// `None` if it cannot be used. Its share of the requests then fails, and does not move to the others.
    pub upstream: Option<Upstream>,
    pub weight: u32,
    pub edits: HeaderEdits,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    pub upstream: Upstream,
    pub per_million: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retry {
    pub attempts: u8,
    pub statuses: Vec<u32>,
    pub backoff: Option<Duration>,
}
