//! Answers an Ingress's questions about other resources, and records that its plan depends on them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    api::{Key, Kind, Reason, Refusal},
    common::{
        Name,
        text::{listed, quoted},
    },
    compile::{
        Fleet,
        ingress::{PortRef, ServiceBackend, ServiceRef, Surroundings, config_map::ControllerConfig},
    },
    engine::{placement::Dependency, plan::Planner, restrictions::BackendRestrictions},
    ir::{Backend, Certificate, Discovery, Port, SecretRef},
};

pub struct Lookups<'a> {
    pub planner: &'a Planner<'a>,
    pub ingress: &'a Key,
    pub fleet: &'a Fleet,
    pub dependencies: &'a mut BTreeSet<Dependency>,
}

impl Lookups<'_> {
    /// Returns the fleet's ConfigMap of ingress-nginx, if it names one.
    pub fn controller_config(&mut self) -> Option<Result<ControllerConfig, Refusal>> {
        self.depend_on_config_map(&self.fleet.scope.adoption.config_map.as_ref()?.name);
        self.planner.inputs.secrets.controller_config(self.fleet)
    }

    fn depend_on_config_map(&mut self, name: &Name) {
        self.dependencies.extend([Dependency::ConfigMap(name.clone()), Dependency::Grants(name.namespace.clone())]);
    }

    fn is_assumed(&self, refusal: &Refusal) -> bool {
        let is_missing = [Reason::SecretNotFound, Reason::ConfigMapNotFound].contains(&refusal.reason);
        is_missing && self.planner.inputs.options.assumes_references
    }

    fn port(&self, ServiceRef { name, port }: &ServiceRef) -> Result<Port, Refusal> {
        let (services, options) = (self.planner.inputs.services, self.planner.inputs.options);
        let ports = || services.ports(name).iter().filter(|it| !it.is_udp);
        let found = match port {
            PortRef::Number(number) => return Ok(*number),
            PortRef::Name(wanted) => ports().find(|it| it.name == *wanted),
            PortRef::First => ports().min_by_key(|it| it.index),
        };
        let message = match (found, port) {
            (Some(found), _) => return Ok(found.number),
            (None, _) if !services.exists(name) && options.assumes_references => return Ok(Port::HTTP),
            (None, PortRef::Name(wanted)) if ports().next().is_some() => {
                format!(
                    "Service {name} has no TCP port named {}; name one of its ports ({}), or add it",
                    quoted(wanted),
                    listed(ports().map(|it| &it.name), "and")
                )
            }
            (None, _) => format!(
                "Service {name} does not exist, or has no port to look up; create it, or write the port's number"
            ),
        };
        Err(Refusal::without_field(Reason::BackendNotFound, message))
    }
}

impl Surroundings for Lookups<'_> {
    fn service(&mut self, service: &ServiceRef) -> Result<ServiceBackend, Refusal> {
        self.dependencies.insert(Dependency::Service(service.name.clone()));
        let (services, port) = (self.planner.inputs.services, self.port(service)?);
        let backend = Backend::Service(service.name.clone(), port);
        self.permit(&backend)?;
        let cluster_ip = services.port(&service.name, port, false).and_then(|it| it.cluster_ip);
        Ok(ServiceBackend {
            service: service.name.clone(),
            port,
            cluster_ip,
            wants_http2: services.wants_http2(&backend),
        })
    }

    fn has_endpoints(&mut self, backend: &ServiceBackend) -> bool {
        self.dependencies.insert(Dependency::Endpoints(backend.service.clone()));
        self.planner.inputs.options.assumes_endpoints
            || self.planner.inputs.services.discovery(&backend.backend().into(), self.fleet.settings.ip_family)
                != Discovery::Endpoints(Vec::new())
    }

    fn permit(&mut self, backend: &Backend) -> Result<(), Refusal> {
        let restrictions = BackendRestrictions {
            options: self.planner.inputs.options,
            fleet: Some(self.fleet),
            route_namespace: &self.ingress.name.namespace,
        };
        self.planner.problem_with(&backend.clone().into(), &restrictions, self.dependencies).map_or(Ok(()), Err)
    }

    fn check_secret(&mut self, secret: &SecretRef) -> Result<(), Refusal> {
        match self.planner.check_secret(secret, self.ingress, self.dependencies) {
            Err(refusal) if self.is_assumed(&refusal) => Ok(()),
            checked => checked,
        }
    }

    fn certificate(&mut self, secret: &Name) -> (Option<Arc<Certificate>>, Option<Refusal>) {
        let fault = self.check_secret(&SecretRef::Certificate(secret.clone())).err();
        let is_permitted = fault.as_ref().is_none_or(|it| it.reason != Reason::RefNotPermitted);
        (self.planner.inputs.secrets.last_good_certificate(secret).filter(|_| is_permitted).cloned(), fault)
    }

    fn config_map(&mut self, name: &Name, is_of_fleet: bool) -> Result<BTreeMap<String, String>, Refusal> {
        self.depend_on_config_map(name);
        let user = if is_of_fleet { &self.fleet.rank.key } else { self.ingress };
        match self.planner.inputs.secrets.entries(user, &Key { kind: Kind::ConfigMap, name: name.clone() }) {
            Err(refusal) if self.is_assumed(&refusal) => Ok(BTreeMap::new()),
            entries => entries,
        }
    }
}
