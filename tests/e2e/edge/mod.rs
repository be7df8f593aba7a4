//! These tests check the production defaults of docs/defaults.md on every kind of route.

mod headers;
mod limits;
mod oauth2;
mod requests;
mod retries;
mod timeouts;
mod tls;

use std::{
    io::BufReader,
    net::{SocketAddr, TcpStream},
    thread,
};

use crate::harness::{edge::*, manifest::*, *};

fn connect(envoy: &Envoy) -> TcpStream {
    let connection = TcpStream::connect(("127.0.0.1", envoy.port)).unwrap();
    connection.set_read_timeout(Some(DEADLINE)).unwrap();
    connection
}

/// Returns the head of a request for `target`. Each line of `headers` must end in CRLF.
fn head(method: &str, target: &str, headers: &str) -> String {
    let (host, path) = target.split_at(target.find('/').unwrap());
    format!("{method} {path} HTTP/1.1\r\nhost: {host}\r\n{headers}\r\n")
}
