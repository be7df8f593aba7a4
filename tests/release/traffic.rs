//! Sends requests to several routes at once, on kept-alive connections and on new ones.

use crate::harness::{Load, eventually, request};

#[derive(Default)]
pub struct Traffic(Vec<(Load, &'static str)>);

impl Traffic {
    /// Waits until `target`, which is `host/path`, has the outcome at the address, and then starts its clients.
    #[track_caller]
    pub fn add(&mut self, address: &str, target: &str, outcome: &'static str) {
        let (host, path) = target.split_once('/').unwrap();
        let url = format!("http://{address}/{path}");
        // Successive connections go to different pods.
        let other_answer =
            || (0..10).map(|_| request("GET", &url, &[("host", host)])).find(|it| it.outcome() != outcome);
        eventually(target, other_answer, Option::is_none);
        for connection in ["keep-alive", "close"] {
            self.0.push((Load::launch(&url, &[("host", host), ("connection", connection)], 1), outcome));
        }
    }

    /// Stops the clients, asserts that no request failed, and returns the number of requests.
    #[track_caller]
    pub fn finish(self) -> usize {
        let requests = self.0.iter().map(|(load, _)| load.requests()).sum();
        for (load, outcome) in self.0 {
            load.assert_only(&[outcome]);
        }
        requests
    }
}
