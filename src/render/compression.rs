//! The filters that compress responses.

use envoy_types::pb::envoy::extensions::filters::http::compressor::v3::Compressor;

use super::{
    filter_config::{ChainedFilter, chained, extension},
    wire::any_of_bytes,
};
use crate::ir::{Encoding, Setting};

/// Browsers list the encodings that they accept in this order.
const ORDER_OF_BROWSERS: [Encoding; 3] = [Encoding::Gzip, Encoding::Brotli, Encoding::Zstd];

/// Returns a filter for each encoding, if the setting is a list of them.
pub fn filters(setting: &Setting) -> Vec<ChainedFilter> {
    let Setting::Compression(encodings) = setting else { return Vec::new() };
    let place = |encoding| ORDER_OF_BROWSERS.iter().position(|it| *it == encoding);
    let filter = |(index, encoding): (usize, &Encoding)| {
        let library = match encoding {
            Encoding::Zstd => "zstd.compressor.v3.Zstd",
            Encoding::Brotli => "brotli.compressor.v3.Brotli",
            Encoding::Gzip => "gzip.compressor.v3.Gzip",
        };
        let library = any_of_bytes(&format!("envoy.extensions.compression.{library}"), Vec::new());
        // A client may give several encodings the same weight. Envoy then takes the last one in `Accept-Encoding`
        // whose filter sets `choose_first`, or the first one if none does. The policy's first encoding always sets it.
        // Its second sets it only if browsers list that one earlier, so that the first still wins.
        let choose_first = index == 0 || (index == 1 && place(*encoding) < place(encodings[0]));
        let config = Compressor {
            compressor_library: Some(extension(encoding.as_str(), library)),
            choose_first,
            ..Default::default()
        };
        chained("compressor.v3.Compressor", &config)
    };
    encodings.iter().enumerate().map(filter).collect()
}
