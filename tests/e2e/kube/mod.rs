//! These tests run `fleetgate serve --kube` against a real API server.

mod admission;
mod apis;
mod availability;
mod cert_manager;
mod chart;
mod crds;
mod docs;
mod domains;
mod gateway;
mod identity;
mod ingress;
mod install;
mod node;
mod operating;
mod pods;
mod policies;
mod revisions;
mod secrets;
mod status;
mod tunnels;
mod workloads;

use std::{fs, os::unix::fs::symlink, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::harness::{
    json::{items, text},
    manifest::*,
    *,
};

/// Starts a backend outside loopback, because the API server refuses loopback addresses in EndpointSlices and fleetgate
/// refuses them in routes.
fn backend(name: &str) -> Backend {
    Backend::start_at(name, "192.0.2.10:0")
}

fn namespace(name: &str) -> String {
    document("Namespace", name, "", "")
}

const IDENTITY_MOUNT: &str = "/var/run/fleetgate";

/// Fills or refreshes the pod's projected volume as a kubelet would, by swapping one link.
fn project_identity(cluster: &Cluster, fleet: &str, pod: &Value, volume: &Path) {
    let namespace = fleet.find(" -n ").map_or("", |at| &fleet[at..]);
    let (sources, fresh) = (&pod["volumes"][1]["projected"]["sources"], tempfile::tempdir_in(volume).unwrap().keep());
    let put = |name: &str, content: &str| {
        fs::write(fresh.join(name), content.replace(IDENTITY_MOUNT, volume.to_str().unwrap())).unwrap();
        _ = symlink(Path::new("..data").join(name), volume.join(name));
    };
    for (name, encoded) in
        cluster.get(&format!("secret {}{namespace}", text(&sources[0]["secret"]["name"])))["data"].as_object().unwrap()
    {
        put(name, str::from_utf8(&BASE64_STANDARD.decode(text(encoded)).unwrap()).unwrap());
    }
    if let Some(token) = sources.get(1).map(|source| &source["serviceAccountToken"]) {
        let asking = format!(
            "create token {} --audience {}{namespace}",
            text(&pod["serviceAccountName"]),
            text(&token["audience"])
        );
        put(text(&token["path"]), cluster.kubectl(&asking).trim());
    }
    symlink(&fresh, volume.join("..next"))
        .and_then(|()| fs::rename(volume.join("..next"), volume.join("..data")))
        .unwrap();
}

/// Starts Envoy as a kubelet would: from the fleet's ConfigMap, with its container's arguments.
fn start_pod(cluster: &Cluster, fleet: &str) -> (Envoy, Value) {
    let pod = cluster.await_object(&format!("deployment {fleet}"), Value::is_object)["spec"]["template"]["spec"].take();
    let (container, item) = (&pod["containers"][0], &pod["volumes"][0]["configMap"]["items"][0]);
    let bootstrap = text(&cluster.get(&format!("configmap {fleet}"))["data"][text(&item["key"])]).to_owned();
    let volume = tempfile::TempDir::new().unwrap();
    let bootstrap = bootstrap.replace(IDENTITY_MOUNT, volume.path().to_str().unwrap());
    fs::write(volume.path().join(text(&item["path"])), &bootstrap).unwrap();
    if let Some(mount) = container["volumeMounts"].get(1) {
        assert_eq!(mount["mountPath"], IDENTITY_MOUNT);
        project_identity(cluster, fleet, &pod, volume.path());
    }

    let mount = text(&container["volumeMounts"][0]["mountPath"]);
    let args = container["args"].as_array().unwrap().iter();
    let args = args.map(|arg| {
        text(arg)
            .replace(mount, volume.path().to_str().unwrap())
            .replace("$(POD_NAME)", "pod-1")
            .replace("$(POD_ZONE)", "")
    });
    let port = container["ports"][0]["containerPort"].as_u64().unwrap().try_into().unwrap();
    let socket = serde_saphyr::from_str::<Value>(&bootstrap).unwrap()["admin"]["address"]["pipe"]["path"].take();
    (Envoy::with_admin_socket(envoy_binary().args(args).args(["--concurrency", "1"]), port, text(&socket), volume), pod)
}

/// Tells whether a request asks only for fleetgate's own store of revisions.
fn is_of_the_store(uri: &str) -> bool {
    uri.contains("labelSelector=fleetgate.dev%2Frevisions")
}

/// Starts a controller whose managed pods have the sidecar, and reach the controller through `link`.
fn controller_with_sidecar(cluster: &Cluster, link: &Link) -> Gate {
    let gate = cluster.admitting_controller(&[
        "--xds-advertise",
        &link.address.to_string(),
        "--validator-image",
        "fleetgate:test",
    ]);
    link.lead_to(gate.xds_port());
    gate
}
