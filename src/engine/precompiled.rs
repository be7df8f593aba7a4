//! Holds the APIs that have been compiled before the engine was locked. A large one would otherwise keep every other change
//! waiting, and would be compiled again for each level of a rollout.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{
    api::{Key, Kind, Object},
    compile::{Compiled, Platform, Route, compile},
};

/// A smaller API compiles in about a millisecond.
const LARGE_API_BYTES: usize = 8 << 10;

pub fn is_slow_to_compile(object: &Object) -> bool {
    object.key().kind == Kind::Api && object.content.len() >= LARGE_API_BYTES
}

/// The engines use this result for as long as someone holds it.
pub struct Precompiled {
    key: Key,
    fingerprint: u128,
    route: Route,
}

#[derive(Default)]
pub struct PrecompiledApis(Mutex<Vec<Weak<Precompiled>>>);

impl PrecompiledApis {
    pub fn add(&self, object: &Object, platform: Platform) -> Option<Arc<Precompiled>> {
        let Compiled::Route(route) = is_slow_to_compile(object).then(|| compile(object, platform))? else {
            return None;
        };
        let compiled = Arc::new(Precompiled { key: object.key().clone(), fingerprint: object.fingerprint, route });
        let mut all = self.0.lock();
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(&compiled));
        Some(compiled)
    }

    pub fn get(&self, object: &Object) -> Option<Route> {
        let is_of_object = |it: &Arc<Precompiled>| (&it.key, it.fingerprint) == (object.key(), object.fingerprint);
        let found =
            is_slow_to_compile(object).then(|| self.0.lock().iter().filter_map(Weak::upgrade).find(is_of_object));
        Some(found??.route.clone())
    }
}
