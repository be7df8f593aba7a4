//! Compiles large APIs on other threads. Changes keep their order, so those that follow such an API wait for it. Changes of
//! endpoints do not, because requests fail for as long as Envoy sends them to a pod that is gone.

use std::{
    collections::{HashSet, VecDeque},
    sync::{Arc, OnceLock},
};

use tokio::sync::Notify;

use crate::{
    api::{Event, Key, Kind},
    common::{Name, parallel},
    compile::SERVICE_NAME_LABEL,
    engine::{Engine, Precompiled, is_slow_to_compile},
};

/// Hold this until the batch has been applied.
pub type Compilation = Arc<OnceLock<Vec<Option<Arc<Precompiled>>>>>;

struct Waiting<B> {
    batch: B,
    keys: HashSet<Key>,
    /// The batch changes or deletes these Services.
    services: HashSet<Name>,
    compilation: Compilation,
}

/// `B` is a batch of events, in the form that its source has.
pub struct CompileQueue<B> {
    waiting: VecDeque<Waiting<B>>,
    pub has_compiled: Arc<Notify>,
}

impl<B> Default for CompileQueue<B> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), has_compiled: Arc::default() }
    }
}

impl<B> CompileQueue<B> {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Tells whether the event may be applied before the batches that wait. A slice does wait for a change of its Service,
    /// since the two must agree on their ports.
    pub fn lets_pass(&self, event: &Event, engine: &Engine) -> bool {
        let key = event.key();
        let is_independent = match event {
            Event::Put(slice) if key.kind == Kind::EndpointSlice => {
                let service = slice.labels.get(SERVICE_NAME_LABEL).map(|name| Name::new(&key.name.namespace, name));
                service.is_none_or(|name| self.waiting.iter().all(|it| !it.services.contains(&name)))
            }
            Event::Put(object) => !engine.is_new(object),
            Event::Delete(_) => key.kind == Kind::EndpointSlice && self.waiting.iter().all(|it| it.services.is_empty()),
        };
        is_independent && self.waiting.iter().all(|it| !it.keys.contains(key))
    }

    /// Returns the batch if it can be applied at once. Otherwise it will come from [`Self::pop`].
    pub fn push(&mut self, batch: B, events_of: fn(&B) -> Vec<&Event>, engine: &Engine) -> Option<B> {
        let events = events_of(&batch);
        let objects = events.iter().filter_map(|it| if let Event::Put(object) = it { Some(object) } else { None });
        let slow: Vec<_> = objects.filter(|it| is_slow_to_compile(it) && engine.is_new(it)).cloned().collect();
        if slow.is_empty() && self.is_empty() {
            return Some(batch);
        }
        let changes = |event: &Event| !matches!(event, Event::Put(object) if !engine.is_new(object));
        let services = events.iter().filter(|it| it.key().kind == Kind::Service && changes(it));
        let services = services.map(|it| it.key().name.clone()).collect();
        let keys = events.iter().map(|it| it.key().clone()).collect();
        let compilation = Compilation::default();
        if slow.is_empty() {
            compilation.get_or_init(Vec::new);
        } else {
            let (result, options, has_compiled) =
                (compilation.clone(), engine.options().clone(), self.has_compiled.clone());
            parallel::spawn(move || {
                _ = result.set(parallel::map(slow, 2, |it| options.precompile(&it)));
                has_compiled.notify_one();
            });
        }
        self.waiting.push_back(Waiting { batch, keys, services, compilation });
        None
    }

    /// Returns the oldest batch, once its APIs are compiled.
    pub fn pop(&mut self) -> Option<(B, Compilation)> {
        self.waiting.pop_front_if(|it| it.compilation.get().is_some()).map(|it| (it.batch, it.compilation))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        engine::Options,
        testing::{object, slice},
    };

    #[test]
    fn only_the_endpoints_of_other_services_pass_an_api_that_is_being_compiled() {
        let service = |name| Event::Put(object("Service", name, "", "spec: {ports: [{port: 80}]}"));
        let endpoints = |name| Event::Put(slice(name, name, 1, "{addresses: [10.0.0.1]}"));
        let api = object("API", "large", "", &format!("spec: {{spec: 'paths: {{}} # {}'}}", "x".repeat(1 << 14)));
        let (mut engine, mut queue) = (Engine::new(Options::default()), CompileQueue::<Vec<Event>>::default());
        engine.apply([service("known")]);
        assert!(queue.push(vec![endpoints("known")], |it| it.iter().collect(), &engine).is_some());
        for batch in [vec![Event::Put(api), service("new")], vec![endpoints("waiting")]] {
            assert!(queue.push(batch, |it| it.iter().collect(), &engine).is_none());
        }
        let events = [endpoints("known"), service("known"), endpoints("new"), endpoints("waiting"), service("other")];
        assert_eq!(events.map(|it| queue.lets_pass(&it, &engine)), [true, true, false, false, false]);

        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(queue.has_compiled.notified());
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| queue.pop()).map(|(batch, _)| batch.len())), [2, 1]);
    }
}
