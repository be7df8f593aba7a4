//! Connects to the cluster that the kubeconfig names, or that the process runs in.

use anyhow::Context;

/// The install manifest and the guide put fleetgate in this namespace.
pub const DEFAULT_INSTALL_NAMESPACE: &str = "fleetgate-system";

pub async fn connect() -> anyhow::Result<kube::Client> {
    let remedy = "cannot find a cluster; run in one, or point KUBECONFIG at a kubeconfig";
    let mut config = kube::Config::infer().await.context(remedy)?;
    // The client's own retries are off, because each caller retries in its own way and within its own deadline.
    config.default_retry = false;
    config.try_into().context(remedy)
}
