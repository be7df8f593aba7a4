//! Runs Dex, a real OpenID Connect provider, and visits pages as a browser that logs in there.

use std::{env, fs, path::PathBuf, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use super::{Authority, Process, eventually, free_port, run};

pub struct Dex {
    pub process: Process,
    pub issuer: String,
    pub authority: Authority,
    pub home: TempDir,
}

impl Dex {
    pub const CLIENT_SECRET: &str = "the-secret-of-the-shop";

    pub fn start(ip: &str, callbacks: &[String]) -> Self {
        let (authority, home, address) =
            (Authority::new("ca"), TempDir::new().unwrap(), format!("{ip}:{}", free_port()));
        let leaf = authority.issue(&[ip]);
        fs::write(home.path().join("server.pem"), leaf.certificate + &leaf.key).unwrap();
        fs::write(home.path().join("ca.crt"), authority.pem()).unwrap();
        let mut command = Command::new("dex");
        command.args([
            "-address",
            &address,
            "-client-secret",
            Self::CLIENT_SECRET,
            "-certificate",
            "server.pem",
            "-web",
        ]);
        command.arg(env::var_os("DEX_WEB").expect("DEX_WEB is unset; run scripts/test")).args(callbacks);
        let process = Process::start(command.current_dir(&home));
        eventually("Dex", || std::net::TcpStream::connect(&address), Result::is_ok).unwrap();
        Self { process, issuer: format!("https://{address}"), authority, home }
    }

    pub fn roots(&self) -> PathBuf {
        self.home.path().join("ca.crt")
    }

    /// Returns a command that requests `url` with the cookies of earlier visits.
    pub fn browser(&self, url: &str) -> Command {
        // Cookies ignore the port, but two fleets stand for two sites.
        let (jar, mut curl) = (format!("jar-{}", url.split('/').nth(2).unwrap()), Command::new("curl"));
        curl.args(["-sS", "--noproxy", "*", "-m", "20", "-b", &jar, "-c", &jar, url])
            .arg("--cacert")
            .arg(self.roots())
            .current_dir(&self.home);
        curl
    }

    /// Follows the redirects. Returns the last status with its URL, and the last body.
    pub fn visit(&self, url: &str) -> (String, Value) {
        let visited = run(self.browser(url).args(["--location", "-w", "%{stderr}%{http_code} %{url_effective}"]));
        (visited.stderr, serde_json::from_str(&visited.stdout).unwrap_or(visited.stdout.into()))
    }
}
