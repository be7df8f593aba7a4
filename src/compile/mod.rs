//! One resource to the model, with all that is wrong in it. No other resource is consulted.

mod access_log;
mod action;
mod address;
mod api;
mod auth;
mod connections;
mod custom_domain;
mod fleet;
pub mod gateway;
mod route;
mod secret;
mod service;
mod shadow;
mod static_route;
mod telemetry;
mod tls;
mod tunnel;
mod upstream;
pub mod workload;

use std::{collections::BTreeSet, time::Duration};

pub use custom_domain::{CustomDomain, DEDICATED_LABEL, Dedicated};
pub use fleet::Fleet;
pub use route::{Claims, FleetChoice, PathRules, Route};
pub use secret::{Grant, Secret};
pub use service::{AppProtocol, Service, ServicePort, Slice};
pub use tls::held_check;

use crate::{
    model::{ClientCheck, Labels, Name, Rule, SecretUse, is_dns_label},
    resources::{FieldPath, Findings, Key, Kind, Object, Spec, route::ObjectRef, secret as written},
    text::quoted,
};

pub enum Compiled {
    Fleet(Box<Fleet>),
    CustomDomain(CustomDomain),
    Route(Route),
    Namespace(Supporting<Labels>),
    Service(Supporting<Service>),
    Slice(Supporting<Slice>),
    Secret(Secret),
    ConfigMap(Secret),
    Class(Supporting<gateway::Class>),
    Gateway(Supporting<Box<gateway::Gateway>>),
    ListenerSet(Supporting<gateway::ListenerSet>),
    TlsPolicy(Supporting<gateway::TlsPolicy>),
    /// `None` if it cannot be read, and so grants nothing.
    Grant(Option<Grant>),
}

/// A resource that is used whole or not at all.
pub struct Supporting<T> {
    pub value: Option<T>,
    pub findings: Findings,
}

impl<T> Supporting<T> {
    fn new(object: &Object, build: impl FnOnce(&mut Findings) -> Option<T>) -> Self {
        let mut findings = object.findings.clone();
        let value = if findings.is_refused() { None } else { build(&mut findings) };
        Self { value: value.filter(|_| !findings.is_refused()), findings }
    }
}

/// Where resources come from, which decides what some of their fields mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Platform {
    #[default]
    Files,
    Kubernetes,
}

pub fn compile(object: &Object, platform: Platform) -> Compiled {
    let (spec, findings) = object.decode();
    let object = &Object { findings, ..object.clone() };
    match &spec {
        Spec::EnvoyFleet(spec) => Compiled::Fleet(fleet::compile(object, spec, platform).into()),
        Spec::CustomDomain(spec) => Compiled::CustomDomain(custom_domain::compile(object, spec, platform)),
        Spec::Api(spec) => Compiled::Route(with_rivals(api::compile(object, spec), object, platform)),
        Spec::StaticRoute(spec) => Compiled::Route(with_rivals(static_route::compile(object, spec), object, platform)),
        Spec::Secret(secret) => Compiled::Secret(Secret::new(object, secret)),
        Spec::ConfigMap(written) => {
            let plain = written::Secret { string_data: written.data.clone(), data: Default::default() };
            Compiled::ConfigMap(Secret::new(object, &plain))
        }
        Spec::GatewayClass(spec) => {
            Compiled::Class(Supporting::new(object, |_| Some(gateway::Class::new(spec.as_ref()?))))
        }
        Spec::Gateway(spec) => Compiled::Gateway(Supporting::new(object, |findings| {
            gateway::Gateway::new(object, spec.as_ref()?, findings).map(Box::new)
        })),
        Spec::ListenerSet(spec) => Compiled::ListenerSet(Supporting::new(object, |findings| {
            gateway::ListenerSet::new(object, spec.as_ref()?, findings)
        })),
        Spec::BackendTlsPolicy(spec) => Compiled::TlsPolicy(gateway::TlsPolicy::compile(object, spec.as_ref())),
        Spec::HttpRoute(spec) => Compiled::Route(with_rivals(gateway::route(object, spec), object, platform)),
        Spec::GrpcRoute(spec) => Compiled::Route(with_rivals(gateway::route(object, spec), object, platform)),
        Spec::TlsRoute(spec) => Compiled::Route(with_rivals(gateway::route(object, spec), object, platform)),
        Spec::ReferenceGrant(spec) => Compiled::Grant((!object.findings.is_refused()).then(|| Grant(spec.clone()))),
        Spec::Namespace => Compiled::Namespace(Supporting::new(object, |_| Some(object.labels.clone()))),
        Spec::Service(service) => {
            Compiled::Service(Supporting::new(object, |findings| service::service(object, service, findings)))
        }
        Spec::EndpointSlice(slice) => {
            Compiled::Slice(Supporting::new(object, |findings| service::slice(object, slice, findings)))
        }
    }
}

