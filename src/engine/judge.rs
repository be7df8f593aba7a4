//! What would become of a resource if it were applied. Admission asks this; nothing is changed.

use super::{
    Engine, Verdict,
    claims::Loss,
    plan::{Planner, report_losses},
};
use crate::{
    compile::{Claims, Compiled, Route, compile},
    keys::RootKey,
    model::FleetId,
    resources::{Findings, Object, Rank},
};

pub struct Judgement {
    pub verdict: Verdict,
    /// The matches that it would take on its fleet.
    pub claims: Claims,
}

impl Engine {
    /// Whatever is already there comes first, however old the resource is: an edit must not take
    /// a match, or the default, from a resource that has it now.
    /// `secrets` are those that it names, since the engine has only the ones that are in use.
    pub fn judge(&self, object: &Object, secrets: &[Object]) -> Judgement {
        let (fleet, findings, claims) = match compile(object, self.options.platform) {
            Compiled::Route(route) => self.judge_route(&route, secrets),
            Compiled::Fleet(fleet) => {
                let id = FleetId(object.key().name.clone());
                let is_newcomer = !self.fleets.directory().fleets.get(&id).is_some_and(|scope| scope.is_default);
                (Some(id), self.fleets.judge(&fleet, is_newcomer), Claims::default())
            }
            _ => (None, object.findings.clone(), Claims::default()),
        };
        Judgement { verdict: Verdict::new(object.key(), fleet, findings, object.origin.clone()), claims }
    }

    fn judge_route(&self, route: &Route, named: &[Object]) -> (Option<FleetId>, Findings, Claims) {
        let mut secrets = self.secrets.clone();
        secrets.root_key = RootKey::NotServing;
        for object in named {
            if let Compiled::Secret(secret) = compile(object, self.options.platform) {
                secrets.set(&object.key().name, Some(secret));
            }
        }
        let mut plan = Planner { secrets: &secrets, ..self.planner() }.plan_alone(route);
        let Some(placement) = plan.placement else { return (None, plan.findings, Claims::default()) };
        if let Some((_, table)) = self.tables.get(&placement.fleet) {
            let stored = self.routes.placement(&route.rank.key).filter(|stored| stored.fleet == placement.fleet);
            let holds_it_already = |loss: &Loss| {
                stored.is_some_and(|stored| {
                    let on_host = || {
                        stored.claims.paths().filter(|(host, _)| *host == loss.host).flat_map(|(_, rules)| rules.iter())
                    };
                    stored.rank < *loss.winner
                        && on_host().any(|rule| {
                            loss.whole_host || (rule.path == loss.rule.path && rule.method.covers(&loss.rule.method))
                        })
                })
            };
            let mut losses = table.claims().losses(&Rank::new(route.rank.key.clone(), None), &placement.claims);
            losses.retain(|loss| !holds_it_already(loss));
            report_losses(route, &placement.fleet, losses, &mut plan.findings);
        }
        (Some(placement.fleet), plan.findings, placement.claims)
    }
}
