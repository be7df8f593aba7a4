//! Compiles one resource to the types of the IR, and reports everything that is wrong in it. No other resource is
//! consulted. Gateway API's kinds are in `gateway`, Kusk's route kinds in `kusk`, and `EnvoyFleet` in `fleet`.

mod credentials;
mod custom_domain;
mod fields;
pub mod fleet;
pub mod gateway;
pub mod ingress;
mod kusk;
mod platform;
pub mod policy;
mod route;
mod secret;
mod secret_refs;
mod service;
mod shadow;
mod supporting;

pub use self::{
    custom_domain::{CustomDomain, Dedicated},
    fleet::{
        Fleet,
        allowed_routes::{AllowedRoutes, Exclusion},
        tls::{ClientAuth, fallback_check},
        workload::DEDICATED_LABEL,
    },
    platform::Platform,
    route::{FleetChoice, ParentRef, PolicyRef, Route, RulesByHost, field_of},
    secret::{ReferenceGrant, Secret},
    secret_refs::{classes_named_by, keys_named_by, references_of, secrets_used_by},
    service::{AppProtocol, EndpointSlice, SERVICE_NAME_LABEL, Service, ServicePort},
    supporting::Supporting,
};
use crate::{
    api::{Findings, Object, Spec, secret as written},
    common::Labels,
};

pub enum Compiled {
    Fleet(Box<Fleet>),
    CustomDomain(CustomDomain),
    Route(Route),
    Policy(Box<policy::Policy>),
    Namespace(Supporting<Labels>),
    Service(Supporting<Service>),
    EndpointSlice(Supporting<EndpointSlice>),
    Secret(Secret),
    ConfigMap(Secret),
    IngressClass(ingress::IngressClass, Findings),
    GatewayClass(Supporting<gateway::GatewayClass>),
    Gateway(Supporting<Box<gateway::Gateway>>),
    ListenerSet(Supporting<gateway::ListenerSet>),
    BackendTlsPolicy(Supporting<gateway::BackendTlsPolicy>),
    /// The grant is `None` if it is invalid, and it then allows nothing.
    ReferenceGrant(Option<ReferenceGrant>),
}

pub fn compile(object: &Object, platform: Platform) -> Compiled {
    let (spec, findings) = object.decode();
    let object = &Object { findings, ..object.clone() };
    match &spec {
        Spec::EnvoyFleet(spec) => Compiled::Fleet(fleet::compile(object, spec, platform).into()),
        Spec::CustomDomain(spec) => Compiled::CustomDomain(custom_domain::compile(object, spec, platform)),
        Spec::Api(spec) => Compiled::Route(with_duplicates(kusk::api::compile(object, spec), object, platform)),
        Spec::StaticRoute(spec) => {
            Compiled::Route(with_duplicates(kusk::static_route::compile(object, spec), object, platform))
        }
        Spec::Ingress(spec) => Compiled::Route(with_duplicates(ingress::compile(object, spec), object, platform)),
        Spec::IngressClass(spec) => {
            let Supporting { value, findings } =
                Supporting::new(object, |findings| ingress::IngressClass::compile(object, spec.as_ref(), findings));
            Compiled::IngressClass(value.unwrap_or_else(|| ingress::IngressClass::refused(object)), findings)
        }
        Spec::RoutePolicy(spec) => policy_with_duplicates(policy::route_policy(object, spec), object, platform),
        Spec::BackendPolicy(spec) => policy_with_duplicates(policy::backend_policy(object, spec), object, platform),
        Spec::Secret(secret) => Compiled::Secret(Secret::new(object, secret)),
        Spec::ConfigMap(written) => {
            let plain = written::Secret { string_data: written.data.clone(), data: Default::default() };
            Compiled::ConfigMap(Secret::new(object, &plain))
        }
        Spec::GatewayClass(spec) => {
            Compiled::GatewayClass(Supporting::new(object, |_| Some(gateway::GatewayClass::new(spec.as_ref()?))))
        }
        Spec::Gateway(spec) => Compiled::Gateway(Supporting::new(object, |findings| {
            gateway::Gateway::new(object, spec.as_ref()?, findings).map(Box::new)
        })),
        Spec::ListenerSet(spec) => Compiled::ListenerSet(Supporting::new(object, |findings| {
            gateway::ListenerSet::new(object, spec.as_ref()?, findings)
        })),
        Spec::BackendTlsPolicy(spec) => {
            Compiled::BackendTlsPolicy(gateway::BackendTlsPolicy::compile(object, spec.as_ref()))
        }
        Spec::HttpRoute(spec) => Compiled::Route(with_duplicates(gateway::route(object, spec), object, platform)),
        Spec::GrpcRoute(spec) => Compiled::Route(with_duplicates(gateway::route(object, spec), object, platform)),
        Spec::Layer4Route(spec) => Compiled::Route(with_duplicates(gateway::route(object, spec), object, platform)),
        Spec::ReferenceGrant(spec) => {
            Compiled::ReferenceGrant((!object.findings.is_refused()).then(|| ReferenceGrant(spec.clone())))
        }
        Spec::Namespace => Compiled::Namespace(Supporting::new(object, |_| Some(object.labels.clone()))),
        Spec::Service(service) => {
            Compiled::Service(Supporting::new(object, |findings| service::service(object, service, findings)))
        }
        Spec::EndpointSlice(slice) => {
            Compiled::EndpointSlice(Supporting::new(object, |findings| service::slice(object, slice, findings)))
        }
    }
}

fn with_duplicates(mut route: Route, object: &Object, platform: Platform) -> Route {
    for duplicate in &object.duplicates {
        if let Compiled::Route(duplicate) = compile(duplicate, platform) {
            route.close_with(&duplicate);
        }
    }
    route
}

fn policy_with_duplicates(mut policy: policy::Policy, object: &Object, platform: Platform) -> Compiled {
    for duplicate in &object.duplicates {
        if let Compiled::Policy(duplicate) = compile(duplicate, platform) {
            policy.close_with(*duplicate);
        }
    }
    Compiled::Policy(policy.into())
}
