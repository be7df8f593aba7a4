//! This module merges the status of all replicas into one overview.

use anyhow::anyhow;
use serde::Serialize;

use crate::{common::text::counted, inspect::proto, xds::SyncState};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub fleets: Vec<proto::Fleet>,
    pub envoys: Vec<proto::Envoy>,
    pub refusals: Vec<proto::Refusal>,
    pub unreadable_files: Vec<proto::UnreadableFile>,
    pub missing_fleets: Vec<proto::MissingFleet>,
    pub turned_away: Vec<proto::TurnedAway>,
    pub rollouts: Vec<proto::Rollout>,
    pub store_faults: Vec<String>,
    /// The list of replicas is empty without `--kube`.
    pub replicas: Vec<proto::Replica>,
    pub takeovers: Vec<proto::Takeover>,
    /// `--wait` does not ask for the traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<proto::Traffic>,
}

impl Overview {
    /// Merges the answers of the replicas with these names, and fails if no server has answered.
    pub fn merge<'a>(
        replicas: impl Iterator<Item = &'a str>,
        answers: &[anyhow::Result<proto::Status>],
    ) -> anyhow::Result<Self> {
        if let (Some(Err(error)), true) = (answers.first(), answers.iter().all(Result::is_err)) {
            return Err(anyhow!("{error:#}"));
        }
        let mut overview = Self::default();
        for (name, answer) in replicas.zip(answers) {
            let status = answer.as_ref().ok().cloned().unwrap_or_default();
            overview.replicas.extend((!name.is_empty()).then(|| proto::Replica {
                name: name.to_owned(),
                version: status.server_version.clone(),
                envoys: proto::count(status.envoys.len()),
                error: answer.as_ref().err().map(|error| format!("{error:#}")).unwrap_or_default(),
            }));
            overview.add(name, status);
        }
        overview.envoys.sort_by(|a, b| (&a.fleet, &a.id).cmp(&(&b.fleet, &b.id)));
        Ok(overview)
    }

    fn add(&mut self, replica: &str, status: proto::Status) {
        for fleet in status.fleets {
            match self.fleets.iter_mut().find(|known| known.id == fleet.id) {
                Some(known) => {
                    known.connected_envoys += fleet.connected_envoys;
                    known.synced_envoys += fleet.synced_envoys;
                    known.is_deploying |= fleet.is_deploying;
                    for (known, more) in known.tunnels.iter_mut().zip(&fleet.tunnels).filter(|(a, b)| a.site == b.site)
                    {
                        known.hub_envoys += more.hub_envoys;
                        known.site_envoys += more.site_envoys;
                        known.open_envoys += more.open_envoys;
                    }
                    if known.version != fleet.version {
                        known.hint = "the replicas serve different versions of this fleet; if that lasts, one \
                            replica's watch of the API server is behind"
                            .to_owned();
                    }
                }
                None => self.fleets.push(fleet),
            }
        }
        self.envoys.extend(status.envoys.into_iter().map(|it| proto::Envoy { replica: replica.to_owned(), ..it }));
        let known = self.refusals.len();
        for refusal in status.refusals {
            self.refusals.extend((!self.refusals[..known].contains(&refusal)).then_some(refusal));
        }
        self.unreadable_files.extend(status.unreadable_files);
        self.missing_fleets.extend(status.missing_fleets);
        self.store_faults
            .extend(status.store_faults.into_iter().filter(|it| !self.store_faults.contains(it)).collect::<Vec<_>>());
        for rollout in status.rollouts {
            let is_known = self.rollouts.iter().any(|it| it.revision == rollout.revision);
            self.rollouts.extend((!is_known).then_some(rollout));
        }
        for takeover in status.takeovers {
            let is_same = |it: &proto::Takeover| (&it.fleet, &it.message) == (&takeover.fleet, &takeover.message);
            self.takeovers.extend((!self.takeovers.iter().any(is_same)).then_some(takeover));
        }
        for caller in status.turned_away {
            self.turned_away.extend((!self.turned_away.contains(&caller)).then_some(caller));
        }
    }

    /// Returns the overview as one server's status, without its revision and version.
    pub fn into_status(self) -> proto::Status {
        let Self {
            fleets,
            envoys,
            refusals,
            unreadable_files,
            missing_fleets,
            turned_away,
            rollouts,
            store_faults,
            replicas,
            takeovers,
            ..
        } = self;
        proto::Status {
            fleets,
            envoys,
            refusals,
            unreadable_files,
            missing_fleets,
            turned_away,
            rollouts,
            store_faults,
            replicas,
            takeovers,
            ..Default::default()
        }
    }

    pub fn is_faulty(&self) -> bool {
        self.is_stuck()
            || self.envoys.iter().any(is_rejecting)
            || !self.missing_fleets.is_empty()
            || !self.turned_away.is_empty()
    }

    /// Returns the connected Envoys that get no configuration, because their fleets are not served.
    pub fn envoys_without_fleet(&self) -> impl Iterator<Item = &proto::Envoy> {
        self.envoys.iter().filter(|it| it.state == SyncState::UnknownFleet.as_str())
    }

    /// Tells whether nothing on the server matches the request.
    pub fn is_empty(&self) -> bool {
        self.fleets.is_empty()
            && self.envoys.is_empty()
            && self.refusals.is_empty()
            && self.missing_fleets.is_empty()
            && self.turned_away.is_empty()
    }

    /// Tells whether something is refused, rejected or unreadable, which waiting would not fix.
    pub fn is_stuck(&self) -> bool {
        !self.obstacles().is_empty()
    }

    /// Lists what keeps the configuration from going live however long one waits.
    pub fn obstacles(&self) -> Vec<&'static str> {
        let obstacles = [
            (!self.refusals.is_empty(), "a resource is refused"),
            (self.envoys.iter().any(|it| is_rejecting(it) && it.has_answered), "an Envoy rejected an update"),
            (!self.unreadable_files.is_empty(), "a file is unreadable"),
            (self.rollouts.iter().any(|it| it.is_rolled_back), "an edit is rolled back"),
            (self.fleets.iter().any(|it| !it.deployment_fault.is_empty()), "a fleet cannot be deployed"),
        ];
        obstacles.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
    }

    /// Returns the tunnels that carry an upstream, for the sites in this overview.
    pub fn tunnels_in_use(&self) -> impl Iterator<Item = &proto::Tunnel> {
        let own = self.fleets.iter().flat_map(|fleet| fleet.tunnels.iter().filter(|it| it.site == fleet.id));
        own.filter(|it| !it.upstreams.is_empty())
    }

    /// Lists the reasons why the configuration is not live yet.
    pub fn pending(&self, min_envoys: u32) -> Vec<String> {
        let of_fleets = self.fleets.iter().filter_map(|fleet| {
            let behind =
                self.envoys.iter().filter(|it| it.fleet == fleet.id && (!it.is_current || is_rejecting(it))).count();
            let connected = counted(fleet.connected_envoys as usize, "Envoy");
            match behind {
                0 if fleet.routes == 0 || fleet.connected_envoys >= min_envoys => None,
                0 => Some(format!("fleet `{}` has {connected}, and needs {min_envoys}", fleet.id)),
                _ => Some(format!(
                    "fleet `{}` is waiting for {behind} of its {connected} to accept the current configuration",
                    fleet.id
                )),
            }
        });
        let left =
            self.envoys.iter().filter(|it| !it.has_answered && self.fleets.iter().all(|fleet| fleet.id != it.fleet));
        let left = left.map(|it| format!("Envoy {} has not acknowledged the removal of fleet `{}`", it.id, it.fleet));
        let unreachable = self.replicas.iter().map(|it| it.error.clone()).filter(|error| !error.is_empty());
        let closed = self.tunnels_in_use().filter(|it| it.open_envoys < min_envoys).map(|it| {
            let open = counted(it.open_envoys as usize, "Envoy");
            format!("site `{}` has {open} with an open tunnel, and needs {min_envoys}", it.site)
        });
        let missing = self
            .missing_fleets
            .iter()
            .map(|it| format!("fleet `{}` is missing, and is kept until {}", it.id, it.deleted_at));
        let turned_away = self.turned_away.iter().map(|it| format!("an Envoy at {} is being turned away", it.address));
        let rolling =
            self.rollouts.iter().map(|it| format!("{} {}/{}: {}", it.kind, it.namespace, it.name, it.message));
        let deploying = self.fleets.iter().filter(|it| it.is_deploying);
        let deploying = deploying.map(|it| format!("the workload of fleet `{}` has not been applied yet", it.id));
        of_fleets
            .chain(deploying)
            .chain(rolling)
            .chain(closed)
            .chain(left)
            .chain(missing)
            .chain(turned_away)
            .chain(unreachable)
            .collect()
    }
}

fn is_rejecting(envoy: &proto::Envoy) -> bool {
    envoy.state == SyncState::Rejected.as_str()
}
