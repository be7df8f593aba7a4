//! Gives each LoadBalancer Service an address, and passes its connections and datagrams to the ready endpoints in turn.

use std::{collections::HashMap, net::Ipv4Addr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream, UdpSocket},
    task::JoinHandle,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Api, items, path_of, text};
use crate::harness::RUNTIME;

/// This map holds the EndpointSlices by their uid.
type Slices = Arc<Mutex<HashMap<String, Value>>>;

pub fn start(api: &Api) -> [JoinHandle<()>; 2] {
    let slices = Slices::default();
    let known = slices.clone();
    let of_slices = api.follow("/apis/discovery.k8s.io/v1/endpointslices", move |slice, exists| {
        let uid = text(&slice["metadata"]["uid"]).to_owned();
        if exists {
            known.lock().insert(uid, slice)
        } else {
            known.lock().remove(&uid)
        };
    });

    let (mut open, writer) = (HashMap::<(String, String), DropGuard>::new(), api.clone());
    let of_services = api.follow("/api/v1/services", move |service, exists| {
        let (path, address) = (path_of("services", &service), address_for(&service).filter(|_| exists));
        let sockets: Vec<_> = address
            .iter()
            .flat_map(|ip| {
                items(&service["spec"]["ports"])
                    .map(move |port| (format!("{} {ip}:{}", text(&port["protocol"]), port["port"]), port))
            })
            .collect();
        open.retain(|(of, socket), _| *of != path || sockets.iter().any(|(wanted, _)| wanted == socket));
        for (socket, port) in sockets {
            open.entry((path.clone(), socket.clone())).or_insert_with(|| {
                let closing = CancellationToken::new();
                RUNTIME.spawn(closing.clone().run_until_cancelled_owned(relay(
                    socket,
                    service["metadata"].clone(),
                    port["name"].clone(),
                    slices.clone(),
                )));
                closing.drop_guard()
            });
        }
        if exists && service["status"]["loadBalancer"]["ingress"][0]["ip"] != json!(address) {
            let (api, status) = (
                writer.clone(),
                json!({"status": {"loadBalancer": {"ingress": address.map(|ip| [json!({"ip": ip})])}}}),
            );
            RUNTIME.spawn(async move { api.send("PATCH", &format!("{path}/status"), &status).await });
        }
    });
    [of_slices, of_services]
}

/// Returns a LoadBalancer Service's address, if that address is in the local range 192.0.2.0/24.
fn address_for(service: &Value) -> Option<Ipv4Addr> {
    let spec = Some(&service["spec"]).filter(|spec| spec["type"] == "LoadBalancer")?;
    spec["loadBalancerIP"]
        .as_str()
        .or(spec["clusterIP"].as_str())?
        .parse()
        .ok()
        .filter(|ip: &Ipv4Addr| ip.octets()[..3] == [192, 0, 2])
}

/// `socket` is a protocol and an address, with a space between them.
async fn relay(socket: String, service: Value, port_name: Value, slices: Slices) -> std::io::Result<()> {
    let is_its = |slice: &&Value| {
        (&slice["metadata"]["namespace"], &slice["metadata"]["labels"]["kubernetes.io/service-name"])
            == (&service["namespace"], &service["name"])
    };
    let ready_in = |slice: &Value| -> Vec<String> {
        let ports = items(&slice["ports"]).filter(|port| text(&port["name"]) == text(&port_name));
        let ready = || items(&slice["endpoints"]).filter(|endpoint| endpoint["conditions"]["ready"] == true);
        ports
            .flat_map(|port| ready().map(move |it| format!("{}:{}", text(&it["addresses"][0]), port["port"])))
            .collect()
    };
    let target = |turn: usize| {
        let ready: Vec<_> = slices.lock().values().filter(is_its).flat_map(ready_in).collect();
        ready.get(turn % ready.len().max(1)).cloned()
    };
    match socket.split_once(' ') {
        Some(("UDP", address)) => relay_datagrams(UdpSocket::bind(address).await?.into(), target).await,
        other => relay_connections(TcpListener::bind(other.unwrap().1).await?, target).await,
    }
}

async fn relay_connections(listener: TcpListener, target: impl Fn(usize) -> Option<String>) -> std::io::Result<()> {
    for turn in 0.. {
        let (mut client, _) = listener.accept().await?;
        let Some(target) = target(turn) else { continue };
        tokio::spawn(async move {
            let mut server = TcpStream::connect(target).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
    Ok(())
}

/// Passes on each datagram, and one answer to it.
async fn relay_datagrams(listener: Arc<UdpSocket>, target: impl Fn(usize) -> Option<String>) -> std::io::Result<()> {
    for turn in 0.. {
        let mut buffer = [0; 2048];
        let (len, client) = listener.recv_from(&mut buffer).await?;
        let (Some(target), listener) = (target(turn), listener.clone()) else { continue };
        tokio::spawn(tokio::time::timeout(Duration::from_secs(2), async move {
            let server = UdpSocket::bind("0.0.0.0:0").await?;
            server.send_to(&buffer[..len], target).await?;
            let len = server.recv(&mut buffer).await?;
            listener.send_to(&buffer[..len], client).await
        }));
    }
    Ok(())
}
