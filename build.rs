//! Generates our own gRPC services, lists the console's files, and extracts the Envoy descriptors that `render` decodes with.

use std::{
    collections::BTreeSet,
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
};

use prost::Message;
use prost_types::FileDescriptorSet;

const CONSOLE: &str = "src/admin/console";
const ENVOY_TYPES: &str = "envoy-types";
const ENVOY_TYPES_VERSION: &str = "0.7.7";
const DESCRIPTORS_IN_CRATE: &str = "src/generated/types.bin";
const DESCRIPTORS_OVERRIDE: &str = "FLEETGATE_ENVOY_DESCRIPTORS";

/// Every file whose messages we send is under one of these, or is imported by one that is.
const DESCRIBED: &[&str] = &[
    "envoy/extensions/filters/http/rbac/",
    "envoy/extensions/filters/http/header_mutation/",
    "envoy/extensions/filters/http/header_to_metadata/",
    "envoy/extensions/filters/http/set_metadata/",
    "envoy/extensions/filters/http/credential_injector/",
    "envoy/extensions/filters/http/ratelimit/",
    "envoy/extensions/filters/http/compressor/",
    "envoy/extensions/filters/http/custom_response/",
    "envoy/extensions/filters/http/body_size_limit/",
    "envoy/extensions/filters/http/fault/",
    "envoy/extensions/filters/http/stateful_session/",
    "envoy/extensions/compression/",
    "envoy/extensions/filters/udp/udp_proxy/v3/",
    "envoy/extensions/http/custom_response/",
    "envoy/extensions/http/stateful_session/",
    "envoy/extensions/http/injected_credentials/generic/",
    "envoy/extensions/http/original_ip_detection/xff/",
    "envoy/extensions/matching/input_matchers/ip/",
    "envoy/extensions/transport_sockets/proxy_protocol/",
    "envoy/extensions/transport_sockets/raw_buffer/",
    "envoy/config/trace/v3/opentelemetry",
    "envoy/config/cluster/v3/",
    "envoy/config/endpoint/v3/",
    "envoy/config/listener/v3/",
    "envoy/config/route/v3/",
    "envoy/extensions/access_loggers/stream/",
    "envoy/extensions/common/matching/",
    "envoy/extensions/filters/common/matcher/action/",
    "envoy/extensions/filters/http/buffer/",
    "envoy/extensions/filters/http/composite/",
    "envoy/extensions/filters/http/upstream_codec/",
    "envoy/extensions/retry/host/previous_hosts/",
    "envoy/extensions/filters/http/cors/",
    "envoy/extensions/filters/http/ext_authz/",
    "envoy/extensions/filters/http/ext_proc/",
    "envoy/extensions/filters/http/jwt_authn/",
    "envoy/extensions/filters/http/local_ratelimit/",
    "envoy/extensions/filters/http/oauth2/",
    "envoy/extensions/transport_sockets/tls/v3/",
    "envoy/extensions/upstreams/http/v3/",
    "envoy/extensions/filters/listener/proxy_protocol/",
    "envoy/extensions/filters/listener/tls_inspector/",
    "envoy/extensions/matching/common_inputs/network/",
    "envoy/extensions/filters/http/lua/",
    "envoy/extensions/http/early_header_mutation/",
    "envoy/type/matcher/v3/",
    "envoy/extensions/filters/http/router/",
    "envoy/extensions/filters/network/tcp_proxy/",
    "envoy/extensions/filters/network/http_connection_manager/",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    println!("cargo::rerun-if-env-changed={DESCRIPTORS_OVERRIDE}");
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);

    let admin = protox::compile(["fleetgate/admin/v1/admin.proto"], ["proto"])?;
    fs::write(out_dir.join("admin_descriptors.bin"), admin.encode_to_vec())?;
    let as_json = "#[derive(serde::Serialize, serde::Deserialize)] \
                   #[serde(rename_all = \"camelCase\", default, deny_unknown_fields)]";
    tonic_prost_build::configure().type_attribute(".fleetgate.admin.v1", as_json).compile_fds(admin)?;
    tonic_prost_build::configure()
        .skip_debug([".fleetgate.identity.v1.RenewResponse"])
        .compile_fds(protox::compile(["fleetgate/identity/v1/identity.proto"], ["proto"])?)?;
    fs::write(out_dir.join("console_files.rs"), console_files()?)?;

    let descriptors = find_envoy_descriptors()?.canonicalize()?;
    // The golden tests also decode the resources that `render` never prints, such as those of tunnels.
    println!("cargo::rustc-env=ALL_ENVOY_DESCRIPTORS={}", descriptors.display());
    let all = FileDescriptorSet::decode(&*fs::read(descriptors)?)?;
    fs::write(out_dir.join("envoy_descriptors.bin"), described(all).encode_to_vec())?;
    Ok(())
}

/// An array of each file's name and text.
fn console_files() -> Result<String, Box<dyn Error>> {
    println!("cargo::rerun-if-changed={CONSOLE}");
    let mut entries = BTreeSet::new();
    for entry in fs::read_dir(CONSOLE)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if [".html", ".css", ".js", ".svg"].iter().any(|ending| name.ends_with(ending)) {
            entries.insert(format!(
                r#"("{name}", include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/{CONSOLE}/{name}"))),"#
            ));
        }
    }
    Ok(format!("[{}]", String::from_iter(entries)))
}

/// envoy-types ships its descriptors but does not export them, so we look where Cargo unpacked it.
fn find_envoy_descriptors() -> Result<PathBuf, String> {
    if let Some(path) = env::var_os(DESCRIPTORS_OVERRIDE) {
        return Ok(path.into());
    }
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let registries = cargo_home.and_then(|home| fs::read_dir(home.join("registry/src")).ok()).into_iter().flatten();
    registries
        .flatten()
        .map(|registry| registry.path().join(format!("{ENVOY_TYPES}-{ENVOY_TYPES_VERSION}")))
        .chain([Path::new("vendor").join(ENVOY_TYPES)])
        .map(|unpacked| unpacked.join(DESCRIPTORS_IN_CRATE))
        .find(|path| path.is_file())
        .ok_or_else(|| {
            format!("cannot find {DESCRIPTORS_IN_CRATE} of {ENVOY_TYPES}; set {DESCRIPTORS_OVERRIDE} to its path")
        })
}

fn described(mut all: FileDescriptorSet) -> FileDescriptorSet {
    // A file stands after its imports, so one pass from the end finds them all.
    let mut imported = BTreeSet::new();
    all.file.reverse();
    all.file.retain_mut(|file| {
        let is_needed = imported.contains(file.name()) || DESCRIBED.iter().any(|root| file.name().starts_with(root));
        if is_needed {
            imported.extend(file.dependency.iter().cloned());
            file.source_code_info = None;
        }
        is_needed
    });
    all.file.reverse();
    all
}
