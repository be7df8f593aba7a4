//! `fleetgate generate` wraps an OpenAPI document in an API manifest.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use tracing::{error, warn};

use super::{
    offline::namespace,
    outcome::{Outcome, UsageError},
    output,
};
use crate::{
    api::{Kind, Object, Origin, options, read_document, yaml},
    common::{
        FleetId, is_dns_label,
        text::{quoted, split_port},
    },
    compile::{Compiled, Platform, compile},
    openapi::{
        bundle::{Sources, bundle},
        overlay,
    },
};

/// kubectl copies a manifest into an annotation, and these leave room for the other annotations and metadata.
const MAX_CLIENT_SIDE_BYTES: usize = 250 << 10;
const MAX_STORED_BYTES: usize = 1500 << 10;
const MAX_NAME_LEN: usize = 63;

#[derive(clap::Args)]
pub struct Args {
    /// The document, as YAML or JSON [default: the one that the first overlay extends]
    #[arg(required_unless_present = "overlay")]
    openapi: Option<PathBuf>,
    /// The name of the API [default: from the document's title]
    #[arg(long, env = "FLEETGATE_NAME", value_parser = name)]
    name: Option<String>,
    /// The namespace of the API [default: none, so that kubectl's applies]
    #[arg(long, value_parser = namespace)]
    namespace: Option<String>,
    /// The fleet of the API, as `<name>.<namespace>` [default: none, so that fleetgate chooses]
    #[arg(long, env = "FLEETGATE_FLEET", value_name = "ID")]
    fleet: Option<FleetId>,
    #[command(flatten)]
    edits: EditArgs,
}

#[derive(Clone, clap::Args)]
pub struct EditArgs {
    /// Send requests to this host instead of the document's own upstream
    #[arg(long, env = "FLEETGATE_UPSTREAM", value_name = "[SCHEME://]HOST[:PORT]", value_parser = host_upstream)]
    upstream: Option<Value>,
    /// Send requests to this Kubernetes Service instead of the document's own upstream
    #[arg(long, env = "FLEETGATE_SERVICE", value_name = "[NAMESPACE/]NAME[:PORT]", value_parser = service_upstream, conflicts_with = "upstream")]
    service: Option<Value>,
    /// Apply this OpenAPI overlay to the document; repeat the flag for several
    #[arg(long, value_name = "FILE")]
    overlay: Vec<PathBuf>,
}

fn name(text: &str) -> Result<String, String> {
    let is_valid = text.len() <= 253 && text.split('.').all(is_dns_label);
    if is_valid { Ok(text.to_owned()) } else { Err("use lower-case letters, digits, `-` and `.`".to_owned()) }
}

fn with_port(text: &str, default_port: u16) -> Result<(&str, u16), String> {
    let (rest, port) = split_port(text);
    let Some(port) = port.strip_prefix(':') else { return Ok((text, default_port)) };
    Ok((rest, port.parse().ok().filter(|port| *port > 0).ok_or(format!("{} is not a port", quoted(port)))?))
}

fn host_upstream(text: &str) -> Result<Value, String> {
    let (scheme, authority) = text.split_once("://").unwrap_or(("http", text));
    let authority = authority.trim_end_matches('/');
    if !matches!(scheme, "http" | "https") || authority.contains(['/', '@', '?']) {
        return Err("write a host and a port, such as `http://127.0.0.1:9000`, with no path".to_owned());
    }
    let (hostname, port) = with_port(authority, if scheme == "https" { 443 } else { 80 })?;
    let host = json!({"hostname": hostname, "port": port});
    Ok(if scheme == "https" { json!({"host": host, "tls": {}}) } else { json!({"host": host}) })
}

fn service_upstream(text: &str) -> Result<Value, String> {
    let (service, port) = with_port(text, 80)?;
    Ok(match service.split_once('/') {
        Some((namespace, name)) => json!({"service": {"name": name, "namespace": namespace, "port": port}}),
        None => json!({"service": {"name": service, "port": port}}),
    })
}

impl EditArgs {
    pub fn is_empty(&self) -> bool {
        self.upstream.is_none() && self.service.is_none() && self.overlay.is_empty()
    }

