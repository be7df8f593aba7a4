//! Runs the decisions against a model of a fleet, through edits, ACKs, NACKs, reconnects, restarts and changes of leader.

use proptest::prelude::*;

use super::{traffic::Counts, *};

const ENVOYS: usize = 5;
const RESOURCES: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    Rejected,
    Fails,
}

#[derive(Clone, Debug)]
enum Action {
    Edit(usize, Fault),
    /// The Envoy answers the configuration that it has been sent.
    Answer(usize),
    Disconnect(usize),
    Reconnect(usize),
    /// A restart and a change of leader both keep the store, and lose all else.
    NewLeader,
    Second,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Form(u32, Fault);

#[derive(Default)]
struct Resource {
    stable: Form,
    newest: Form,
    progress: Option<Progress>,
    step: Step,
    traffic: Comparison,
    /// The latest rollout was rolled back for this cause.
    cause: Option<String>,
}

#[derive(Default)]
struct World {
    resources: [Resource; RESOURCES],
    /// Each Envoy has the forms that it serves, and the last forms that it has answered.
    served: [[Form; RESOURCES]; ENVOYS],
    answered: [[Form; RESOURCES]; ENVOYS],
    is_away: [bool; ENVOYS],
    now: Duration,
}

impl World {
    fn sent_to(&self, envoy: usize) -> [Form; RESOURCES] {
        let is_canary = |it: &Progress| {
            !it.is_withdrawn && first_step_of(&envoy.to_string(), &it.canaries).is_some_and(|first| first <= it.step)
        };
        self.resources
            .each_ref()
            .map(|it| if it.progress.as_ref().is_some_and(is_canary) { it.newest } else { it.stable })
    }

    fn act(&mut self, action: &Action) {
        match *action {
            Action::Edit(index, fault) => {
                let Resource { stable, newest, .. } = self.resources[index];
                self.resources[index] = Resource {
                    stable,
                    newest: Form(newest.0 + 1, fault),
                    progress: Some(Progress::default()),
                    ..Resource::default()
                };
            }
            Action::Answer(envoy) if !self.is_away[envoy] => {
                let sent = self.sent_to(envoy);
                self.answered[envoy] = sent;
                if sent.iter().all(|it| it.1 != Fault::Rejected) {
                    self.served[envoy] = sent;
                }
            }
            Action::Answer(_) => {}
            // Two Envoys stay, since a fleet with no Envoy to compare gives no verdict.
            Action::Disconnect(envoy) => self.is_away[envoy] = envoy < ENVOYS - 2,
            Action::Reconnect(envoy) => self.is_away[envoy] = false,
            Action::NewLeader => {
                self.now = Duration::ZERO;
                self.resources.iter_mut().for_each(|it| (it.step, it.traffic) = Default::default());
            }
            Action::Second => self.pass_a_second(),
        }
    }

    fn pass_a_second(&mut self) {
        self.now += Duration::from_secs(1);
        let envoy = |number: usize| {
            let sent = self.sent_to(number);
            let rejection = (self.answered[number] == sent && self.served[number] != sent).then(String::new);
            Envoy { node: number.to_string(), can_be_canary: true, is_current: self.served[number] == sent, rejection }
        };
        let envoys: Vec<_> = (0..ENVOYS).filter(|it| !self.is_away[*it]).map(envoy).collect();
        let rolling: Vec<_> =
            (0..RESOURCES).filter_map(|it| Some((it, self.resources[it].progress.clone()?))).collect();
        let mut candidates = Vec::new();
        for (index, progress) in &rolling {
            let (scope, resource) = (Scope::AllExcept([].into()), &mut self.resources[*index]);
            for (number, served) in self.served.iter().enumerate().filter(|(number, _)| !self.is_away[*number]) {
                let counts = Counts { requests: 50, errors: if served[*index].1 == Fault::Fails { 50 } else { 0 } };
                let is_canary =
                    first_step_of(&number.to_string(), &progress.canaries).is_some_and(|it| it <= progress.step);
                if is_canary && envoys.iter().any(|it| it.node == number.to_string() && !it.is_current) {
                    continue;
                }
                let side = if is_canary { &mut resource.traffic.canaries } else { &mut resource.traffic.rest };
                side.add(&Traffic { requests: 50, unmatched: 0, routes: [(String::new(), counts)].into() }, &scope);
            }
            let (step, traffic) = (std::mem::take(&mut resource.step), Some(resource.traffic.clone()));
            candidates.push(Candidate { progress, step, traffic, scope });
        }
        let settings = Rollout {
            steps: vec![Canaries::Count(1), Canaries::Percent(60)],
            bake: Duration::from_secs(3),
            ..Rollout::default()
        };
        let fleet = Fleet { settings: &settings, envoys: &envoys, now: self.now, report_delay: Duration::from_secs(1) };
        let decisions = decide(&fleet, &mut candidates);
        for (((index, _), candidate), decision) in rolling.iter().zip(candidates).zip(decisions) {
            let resource = &mut self.resources[*index];
            match decision {
                Decision::Wait => {
                    resource.step = candidate.step;
                    continue;
                }
                Decision::Continue(next) => resource.progress = Some(next),
                Decision::Promote(_) => (resource.stable, resource.progress) = (resource.newest, None),
                Decision::RollBack(cause) => (resource.progress, resource.cause) = (None, Some(cause)),
            }
            resource.traffic = Comparison::default();
        }
    }
}

fn action() -> impl Strategy<Value = Action> {
    let fault = prop_oneof![2 => Just(Fault::None), 1 => Just(Fault::Rejected), 1 => Just(Fault::Fails)];
    prop_oneof![
        2 => (0..RESOURCES, fault).prop_map(|(index, fault)| Action::Edit(index, fault)),
        30 => (0..ENVOYS).prop_map(Action::Answer),
        1 => (0..ENVOYS).prop_map(Action::Disconnect),
        3 => (0..ENVOYS).prop_map(Action::Reconnect),
        1 => Just(Action::NewLeader),
        20 => Just(Action::Second),
    ]
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn no_faulty_form_passes_the_canaries_and_every_rollout_ends(actions in prop::collection::vec(action(), 300)) {
        let calm = (0..ENVOYS).flat_map(|it| [Action::Reconnect(it), Action::Answer(it)]).chain([Action::Second]);
        let calm: Vec<_> = calm.cycle().take(40 * (2 * ENVOYS + 1)).collect();
        let mut world = World::default();
        for action in actions.iter().chain(&calm) {
            world.act(action);
            prop_assert!(world.resources.iter().all(|it| it.stable.1 == Fault::None));
            for resource in &world.resources {
                // A sound edit is never blamed for another's fault.
                let cause = resource.cause.as_deref().filter(|_| resource.newest.1 == Fault::None);
                prop_assert!(cause.is_none_or(|it| it.contains("disconnected") || it.contains("acknowledged")), "{cause:?}");
                prop_assert!(resource.progress.iter().flat_map(|it| it.canaries.last()).all(|it| it.len() < ENVOYS));
            }
        }
        let stable = world.resources.each_ref().map(|it| it.stable);
        prop_assert!(world.resources.iter().all(|it| it.progress.is_none()) && world.served == [stable; ENVOYS]);

        world.act(&Action::Edit(0, Fault::None));
        calm.iter().for_each(|action| world.act(action));
        prop_assert!(world.served.iter().all(|it| it[0] == world.resources[0].newest));
    }
}
