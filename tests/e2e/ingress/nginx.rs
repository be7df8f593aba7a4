//! Sends generated requests to Envoy and to real nginx, which has the `location` and `rewrite` lines that ingress-nginx
//! documents for the same Ingresses. Both must choose the same backend, and send it the same path and headers.

use std::{collections::BTreeSet, fs, net::TcpStream, process::Command};

use tempfile::TempDir;

use super::*;

const HOSTS: usize = 60;
const REQUESTS_PER_HOST: usize = 60;

const PLAIN_PATHS: [&str; 10] =
    ["/", "/foo", "/foo/", "/foo/bar", "/foo/bar/", "/foobar", "/Foo", "/api", "/api/v1", "/a.b"];
const REGEX_PATHS: [&str; 7] = [
    "/foo(/|$)(.*)",
    "/foo/(.+)",
    "/api/v[0-9]+(/.*)",
    "/(.*)",
    "/foo/bar/[A-Z0-9]{3}",
    "/(foo|api)/(bar)?$",
    "/x|/bar",
];
const TARGETS: [&str; 7] = ["/", "/new", "/$1", "/$2", "/v2/$1/end", "/index.php?p=$1", "/only?a=1?"];
const SEGMENTS: [&str; 12] = ["foo", "foo", "FOO", "bar", "foobar", "api", "v1", "V22", "ab1", "a.b", "a-b", "x"];
const FORWARDED: [&str; 8] = [
    "host",
    "x-real-ip",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-proto",
    "x-forwarded-scheme",
    "x-scheme",
];

#[derive(Debug)]
struct Path {
    text: &'static str,
    /// This is the mark of its type that [`ingress`] takes.
    kind: &'static str,
    is_regex: bool,
    target: Option<&'static str>,
    backend: &'static str,
}

impl Path {
    fn random(dice: &mut Dice, may_be_regex: bool) -> Self {
        let is_regex = may_be_regex && dice.below(2) == 0;
        let text = if is_regex { dice.pick(&REGEX_PATHS) } else { dice.pick(&PLAIN_PATHS) };
        let target = (may_be_regex && dice.below(3) == 0).then(|| dice.pick(&TARGETS)).filter(|it| *it != text);
        Self {
            text,
            kind: if is_regex { "~" } else { dice.pick(&["", "", "=", "~"]) },
            is_regex,
            target,
            backend: dice.pick(&["a", "b"]),
        }
    }

    fn makes_regexes(&self) -> bool {
        self.is_regex || self.target.is_some()
    }

    /// Returns the path of each of its locations, and whether that one is exact.
    fn locations(&self) -> Vec<(String, bool)> {
        match self.kind {
            "" if self.text != "/" && !self.makes_regexes() => {
                vec![(format!("{}/", self.text.trim_end_matches('/')), false), (self.text.to_owned(), true)]
            }
            kind => vec![(self.text.to_owned(), kind == "=")],
        }
    }

    fn manifest(&self, host: &str, index: usize) -> String {
        let annotations = [
            self.is_regex.then(|| "use-regex: true\n".to_owned()),
            self.target.map(|it| format!("rewrite-target: {it}")),
        ];
        let paths = format!("{}{host}{}>{}", self.kind, self.text, self.backend);
        ingress(&format!("{host}-{index}"), &annotations.into_iter().flatten().collect::<String>(), &paths, "")
    }
}

/// Draws the paths of one host. No two have the same location, which would be a conflict.
fn random_paths(dice: &mut Dice) -> Vec<Path> {
    let (may_be_regex, mut taken) = (dice.below(2) == 0, BTreeSet::new());
    let mut paths: Vec<_> = (0..6).map(|_| Path::random(dice, may_be_regex)).collect();
    paths.retain(|path| {
        let locations =
            BTreeSet::from_iter(path.locations().into_iter().map(|(text, is_exact)| (text, is_exact && !may_be_regex)));
        let is_free = taken.is_disjoint(&locations);
        taken.extend(locations.into_iter().filter(|_| is_free));
        is_free
    });
    paths
}

