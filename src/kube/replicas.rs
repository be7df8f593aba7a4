//! Connects to each replica's admin address by a port forward through the API server, because that address is on the
//! pod's loopback interface.

use anyhow::{Context, bail};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams, client::UpgradeConnectionError};
use tonic::transport::{Channel, Endpoint};

use super::{
    api::NAME,
    client::{DEFAULT_INSTALL_NAMESPACE, connect},
};
use crate::common::text::listed;

const DEFAULT_ADMIN_PORT: u16 = 18001;

pub struct Replica {
    pub name: String,
    pods: Api<Pod>,
    port: u16,
}

impl Replica {
    /// Lists the running replicas. Without a namespace, it searches the kubeconfig's namespace, then the default
    /// install namespace, and then all namespaces.
    pub async fn all(namespace: Option<&str>) -> anyhow::Result<Vec<Self>> {
        let client = connect().await?;
        let selector = format!("app.kubernetes.io/name={NAME}");
        let running = ListParams::default().labels(&selector).fields("status.phase=Running");
        let candidates = namespace
            .map_or(vec![Some(client.default_namespace()), Some(DEFAULT_INSTALL_NAMESPACE), None], |it| vec![Some(it)]);
        let mut denial = None;
        for candidate in candidates {
            let api =
                candidate.map_or_else(|| Api::<Pod>::all(client.clone()), |it| Api::namespaced(client.clone(), it));
            let pods = match api.list(&running).await {
                Err(kube::Error::Api(status)) if status.code == 403 => {
                    denial = Some(status.message);
                    continue;
                }
                listing => listing.context("cannot list fleetgate's pods")?.items,
            };
            let mut namespaces: Vec<_> = pods.iter().filter_map(|pod| pod.metadata.namespace.clone()).collect();
            namespaces.dedup();
            let api = match &namespaces[..] {
                [] => continue,
                [only] => Api::namespaced(client.clone(), only),
                several => bail!("fleetgate runs in {}; pass --namespace", listed(several, "and")),
            };
            let replica =
                |pod: &Pod| Some(Self { name: pod.metadata.name.clone()?, pods: api.clone(), port: admin_port(pod) });
            return Ok(pods.iter().filter_map(replica).collect());
        }
        let cause = denial.map(|message| format!(" ({message})")).unwrap_or_default();
        bail!("no running pod has the label {selector}{cause}; install fleetgate, or pass its --namespace")
    }

    pub async fn connect(&self, endpoint: Endpoint) -> anyhow::Result<Channel> {
        let forwarding = self.pods.portforward(&self.name, &[self.port]).await;
        let mut forwarder = forwarding.map_err(|error| {
            let remedy = match &error {
                kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status))
                    if status.is_client_error() =>
                {
                    "you need `get` and `create` on `pods/portforward`"
                }
                _ => "check that the API server reaches the pod's node, as with `kubectl port-forward`",
            };
            anyhow::anyhow!("cannot forward a port ({error}); {remedy}")
        })?;
        let mut stream = forwarder.take_stream(self.port);
        let once = tower::service_fn(move |_| {
            std::future::ready(stream.take().map(TokioIo::new).ok_or("the port-forward connection was lost"))
        });
        Ok(endpoint.connect_with_connector(once).await?)
    }
}

fn admin_port(pod: &Pod) -> u16 {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let mut words = containers.flat_map(|it| it.args.iter().flatten()).flat_map(|arg| arg.split('='));
    let address = words.find(|word| *word == "--admin-addr").and_then(|_| words.next());
    address.and_then(|it| it.rsplit(':').next()?.parse().ok()).unwrap_or(DEFAULT_ADMIN_PORT)
}