    /// Loads the document, inlines its references and applies these edits. `namespace` is the default for `--service`.
    pub fn load(&self, path: &Path, namespace: Option<&str>, sources: &mut Sources) -> anyhow::Result<Value> {
        let mut document = bundle(path, sources)?;
        for path in &self.overlay {
            let unmatched =
                overlay::apply(sources.read(path)?.2, &mut document).with_context(|| path.display().to_string())?;
            unmatched.iter().for_each(|target| warn!("{}: {target}", path.display()));
        }
        let Some(mut upstream) = self.upstream.clone().or(self.service.clone()) else { return Ok(document) };
        if let Some(Value::Object(service)) = upstream.get_mut("service") {
            service.entry("namespace").or_insert(namespace.unwrap_or("default").into());
        }
        let root = document.as_object_mut().map(|root| root.entry(options::KEY).or_insert(Value::Null));
        let Some(block) = root.filter(|it| it.is_null() || it.is_object()) else {
            bail!("`{}` is not a mapping; correct it", options::KEY)
        };
        if let Some(rewrite) = block.pointer("/upstream/rewrite") {
            upstream["rewrite"] = rewrite.clone();
        }
        block["upstream"] = upstream;
        block.as_object_mut().into_iter().for_each(|it| it.retain(|key, _| key != "upstreams" && key != "redirect"));
        Ok(document)
    }
}

/// A manifest serializes its fields in the order in which people write them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    api_version: &'static str,
    kind: &'static str,
    metadata: Value,
    spec: Value,
}

impl Manifest {
    pub fn new(kind: Kind, name: &str, spec: Value) -> Self {
        Self { api_version: kind.api_version(), kind: kind.as_str(), metadata: json!({"name": name}), spec }
    }

    pub fn object(&self, origin: Origin) -> anyhow::Result<Object> {
        read_document(&json!(self), origin).ok().flatten().context("the manifest cannot be read back")
    }
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let mut sources = Sources::default();
    let path = args.openapi.clone().map_or_else(|| extended_by(&args.edits.overlay[0], &mut sources), Ok)?;
    let document = args.edits.load(&path, args.namespace.as_deref(), &mut sources)?;
    // An unchanged document is embedded as it was written, which keeps the author's order and comments.
    let (_, written, as_written) = sources.read(&path)?;
    let text = if *as_written == document { written.to_owned() } else { yaml::write(&document)? };

    let name = args.name.clone().or_else(|| name_from(document["info"]["title"].as_str()?));
    let name = name.ok_or(UsageError("the document has no title to make a name from; pass --name".to_owned()))?;
    let mut manifest = Manifest::new(Kind::Api, &name, json!({"spec": text}));
    args.namespace.iter().for_each(|namespace| manifest.metadata["namespace"] = json!(namespace));
    args.fleet
        .iter()
        .for_each(|FleetId(id)| manifest.spec["fleet"] = json!({"name": &*id.name, "namespace": &*id.namespace}));
    output::print(&yaml::write(&manifest)?)?;
    match json!(manifest).to_string().len() {
        MAX_STORED_BYTES.. => warn!(
            "a cluster stores objects of at most about 1.5 MiB, so this API can only be served from files; for a cluster, \
             split its paths among several APIs"
        ),
        MAX_CLIENT_SIDE_BYTES.. => warn!(
            "plain `kubectl apply` fails for a manifest above 256 KiB; apply this one with `kubectl apply --server-side`"
        ),
        _ => {}
    }

    let Compiled::Route(mut route) = compile(&manifest.object(Origin::default())?, Platform::Files) else {
        return Ok(Outcome::Fine);
    };
    route.findings.tidy(50);
    route.findings.warnings.iter().for_each(|it| warn!("{}: {}", it.field, it.message));
    route.findings.refusals.iter().for_each(|it| error!("this API would be refused: {}: {}", it.field, it.message));
    Ok(Outcome::fine_if(!route.findings.is_refused()))
}

fn extended_by(overlay: &Path, sources: &mut Sources) -> anyhow::Result<PathBuf> {
    let Some(extended) = sources.read(overlay)?.2["extends"].as_str() else {
        bail!(UsageError(format!("{} has no `extends`; pass the OpenAPI document as an argument", overlay.display())));
    };
    ensure!(
        !extended.contains("://"),
        "{} is a URL, and fleetgate does not fetch URLs; download the document, and name the file",
        quoted(extended)
    );
    Ok(overlay.with_file_name(extended))
}

pub fn name_from(title: &str) -> Option<String> {
    let words: Vec<_> = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").to_ascii_lowercase().chars().take(MAX_NAME_LEN).collect();
    Some(name.trim_end_matches('-').to_owned()).filter(|name| !name.is_empty())
}
