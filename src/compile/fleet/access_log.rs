//! A fleet's access log, and the formats that it defaults to.

use crate::{
    api::{
        FieldPath, Findings,
        fleet::{self as written, LogSyntax},
    },
    compile::fields::all,
    ir::AccessLog,
};

/// Kusk's default access log has 24 values. These are the 20 that follow [`OPENING_VALUES`], in the order of the text
/// format. The flag tells whether the text format puts the value in quotes.
const DEFAULT_VALUES: [(&str, &str, bool); 20] = [
    ("response_code", "%RESPONSE_CODE%", false),
    ("response_flags", "%RESPONSE_FLAGS%", false),
    ("response_code_details", "%RESPONSE_CODE_DETAILS%", false),
    ("connection_termination_details", "%CONNECTION_TERMINATION_DETAILS%", false),
    ("upstream_transport_failure_reason", "%UPSTREAM_TRANSPORT_FAILURE_REASON%", true),
    ("bytes_received", "%BYTES_RECEIVED%", false),
    ("bytes_sent", "%BYTES_SENT%", false),
    ("duration", "%DURATION%", false),
    ("upstream_service_time", "%RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)%", false),
    ("x_forwarded_for", "%REQ(X-FORWARDED-FOR)%", true),
    ("user_agent", "%REQ(USER-AGENT)%", true),
    ("request_id", "%REQ(X-REQUEST-ID)%", true),
    ("authority", "%REQ(:AUTHORITY)%", true),
    ("upstream_host", "%UPSTREAM_HOST%", true),
    ("upstream_cluster", "%UPSTREAM_CLUSTER%", false),
    ("upstream_local_address", "%UPSTREAM_LOCAL_ADDRESS%", false),
    ("downstream_local_address", "%DOWNSTREAM_LOCAL_ADDRESS%", false),
    ("downstream_remote_address", "%DOWNSTREAM_REMOTE_ADDRESS%", false),
    ("requested_server_name", "%REQUESTED_SERVER_NAME%", false),
    ("route_name", "%ROUTE_NAME%", false),
];

/// These four values open each line of the text format, as `[time] "method path protocol"`.
const OPENING_VALUES: [(&str, &str); 4] = [
    ("start_time", "%START_TIME%"),
    ("method", "%REQ(:METHOD)%"),
    ("path", "%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%"),
    ("protocol", "%PROTOCOL%"),
];

fn default_text() -> String {
    let [time, method, path, protocol] = OPENING_VALUES.map(|(_, format)| format);
    let rest = DEFAULT_VALUES.map(|(_, format, quote)| if quote { format!("\"{format}\"") } else { format.to_owned() });
    format!("[{time}] \"{method} {path} {protocol}\" {}\n", rest.join(" "))
}

pub fn compile(log: &written::AccessLog, findings: &mut Findings) -> Option<AccessLog> {
    match log.format {
        LogSyntax::Text => {
            let at = "spec.accesslog.text_template";
            let template = if log.text_template.is_empty() { default_text() } else { log.text_template.clone() };
            if !template.ends_with('\n') {
                findings.warn(
                    at,
                    "the template has no final newline, so log entries will run together; end it with a newline",
                );
            }
            findings.check(at, template.parse()).map(AccessLog::Text)
        }
        LogSyntax::Json => {
            let at = FieldPath::from("spec.accesslog.json_template");
            let entries: Vec<(&str, &str)> = if log.json_template.is_empty() {
                OPENING_VALUES.into_iter().chain(DEFAULT_VALUES.map(|(key, format, _)| (key, format))).collect()
            } else {
                log.json_template.iter().map(|(key, format)| (key.as_str(), format.as_str())).collect()
            };
            let parsed =
                entries.into_iter().map(|(key, it)| Some((key.to_owned(), findings.check(at.key(key), it.parse())?)));
            all(parsed).map(|entries| AccessLog::Json(entries.into_iter().collect()))
        }
    }
}
