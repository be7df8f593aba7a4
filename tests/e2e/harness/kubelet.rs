//! Implements a kubelet's port forwarding, so that a test can forward a port through the real API server.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::{
        Path, Request, State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
    routing::any,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinHandle,
};

use super::{Authority, Cluster, authority::serve};

const NODE: &str = "node-1";
const DATA_CHANNEL: u8 = 0;
const ERROR_CHANNEL: u8 = 1;

/// This map leads from a pod's name and port to the local address that serves them.
type Pods = Arc<Mutex<HashMap<(String, u16), String>>>;

pub struct Kubelet {
    pods: Pods,
    task: JoinHandle<()>,
}

impl Kubelet {
    pub fn join(cluster: &Cluster) -> Self {
        let pods = Pods::default();
        let router = Router::new().route("/portForward/{namespace}/{pod}", any(forward)).with_state(pods.clone());
        let (address, task) = serve(router, "192.0.2.1:0", Some((&Authority::new("node"), "192.0.2.1")));
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": address.ip()}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": address.port()}},
        });
        cluster.apply(
            &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}, "status": status}).to_string(),
        );
        Self { pods, task }
    }

    /// Creates a running fleetgate pod whose default admin port is forwarded to `admin`.
    pub fn run_pod(&self, cluster: &Cluster, namespace: &str, name: &str, admin: &str) {
        self.pods.lock().insert((name.to_owned(), 18001), admin.to_owned());
        let metadata = json!({"name": name, "namespace": namespace, "labels": {"app.kubernetes.io/name": "fleetgate"}});
        let spec = json!({"nodeName": NODE, "containers": [{"name": "fleetgate", "image": "fleetgate"}]});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": namespace}});
        cluster.apply(&format!(
            "{account}\n{}",
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        ));
        cluster.kubectl(&format!(
            r#"patch pod {name} -n {namespace} --subresource status -p {{"status":{{"phase":"Running"}}}}"#
        ));
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn forward(
    State(pods): State<Pods>,
    Path((_, pod)): Path<(String, String)>,
    upgrade: WebSocketUpgrade,
    request: Request,
) -> Response {
    let port: u16 = request.uri().query().unwrap().strip_prefix("port=").unwrap().parse().unwrap();
    let target = pods.lock()[&(pod, port)].clone();
    upgrade.protocols(["v4.channel.k8s.io"]).on_upgrade(async move |socket| _ = carry(socket, port, &target).await)
}

/// Forwards one connection. Each message starts with its channel's number, and each channel's first message holds the
/// port.
async fn carry(mut socket: WebSocket, port: u16, target: &str) -> Option<()> {
    let framed = |channel: u8, data: &[u8]| Message::binary([&[channel], data].concat());
    for channel in [DATA_CHANNEL, ERROR_CHANNEL] {
        socket.send(framed(channel, &port.to_le_bytes())).await.ok()?;
    }
    let (mut pod, mut buffer) = (TcpStream::connect(target).await.ok()?, vec![0; 16_384]);
    loop {
        tokio::select! {
            message = socket.recv() => if let Message::Binary(data) = message?.ok()? {
                pod.write_all(&data[1..]).await.ok()?;
            },
            read = pod.read(&mut buffer) => {
                let count = read.ok().filter(|count| *count > 0)?;
                socket.send(framed(DATA_CHANNEL, &buffer[..count])).await.ok()?;
            }
        }
    }
}
