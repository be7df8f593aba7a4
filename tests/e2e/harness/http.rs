//! Provides an HTTP client that sends any method and follows no redirect.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::LazyLock,
};

use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use ureq::{Agent, AsSendBody, http};

use super::{DEADLINE, RUNTIME};

/// When connecting or reading fails, the reply has status 0 and the error as its body.
#[derive(Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub body: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Returns the name of the backend that answered with 200, or else the status.
    pub fn outcome(&self) -> String {
        self.header("x-backend").filter(|_| self.status == 200).map_or(self.status.to_string(), String::from)
    }
}

pub fn agent(idle_connections: usize) -> Agent {
    let config = Agent::config_builder().http_status_as_error(false).max_redirects(0).allow_non_standard_methods(true);
    config.proxy(None).max_idle_connections(idle_connections).timeout_global(Some(DEADLINE)).build().into()
}

static AGENT: LazyLock<Agent> = LazyLock::new(|| agent(0));

/// Sends a request on a new connection.
pub fn request(method: &str, url: &str, headers: &[(&str, &str)]) -> Reply {
    request_with(&AGENT, method, url, headers)
}

/// Sends a POST. A body that is a reader is sent with chunked encoding.
pub fn post(url: &str, headers: &[(&str, &str)], body: impl AsSendBody) -> Reply {
    exchange(&AGENT, "POST", url, headers, body)
}

pub fn request_with(agent: &Agent, method: &str, url: &str, headers: &[(&str, &str)]) -> Reply {
    exchange(agent, method, url, headers, ())
}

fn exchange(agent: &Agent, method: &str, url: &str, headers: &[(&str, &str)], body: impl AsSendBody) -> Reply {
    let builder = http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, *value));
    let reply = agent.run(request.body(body).unwrap()).and_then(|response| {
        let (head, mut body) = response.into_parts();
        let body = String::from_utf8_lossy(&body.with_config().limit(u64::MAX).read_to_vec()?).into_owned();
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
    });
    reply.unwrap_or_else(|error| Reply { body: error.to_string(), ..Reply::default() })
}

/// Sends `head`, a whole request without a body, exactly as it is.
pub fn send_raw(port: u16, head: &str) -> Reply {
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.write_all(head.as_bytes()).unwrap();
    read_reply(&mut BufReader::new(socket)).unwrap()
}

/// Sends a request over HTTP/2 with prior knowledge. The reply has no body.
pub fn send_http2(port: u16, method: &str, target: &str, headers: &[(&str, &str)]) -> Reply {
    let builder = http::Request::builder().method(method).uri(format!("http://{target}"));
    let request = headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, *value));
    RUNTIME.block_on(async {
        let socket = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await.unwrap();
        tokio::spawn(connection);
        match sender.send_request(request.body(String::new()).unwrap()).await {
            Ok(response) => {
                Reply { status: response.status().as_u16(), headers: response.headers().clone(), body: String::new() }
            }
            Err(error) => Reply { body: error.to_string(), ..Reply::default() },
        }
    })
}

pub fn read_reply(connection: &mut impl BufRead) -> io::Result<Reply> {
    let lines = connection.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head: Vec<_> = lines.collect::<Result<_, _>>()?;
    let (first, rest) = head.split_first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut reply = Reply { status: first[9..12].parse().unwrap(), ..Reply::default() };
    for (name, value) in rest.iter().filter_map(|line| line.split_once(": ")) {
        reply.headers.append(name.parse::<http::HeaderName>().unwrap(), value.parse().unwrap());
    }
    let length = reply.header("content-length").map_or(0, |length| length.parse().unwrap());
    connection.take(length).read_to_string(&mut reply.body)?;
    Ok(reply)
}
