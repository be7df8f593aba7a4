//! Provides a second network that behaves as if behind NAT: it can connect to the test's network, but accepts no
//! connection from there. A [`Remote`] must be created inside [`super::in_private_network`].

use std::{fs, fs::File, os::fd::AsFd, process::Command, sync::LazyLock};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{Process, RUNTIME, eventually, run};

pub struct Remote {
    holder: Process,
    /// The remote network reaches the test's network at this address.
    pub near: String,
    pub far: String,
    link: String,
}

fn sh(script: &str) {
    run(Command::new("sh").args(["-ec", script])).expect(0);
}

impl Remote {
    /// Each remote network of one test needs a different `number`.
    pub fn new(number: u8) -> Self {
        // The runtime starts now, because its threads would otherwise stay in whichever network first uses them.
        LazyLock::force(&RUNTIME);
        let holder = Process::start(Command::new("unshare").args(["--net", "sleep", "600"]));
        let network = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
        eventually("a new network", || network(&holder.id().to_string()), |it| *it != network("thread-self"));
        let [near, far] = [1, 2].map(|end| format!("198.51.100.{}", 4 * number + end));
        let link = format!("wan{number}");
        sh(&format!(
            "ip link add {link} type veth peer name wan netns {}; ip address add {near}/30 dev {link}; ip link set {link} up",
            holder.id()
        ));
        let remote = Self { holder, near, far, link };
        remote.inside(|| {
            sh(&format!(
                "ip link set lo up; ip address add {}/30 dev wan; ip link set wan up
                 nft add table inet nat_like
                 nft add chain inet nat_like input '{{ type filter hook input priority 0; }}'
                 nft add rule inet nat_like input iifname wan 'tcp flags & (syn | ack) == syn' reject with tcp reset",
                remote.far
            ))
        });
        remote
    }

    /// Runs `act` in the remote network. The sockets and processes that `act` creates stay in that network.
    pub fn inside<T>(&self, act: impl FnOnce() -> T) -> T {
        let [home, remote] =
            ["thread-self", &self.holder.id().to_string()].map(|it| File::open(format!("/proc/{it}/ns/net")).unwrap());
        let enter =
            |network: &File| move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        enter(&remote);
        let result = act();
        enter(&home);
        result
    }

    /// Drops all packets in both directions, without telling either side.
    pub fn cut(&self) {
        sh(&format!(
            "nft add table inet {0}
             nft add chain inet {0} input '{{ type filter hook input priority 0; }}'; nft add rule inet {0} input iifname {0} drop",
            self.link
        ));
        self.inside(|| {
            sh("nft add table inet cut; nft add chain inet cut input '{ type filter hook input priority -1; }'
                nft add rule inet cut input iifname wan drop")
        });
    }

    pub fn mend(&self) {
        sh(&format!("nft delete table inet {}", self.link));
        self.inside(|| sh("nft delete table inet cut"));
    }
}
