//! Takes the stats that an Envoy reports by OTLP, on the connection that its xDS stream uses. It keeps those that tell of
//! tunnels and of the health of endpoints.

use std::{future::ready, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    routing::post,
};
use bytes::{Buf, Bytes};
use opentelemetry_proto::tonic::metrics::v1::{Metric, metric::Data, number_data_point::Value};
use prost::{
    Message,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};
use tonic::{
    Status,
    codec::{Codec, DecodeBuf, Decoder},
    server::Grpc,
};
use tonic_prost::ProstEncoder;

use super::Registry;
use crate::{identity::Principal, snapshot::ClusterStat};

const PATH: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
/// An Envoy sends every stat that it has used, which takes about 100 bytes for each.
const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_KEPT_STATS: usize = 50_000;
const MAX_METRIC_BYTES: usize = 1024;

/// These are the numbers of the fields that lead from a request to its metrics, and to the name of one.
const RESOURCE_METRICS: u32 = 1;
const SCOPE_METRICS: u32 = 2;
const METRICS: u32 = 2;
const NAME: u32 = 1;

pub fn router(registry: Arc<Registry>) -> Router {
    Router::new().route(PATH, post(export)).with_state(registry)
}

async fn export(State(registry): State<Arc<Registry>>, request: Request) -> impl axum::response::IntoResponse {
    let record = tower::service_fn(move |call: tonic::Request<Bytes>| {
        let (_, extensions, request) = call.into_parts();
        let scopes = fields(&request, RESOURCE_METRICS).flat_map(|it| fields(it, SCOPE_METRICS));
        if let Some(principal) = extensions.get::<Principal>() {
            let metrics = scopes.flat_map(|it| fields(it, METRICS));
            registry.record_gauges(principal.peer(), metrics.filter_map(kept).take(MAX_KEPT_STATS).collect());
        }
        ready(Ok::<_, Status>(tonic::Response::new(())))
    });
    Grpc::new(Undecoded).max_decoding_message_size(MAX_REQUEST_BYTES).unary(record, request).await
}

/// Returns the values of one field of a message. Decoding a whole request could take sixty times its size.
fn fields(mut message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        loop {
            match decode_key(&mut message).ok()? {
                (found, WireType::LengthDelimited) if found == number => {
                    let len = decode_varint(&mut message).ok()?.try_into().ok()?;
                    return message.split_off(..len);
                }
                (other, kind) => skip_field(kind, other, &mut message, DecodeContext::default()).ok()?,
            }
        }
    })
}

/// Returns the name and the value of a stat that is wanted, and that is above zero.
fn kept(encoded: &[u8]) -> Option<(String, u32)> {
    let name = fields(encoded, NAME).next().filter(|_| encoded.len() <= MAX_METRIC_BYTES)?;
    let mut wanted = ClusterStat::ALL.map(ClusterStat::name).into_iter().chain([".downstream_cx_active"]);
    let metric = Metric::decode(wanted.any(|it| name.ends_with(it.as_bytes())).then_some(encoded)?).ok()?;
    let point = match metric.data? {
        Data::Gauge(gauge) => gauge.data_points.into_iter().next(),
        Data::Sum(sum) => sum.data_points.into_iter().next(),
        _ => None,
    };
    let Some(Value::AsInt(value @ 1..)) = point?.value else { return None };
    Some((metric.name, value.try_into().unwrap_or(u32::MAX)))
}

struct Undecoded;

impl Codec for Undecoded {
    type Encode = ();
    type Decode = Bytes;
    type Encoder = ProstEncoder<()>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(Default::default())
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(source.copy_to_bytes(source.remaining())))
    }
}
