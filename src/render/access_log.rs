//! Access logs, which always go to Envoy's stdout.

use envoy_types::pb::{
    envoy::{
        config::{
            accesslog::v3::{self as envoy, access_log::ConfigType},
            core::v3::{SubstitutionFormatString, substitution_format_string::Format},
        },
        extensions::access_loggers::stream::v3::{StdoutAccessLog, stdout_access_log::AccessLogFormat},
    },
    google::protobuf::{Struct, Value, value::Kind},
};
use prost::Message;

use super::{config_core::inline, wire::any_of_bytes};
use crate::ir::AccessLog;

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