/// What a resource needs before it can serve, for a source that fetches Secrets on demand.
pub fn secrets_used_by(object: &Object) -> BTreeSet<SecretUse> {
    // In a route, every field that leads to one has this word, unless an escape hides it. The others are spared a compile.
    let may_use_any = match object.key().kind {
        Kind::Api | Kind::StaticRoute => {
            object.content.to_ascii_lowercase().contains("secret") || object.content.contains(r"\\")
        }
        other => other.is_ours(),
    };
    let of_tls = |certificates: Vec<Name>, check: Option<ClientCheck>| {
        let roots = check.and_then(|check| Some(SecretUse::Roots(check.validation()?.roots.clone())));
        certificates.into_iter().map(SecretUse::Certificate).chain(roots).collect()
    };
    match may_use_any.then(|| compile(object, Platform::Kubernetes)) {
        Some(Compiled::Route(route)) => route.claims.rules().flat_map(Rule::secrets).cloned().collect(),
        Some(Compiled::Fleet(fleet)) => {
            let certificates = fleet.tls.certificates.into_iter().map(|(name, _)| name);
            of_tls(certificates.chain(fleet.tls.default_certificate).collect(), fleet.tls.check)
        }
        Some(Compiled::CustomDomain(domain)) => of_tls(Vec::from_iter(domain.certificate), domain.check),
        _ => BTreeSet::new(),
    }
}

/// The Secrets and ConfigMaps that an object of Gateway API names.
pub fn keys_named_by(object: &Object) -> BTreeSet<Key> {
    let may_name_any = matches!(object.key().kind, Kind::Gateway | Kind::ListenerSet | Kind::BackendTlsPolicy);
    let references = match may_name_any.then(|| compile(object, Platform::Kubernetes)) {
        Some(Compiled::Gateway(Supporting { value: Some(gateway), .. })) => gateway.references(),
        Some(Compiled::ListenerSet(Supporting { value: Some(set), .. })) => {
            set.listeners.into_iter().flat_map(|it| it.certificates).collect()
        }
        Some(Compiled::TlsPolicy(Supporting { value: Some(policy), .. })) => policy.authorities,
        _ => Vec::new(),
    };
    references.into_iter().filter_map(|reference| reference.target.ok()).collect()
}

fn with_rivals(mut route: Route, object: &Object, platform: Platform) -> Route {
    for rival in &object.rivals {
        if let Compiled::Route(rival) = compile(rival, platform) {
            route.close_with(&rival);
        }
    }
    route
}

/// A name that Kubernetes would allow for a Service or a namespace.
fn label<'a>(text: &'a str, at: FieldPath, findings: &mut Findings) -> Option<&'a str> {
    if text.len() <= 63 && is_dns_label(text) {
        return Some(text);
    }
    findings
        .invalid(at, format!("{} is not a valid name; use up to 63 lower-case letters, digits and `-`", quoted(text)))
}

fn reference(reference: &ObjectRef, kind: &str, at: &FieldPath, findings: &mut Findings) -> Option<Name> {
    let namespace = label(&reference.namespace, at.key("namespace"), findings)?;
    if reference.name.len() > 253 || !reference.name.split('.').all(is_dns_label) {
        let message = format!("{} is not a valid name; copy the {kind}'s metadata.name", quoted(&reference.name));
        return findings.invalid(at.key("name"), message);
    }
    Some(Name::new(namespace, &reference.name))
}

/// `None` if the part is faulty, and `Some(None)` if it is absent.
fn optional<W, T>(written: Option<W>, build: impl FnOnce(W) -> Option<T>) -> Option<Option<T>> {
    written.map_or(Some(None), |written| build(written).map(Some))
}

fn is_plain_text(text: &str) -> bool {
    const MAX_TEXT_LEN: usize = 4096;
    (1..=MAX_TEXT_LEN).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Every item, if none is missing. Unlike `collect`, it runs to the end, so each fault is found.
fn all<T>(items: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    items.collect::<Vec<_>>().into_iter().collect()
}

/// Reads a duration as Gateway API writes it. The outer `None` means that it is refused.
fn duration(text: Option<&str>, at: FieldPath, findings: &mut Findings) -> Option<Option<Duration>> {
    optional(text, |text| {
        let millis = text.parse::<gateway_api::Duration>().ok().and_then(|it| u64::try_from(it.as_millis()).ok());
        millis.map(Duration::from_millis).or_else(|| {
            findings.invalid(at, format!("{} is not a duration; write one such as `500ms` or `1m30s`, in whole numbers of `h`, `m`, `s` and `ms`", quoted(text)))
        })
    })
}
