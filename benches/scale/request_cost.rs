//! Compares the CPU time that several Envoys spend on a request.

use std::{thread, time::Duration};

use crate::{
    harness::{
        Envoy,
        http::{agent, request_with},
    },
    measure::{Samples, cpu_time},
};

const CLIENTS: usize = 4;
pub const REQUESTS_IN_A_ROUND: usize = 800;

/// With these headers and `Host`, a request has as many headers as a browser sends.
const HEADERS: [(&str, &str); 6] = [
    ("accept-language", "en-GB,en;q=0.9"),
    ("cookie", "session=0123456789abcdef0123456789abcdef"),
    ("referer", "https://shop.example.com/cart"),
    ("sec-fetch-dest", "empty"),
    ("sec-fetch-mode", "cors"),
    ("sec-fetch-site", "same-origin"),
];

/// Sends GETs for `a.test/x`. Returns the first Envoy's microseconds for each, and the percentage that each other Envoy
/// needs more.
pub fn compare(envoys: &[&Envoy], more_headers: &[(&str, &str)], rounds: usize) -> (f64, Vec<f64>) {
    let agents = [(); CLIENTS].map(|()| agent(envoys.len()));
    let headers = [&HEADERS[..], &[("host", "a.test")], more_headers].concat();
    let round = |envoy: &Envoy| {
        let (url, before) = (format!("http://127.0.0.1:{}/x", envoy.port), cpu_time(envoy.process.id()));
        let send = |agent| assert_eq!(request_with(agent, "GET", &url, &headers).status, 200);
        thread::scope(|scope| {
            agents.iter().for_each(|agent| {
                _ = scope.spawn(move || (0..REQUESTS_IN_A_ROUND / CLIENTS).for_each(|_| send(agent)))
            });
        });
        (cpu_time(envoy.process.id()) - before) / REQUESTS_IN_A_ROUND as u32
    };
    // The Envoys take turns in short rounds, and each round is compared with its neighbour, so that all meet the same
    // noise.
    let (mut of_first, mut ratios) = (Samples::default(), vec![Vec::new(); envoys.len() - 1]);
    for number in 0..rounds {
        let mut times = vec![Duration::ZERO; envoys.len()];
        (0..envoys.len())
            .map(|place| (place + number) % envoys.len())
            .for_each(|index| times[index] = round(envoys[index]));
        of_first.add(times[0]);
        ratios.iter_mut().zip(&times[1..]).for_each(|(ratios, time)| ratios.push(time.div_duration_f64(times[0])));
    }
    let percentage = |mut ratios: Vec<f64>| {
        ratios.sort_by(f64::total_cmp);
        100.0 * (ratios[rounds / 2] - 1.0)
    };
    (of_first.median() * 1000.0, ratios.into_iter().map(percentage).collect())
}
