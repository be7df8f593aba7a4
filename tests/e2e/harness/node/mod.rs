//! Stands in for a scheduler, a kubelet and a load balancer, beside the real controller manager. Each container is a
//! local process, and each pod has its own network and mounts. The node picks a program by the image's name, and has no
//! knowledge of any test.

mod balancer;
mod pod;

use std::{
    collections::HashMap,
    process::Command,
    sync::{Arc, mpsc},
    thread,
};

use axum::{
    Router,
    extract::{Path, RawQuery},
    http::Request,
    routing::get,
};
use futures_util::TryStreamExt;
use kube::{api::WatchEvent, config::Kubeconfig};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use self::pod::{Logs, Pod};
use super::{API_PORT, Authority, Cluster, Gate, Link, Process, RUNTIME, authority::serve, json::items, run};

const NAME: &str = "node";
/// Pods reach the node at this address.
pub const ADDRESS: &str = "198.18.0.1";

/// Adds the bridge `pods`, which has the node's address. A bridge without a MAC address of its own takes the lowest of
/// its ports', so that address would change as pods come and go, and a pod that kept the old one would be cut off.
pub fn add_bridge() {
    let bridge = "ip link add name pods up address 02:00:00:00:00:01 type bridge";
    run(Command::new("sh").args(["-c", &format!("{bridge} && ip address add {ADDRESS}/16 dev pods")])).expect(0);
}

#[derive(Clone)]
struct Api(kube::Client);

impl Api {
    async fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, kube::Error> {
        let media_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header("content-type", media_type);
        self.0.request(request.body(if body.is_null() { Vec::new() } else { body.to_string().into() }).unwrap()).await
    }

    /// Watches `path`, and calls `note` with each changed object and whether the object still exists.
    fn follow(&self, path: &str, mut note: impl FnMut(Value, bool) + Send + 'static) -> JoinHandle<()> {
        let (client, request) =
            (self.0.clone(), Request::get(format!("{path}?watch=1&resourceVersion=0&timeoutSeconds=7200")));
        RUNTIME.spawn(async move {
            let mut events = std::pin::pin!(client.request_events(request.body(Vec::new()).unwrap()).await.unwrap());
            while let Ok(Some(event)) = events.try_next().await {
                match event {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => note(object, true),
                    WatchEvent::Deleted(object) => note(object, false),
                    _ => {}
                }
            }
        })
    }
}

/// An absent string is empty, as it is to a kubelet.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn path_of(plural: &str, object: &Value) -> String {
    format!(
        "/api/v1/namespaces/{}/{plural}/{}",
        text(&object["metadata"]["namespace"]),
        text(&object["metadata"]["name"])
    )
}

/// This map holds each pod's thread. A message on its channel stops a pod gracefully, and dropping the sender stops it
/// at once.
type Pods = HashMap<String, (Option<mpsc::Sender<()>>, thread::JoinHandle<()>)>;

pub struct Node {
    tasks: Vec<JoinHandle<()>>,
    pods: Arc<Mutex<Option<Pods>>>,
    _manager: Process,
}

impl Node {
    pub fn start(cluster: &Cluster) -> Self {
        add_bridge();
        let kubeconfig = cluster.kubeconfig("node", "admin", API_PORT);
        let flags = "--controllers=deployment,replicaset,endpointslice,garbagecollector,namespace,serviceaccount --leader-elect=false --secure-port=0";
        let manager = Process::start(
            Command::new("kube-controller-manager").args(flags.split(' ')).arg("--kubeconfig").arg(&kubeconfig),
        );
        let api = Api(RUNTIME.block_on(async {
            let mut config =
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig).unwrap(), &Default::default())
                    .await
                    .unwrap();
            config.read_timeout = None;
            config.try_into().unwrap()
        }));

        let logs = Logs::default();
        let served = logs.clone();
        let answer = async move |Path(container): Path<String>, RawQuery(query): RawQuery| {
            let since = form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes())
                .find(|(key, _)| key == "sinceTime");
            served.read(&container, since.and_then(|(_, time)| time.parse().ok()))
        };
        let router = Router::new().route("/containerLogs/{*container}", get(answer));
        let (kubelet, serving) = serve(router, "192.0.2.1:0", Some((&Authority::new(NAME), NAME)));
        let status = json!({"addresses": [{"type": "InternalIP", "address": kubelet.ip()}], "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port()}}});
        RUNTIME
            .block_on(api.send("POST", "/api/v1/nodes", &json!({"metadata": {"name": NAME}, "status": status})))
            .unwrap();

        let pods = Arc::new(Mutex::new(Some(Pods::new())));
        let (known, for_pods) = (pods.clone(), api.clone());
        let running = api.follow("/api/v1/pods", move |object, exists| {
            let Some(pods) = &mut *known.lock() else { return };
            let (number, is_deleted) = (pods.len() + 2, !object["metadata"]["deletionTimestamp"].is_null());
            let (stop, _) = pods.entry(text(&object["metadata"]["uid"]).to_owned()).or_insert_with(|| {
                let ((stop, stopped), pod) =
                    (mpsc::channel(), Pod { api: for_pods.clone(), object, number, logs: logs.clone() });
                (Some(stop), thread::spawn(move || pod.live(&stopped)))
            });
            stop.take_if(|_| !exists);
            stop.iter().filter(|_| is_deleted).for_each(|stop| _ = stop.send(()));
        });
        Self { tasks: [serving, running].into_iter().chain(balancer::start(&api)).collect(), pods, _manager: manager }
    }

    /// Starts a controller whose Envoy pods get a validator sidecar and connect to it over mutual TLS.
    pub fn controller(&self, cluster: &Cluster) -> (Gate, Link) {
        let address = format!("{ADDRESS}:18000");
        let gate = cluster.admitting_controller(&[
            "--xds-security=tls",
            "--xds-advertise",
            &address,
            "--validator-image=fleetgate",
        ]);
        let link = Link::between(&address, gate.xds.parse().unwrap());
        (gate, link)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
        let threads: Vec<_> = self.pods.lock().take().into_iter().flatten().map(|(_, (_, thread))| thread).collect();
        let failures = threads.into_iter().filter_map(|thread| thread.join().err()).count();
        assert!(failures == 0 || thread::panicking(), "{failures} pods could not be run");
    }
}
