//! What would become of a resource if it were applied. Admission asks this; nothing is changed.

use super::{Engine, Verdict, claims::Loss, plan::report_losses};
use crate::{
    compile::{Claims, Compiled, Route, compile},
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
    pub fn judge(&self, object: &Object) -> Judgement {
        let (fleet, findings, claims) = match compile(object, self.options.platform) {
            Compiled::Route(route) => self.judge_route(&route),
            Compiled::Fleet(fleet) => {
                let id = FleetId(object.key().name.clone());
                let is_newcomer = !self.fleets.directory().fleets.get(&id).is_some_and(|scope| scope.is_default);
                (Some(id), self.fleets.judge(&fleet, is_newcomer), Claims::default())
            }
            _ => (None, object.findings.clone(), Claims::default()),
        };
        Judgement { verdict: Verdict::new(object.key(), fleet, findings, object.origin.clone()), claims }
    }

    fn judge_route(&self, route: &Route) -> (Option<FleetId>, Findings, Claims) {
        let mut plan = self.planner().plan_alone(route);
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
