//! The credentials with which an Envoy proves to fleetgate which fleet it belongs to. Envoy reads each file through
//! SDS, and so reloads it whenever a new one is renamed into place.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::ir::{Authentications, SERVER_NAME};

pub const IDENTITY_FILE: &str = "identity.pem";
pub const ROOTS_FILE: &str = "ca.crt";
pub const TOKEN_FILE: &str = "token";

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Mtls,
    Token,
}

impl Method {
    /// Prefers mTLS, because checking a certificate does not need the Kubernetes API server.
    pub fn preferred(allowed: Authentications) -> Self {
        if allowed.mtls { Self::Mtls } else { Self::Token }
    }
}

pub struct IdentityFiles {
    /// This is the path of the directory in Envoy's file system.
    pub directory: String,
    pub method: Method,
}

impl IdentityFiles {
    fn path(&self, file: &str) -> String {
        format!("{}/{file}", self.directory.trim_end_matches('/'))
    }

    pub(super) fn pointer_path(&self, secret: &str) -> String {
        self.path(&format!("sds-{secret}.json"))
    }

    fn reference(&self, secret: &str) -> Value {
        json!({"name": secret, "sds_config": {"path_config_source": {"path": self.pointer_path(secret)}}})
    }

    /// Returns the name and content of each SDS file. These only point to the files that hold the keys, and never
    /// change.
    pub fn pointers(&self) -> [(String, String); 2] {
        let file = |name| json!({"filename": self.path(name)});
        let credential = match self.method {
            Method::Mtls => (
                "identity",
                "tls_certificate",
                json!({"certificate_chain": file(IDENTITY_FILE), "private_key": file(IDENTITY_FILE)}),
            ),
            Method::Token => ("token", "generic_secret", json!({"secret": file(TOKEN_FILE)})),
        };
        [credential, ("roots", "validation_context", json!({"trusted_ca": file(ROOTS_FILE)}))].map(|(name, kind, content)| {
            let secret = json!({"@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret", "name": name, kind: content});
            (format!("sds-{name}.json"), format!("{:#}\n", json!({"resources": [secret]})))
        })
    }

    /// Adds TLS and the credentials to the xDS cluster. The server's certificate may also be for `host`, since a proxy
    /// in front of fleetgate has a certificate for that name.
    pub(super) fn secure(&self, cluster: &mut Value, host: &str) {
        let (host, is_address) = (host.trim_end_matches('.'), host.parse::<IpAddr>().is_ok());
        let names = [("DNS", SERVER_NAME), (if is_address { "IP_ADDRESS" } else { "DNS" }, host)];
        let names = names.map(|(kind, name)| json!({"san_type": kind, "matcher": {"exact": name}}));
        let mut common = json!({
            "tls_params": {"tls_maximum_protocol_version": "TLSv1_3"},
            "alpn_protocols": ["h2"],
            "combined_validation_context": {
                "default_validation_context": {"match_typed_subject_alt_names": names},
                "validation_context_sds_secret_config": self.reference("roots"),
            },
        });
        match self.method {
            Method::Mtls => common["tls_certificate_sds_secret_configs"] = json!([self.reference("identity")]),
            Method::Token => {
                let options = &mut cluster["typed_extension_protocol_options"]["envoy.extensions.upstreams.http.v3.HttpProtocolOptions"];
                options["http_filters"] = self.token_filters();
            }
        }
        let context = json!({"sni": if is_address { SERVER_NAME } else { host }, "common_tls_context": common});
        cluster["transport_socket"] =
            extension("envoy.transport_sockets.tls", "transport_sockets.tls.v3.UpstreamTlsContext", context);
    }

    /// Returns the filters that add the token. They run on the cluster, so that calls to the validator carry it too.
    fn token_filters(&self) -> Value {
        let credential = extension(
            "token",
            "http.injected_credentials.generic.v3.Generic",
            json!({"credential": self.reference("token")}),
        );
        json!([
            extension(
                "token",
                "filters.http.credential_injector.v3.CredentialInjector",
                json!({"overwrite": true, "credential": credential})
            ),
            extension("codec", "filters.http.upstream_codec.v3.UpstreamCodec", json!({})),
        ])
    }
}

pub(super) fn extension(name: &str, kind: &str, mut config: Value) -> Value {
    config["@type"] = format!("type.googleapis.com/envoy.extensions.{kind}").into();
    json!({"name": name, "typed_config": config})
}