fn server(host: &str, paths: &[Path], port: u16) -> String {
    let mut locations: Vec<_> =
        paths.iter().flat_map(|path| path.locations().into_iter().map(move |it| (it, path))).collect();
    locations.sort_by(|((a, _), _), ((b, _), _)| (b.len(), b).cmp(&(a.len(), a)));
    let are_regexes = paths.iter().any(Path::makes_regexes);
    let location = |((text, is_exact), path): &((String, bool), &Path)| {
        let head = if are_regexes {
            format!("~* \"^{text}\"")
        } else if *is_exact {
            format!("= {text}")
        } else {
            text.clone()
        };
        let rewrite = path.target.map(|it| format!("rewrite \"(?i){text}\" {it} break;")).unwrap_or_default();
        format!("location {head} {{ {rewrite} proxy_pass http://{}; }}\n", path.backend)
    };
    let has_root = locations.iter().any(|((text, is_exact), _)| text == "/" && !is_exact);
    let otherwise = if has_root { "" } else { "location / { return 404; }" };
    format!(
        "server {{ listen 127.0.0.1:{port}; server_name {host};\n{}{otherwise} }}\n",
        locations.iter().map(location).collect::<String>()
    )
}

fn start_nginx(servers: &str, backends: [&Backend; 2], port: u16) -> (Process, TempDir) {
    let (home, [a, b]) = (TempDir::new().unwrap(), backends.map(|it| it.address));
    let values = ["$http_host", "$remote_addr", "$remote_addr", "$http_host", "80", "$scheme", "$scheme", "$scheme"];
    let headers: String =
        FORWARDED.iter().zip(values).map(|(name, value)| format!("proxy_set_header {name} {value};")).collect();
    let directories: String =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {it};")).concat();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}}
         http {{ access_log off; port_in_redirect off; {directories} {headers} upstream a {{ server {a}; }} upstream b {{ server {b}; }} {servers} }}"
    );
    fs::write(home.path().join("nginx.conf"), config).unwrap();
    let process =
        Process::start(Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(home.path()));
    eventually("nginx", || TcpStream::connect(("127.0.0.1", port)).is_ok(), |is_up| *is_up);
    (process, home)
}

fn random_target(dice: &mut Dice) -> String {
    let path: String = (0..dice.below(4))
        .map(|_| format!("{}{}", dice.pick(&["/", "/", "/", "/", "/", "/", "//", "/x/../"]), dice.pick(&SEGMENTS)))
        .collect();
    let slash = if path.is_empty() || dice.below(3) == 0 { "/" } else { "" };
    format!("{path}{slash}{}", dice.pick(&["", "", "?q=1", "?a=%20&b"]))
}

#[test]
fn envoy_and_nginx_agree_on_the_backend_the_path_and_the_headers() {
    let (mut dice, port) = (Dice::new(), free_port());
    let hosts: Vec<_> = (0..HOSTS).map(|index| (format!("h{index}.test"), random_paths(&mut dice))).collect();
    let manifests =
        hosts.iter().flat_map(|(host, paths)| paths.iter().enumerate().map(|(index, it)| it.manifest(host, index)));
    let it = Adopted::start(&manifests.collect::<String>());
    let _nginx = start_nginx(
        &hosts.iter().map(|(host, paths)| server(host, paths, port)).collect::<String>(),
        [&it.a, &it.b],
        port,
    );
    assert_eq!(it.gate.ask(&["status"]).code, Some(0));

    let mut outcomes = BTreeSet::new();
    for (host, paths) in &hosts {
        for _ in 0..REQUESTS_PER_HOST {
            let target = random_target(&mut dice);
            // Without a rewrite, nginx passes on a path that is not normalised, which is a known difference.
            let is_normal = !target.contains("//") && !target.contains("..");
            let result = |port| {
                let reply = http::send_raw(
                    port,
                    &format!(
                        "GET {target} HTTP/1.1\r\nhost: {host}\r\nx-forwarded-for: 10.0.0.1\r\nx-real-ip: 10.0.0.1\r\n\r\n"
                    ),
                );
                let (request, location) = (reply.json(), reply.header("location").map(String::from));
                (
                    reply.outcome(),
                    location,
                    is_normal.then(|| request["path"].clone()),
                    FORWARDED.map(|it| request["headers"][it].clone()),
                )
            };
            let expected = result(port);
            assert_eq!(result(it.envoy.port), expected, "{host}{target} among {paths:#?}");
            if let Some(path) = expected.2.as_ref().filter(|it| it.is_string()) {
                let explained = it
                    .gate
                    .call("Explain", serde_json::json!({"method": "GET", "url": format!("http://{host}{target}")}))
                    .json();
                assert_eq!(explained["upstreams"][0]["path"], *path, "{host}{target} among {paths:#?}");
            }
            outcomes.insert(expected.0);
        }
    }
    assert_eq!(Vec::from_iter(outcomes), ["301", "404", "a", "b"]);
}
