//! Access logs: the fleet's own, which goes to Envoy's stdout, and the one that tells fleetgate about each request.

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        config::{
            accesslog::v3::{self as envoy, access_log::ConfigType},
            core::v3::{SubstitutionFormatString, substitution_format_string::Format},
        },
        extensions::access_loggers::{
            grpc::v3::{CommonGrpcAccessLogConfig, HttpGrpcAccessLogConfig},
            stream::v3::{StdoutAccessLog, stdout_access_log::AccessLogFormat},
        },
        r#type::{
            metadata::v3::{MetadataKey, MetadataKind, metadata_key, metadata_kind},
            tracing::v3::{CustomTag, custom_tag},
        },
    },
    google::protobuf::{Struct, Value, value::Kind},
};
use prost::Message;

use super::{
    config_core::{grpc_service, inline},
    filter_config::route_metadata,
    names::XDS_CLUSTER,
    wire::{any, any_of_bytes, duration},
};
use crate::ir::{AccessLog, GRPC_STATUS_HEADER, ORIGINAL_HOST_HEADER, ROUTE_TAG, Rule};

pub fn access_log(log: &AccessLog) -> envoy::AccessLog {
    let encoded = match log {
        AccessLog::Text(format) => logger(Format::TextFormatSource(inline(format.as_str()))),
        AccessLog::Json(entries) => entries
            .iter()
            .flat_map(|(key, format)| {
                let value = Value { kind: Some(Kind::StringValue(format.as_str().to_owned())) };
                logger(Format::JsonFormat(Struct { fields: [(key.clone(), value)].into() }))
            })
            .collect(),
    };
    let config = any_of_bytes("envoy.extensions.access_loggers.stream.v3.StdoutAccessLog", encoded);
    envoy::AccessLog {
        name: "envoy.access_loggers.stdout".to_owned(),
        config_type: Some(ConfigType::TypedConfig(config)),
        ..Default::default()
    }
}

fn logger(format: Format) -> Vec<u8> {
    let format = SubstitutionFormatString { format: Some(format), ..Default::default() };
    StdoutAccessLog { access_log_format: Some(AccessLogFormat::LogFormat(format)) }.encode_to_vec()
}

pub const ROUTE_METADATA: &str = "fleetgate.route";

/// Encodes the route metadata that names a rule's resource.
pub fn resource_part(rule: &Rule) -> Vec<u8> {
    route_metadata(ROUTE_METADATA, [("id", format!("{}/{}", rule.source.kind, rule.source.name).as_str())])
}

pub fn for_fleetgate() -> envoy::AccessLog {
    let path =
        vec![metadata_key::PathSegment { segment: Some(metadata_key::path_segment::Segment::Key("id".to_owned())) }];
    let resource = custom_tag::Metadata {
        kind: Some(MetadataKind { kind: Some(metadata_kind::Kind::Route(metadata_kind::Route {})) }),
        metadata_key: Some(MetadataKey { key: ROUTE_METADATA.to_owned(), path }),
        ..Default::default()
    };
    let common = CommonGrpcAccessLogConfig {
        log_name: "requests".to_owned(),
        grpc_service: Some(grpc_service(XDS_CLUSTER.to_owned(), None)),
        buffer_flush_interval: Some(duration(Duration::from_millis(250))),
        custom_tags: vec![CustomTag { tag: ROUTE_TAG.to_owned(), r#type: Some(custom_tag::Type::Metadata(resource)) }],
        ..Default::default()
    };
    let config = HttpGrpcAccessLogConfig {
        common_config: Some(common),
        additional_request_headers_to_log: vec![ORIGINAL_HOST_HEADER.to_owned()],
        additional_response_headers_to_log: vec![GRPC_STATUS_HEADER.to_owned()],
        additional_response_trailers_to_log: vec![GRPC_STATUS_HEADER.to_owned()],
    };
    let config = any("envoy.extensions.access_loggers.grpc.v3.HttpGrpcAccessLogConfig", &config);
    envoy::AccessLog {
        name: "envoy.access_loggers.http_grpc".to_owned(),
        config_type: Some(ConfigType::TypedConfig(config)),
        ..Default::default()
    }
}
