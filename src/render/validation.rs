//! Has Envoy show a route's requests to the validator, together with the rules that they must meet.

use envoy_types::pb::{
    envoy::{
        config::core::v3::{
            GrpcService,
            grpc_service::{EnvoyGrpc, TargetSpecifier},
        },
        extensions::filters::http::ext_proc::v3::{
            ExtProcOverrides, ExtProcPerRoute, ExternalProcessor, ProcessingMode, ext_proc_per_route::Override,
            processing_mode::HeaderSendMode,
        },
    },
    google::protobuf::Any,
};

use super::{
    any, bootstrap, duration,
    filters::{notes_on_route, on_route},
};
use crate::model::{Policy, ValidatorPlace};

pub const FILTER: &str = "fleetgate.validate";
pub const ROUTE_TYPE: &str = "envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute";

const RULES: &str = "rules";

fn mode(request_headers: HeaderSendMode) -> Option<ProcessingMode> {
    Some(ProcessingMode {
        request_header_mode: request_headers.into(),
        response_header_mode: HeaderSendMode::Skip.into(),
        ..Default::default()
    })
}

pub fn filter(place: ValidatorPlace) -> Any {
    let cluster = match place {
        ValidatorPlace::ControlPlane => bootstrap::XDS_CLUSTER,
        ValidatorPlace::Sidecar => bootstrap::VALIDATOR_CLUSTER,
    };
    let target = TargetSpecifier::EnvoyGrpc(EnvoyGrpc { cluster_name: cluster.to_owned(), ..Default::default() });
    let config = ExternalProcessor {
        grpc_service: Some(GrpcService { target_specifier: Some(target), ..Default::default() }),
        processing_mode: mode(HeaderSendMode::Skip),
        request_attributes: vec![format!("xds.route_metadata.filter_metadata['{FILTER}']['{RULES}']")],
        message_timeout: Some(duration(Policy::VALIDATION_TIMEOUT)),
        // The validator asks for a body only if it can check it, so other uploads still stream.
        allow_mode_override: true,
        ..Default::default()
    };
    any("envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor", &config)
}

pub fn route_part(rules: &str) -> Vec<u8> {
    let overrides = ExtProcOverrides { processing_mode: mode(HeaderSendMode::Send), ..Default::default() };
    let config = any(ROUTE_TYPE, &ExtProcPerRoute { r#override: Some(Override::Overrides(overrides)) });
    [on_route(FILTER, &config), notes_on_route(FILTER, [(RULES, rules)])].concat()
}
