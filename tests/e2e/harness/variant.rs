//! Describes the variants under which a test runs, and generates one test for each of them.

use std::{env, fmt, process::Command};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Protocol {
    /// Envoy uses delta xDS, with the bootstrap that `fleetgate bootstrap` prints.
    #[default]
    Delta,
    /// Envoy uses state-of-the-world xDS, with the minimal, hand-written bootstrap of the examples.
    StateOfTheWorld,
}

/// A layout is a value of an EnvoyFleet's `routeTables`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Layout {
    #[default]
    Shared,
    PerHost,
}

impl Layout {
    pub const ALL: [Self; 2] = [Self::Shared, Self::PerHost];
}

impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum EnvoyVersion {
    /// `$ENVOY` names this binary.
    #[default]
    Current,
    /// `$OLDEST_ENVOY` names this binary, which is the oldest that fleetgate supports.
    Oldest,
}

impl EnvoyVersion {
    pub const ALL: [Self; 2] = [Self::Current, Self::Oldest];

    pub fn command(self) -> Command {
        let variable = match self {
            Self::Current => "ENVOY",
            Self::Oldest => "OLDEST_ENVOY",
        };
        Command::new(env::var_os(variable).unwrap_or_else(|| "envoy".into()))
    }
}

/// A test that takes a variant must pass it to every helper that writes a fleet or starts an Envoy. In particular it
/// calls [`Variant::fleet`], because [`super::manifest::fleet`] always writes the default layout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Variant {
    pub protocol: Protocol,
    pub layout: Layout,
    pub envoy: EnvoyVersion,
}

impl Variant {
    pub fn with_layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    pub fn with_envoy(self, envoy: EnvoyVersion) -> Self {
        Self { envoy, ..self }
    }
}

/// A protocol alone stands for the variant with the default layout and the current Envoy.
impl From<Protocol> for Variant {
    fn from(protocol: Protocol) -> Self {
        Self { protocol, ..Self::default() }
    }
}

/// Makes a module with one test for each function, which gets the value of `$argument`.
macro_rules! tests_with {
    ($module:ident, $argument:expr, $($test:ident),*) => {
        mod $module {
            use super::*;
            $(#[test] fn $test() { super::$test($argument) })*
        }
    };
}
pub(crate) use tests_with;

/// Runs each function under both xDS protocols. A function takes either a [`Protocol`] or a [`Variant`].
macro_rules! under_each_protocol {
    ($($test:ident),* $(,)?) => {
        tests_with!(delta, Protocol::Delta.into(), $($test),*);
        tests_with!(sotw, Protocol::StateOfTheWorld.into(), $($test),*);
    };
}
pub(crate) use under_each_protocol;

/// Runs each function under all four pairs of protocol and layout.
macro_rules! under_each_setup {
    ($($test:ident),* $(,)?) => {
        under_each_setup!(@layout shared, Layout::Shared, $($test),*);
        under_each_setup!(@layout per_host, Layout::PerHost, $($test),*);
    };
    (@layout $module:ident, $layout:expr, $($test:ident),*) => {
        mod $module {
            use super::*;
            tests_with!(delta, Variant::from(Protocol::Delta).with_layout($layout), $($test),*);
            tests_with!(sotw, Variant::from(Protocol::StateOfTheWorld).with_layout($layout), $($test),*);
        }
    };
}
pub(crate) use under_each_setup;

/// Runs each function under two pairs that cover both protocols and both layouts. Slow tests use this macro.
macro_rules! under_two_setups {
    ($($test:ident),* $(,)?) => {
        tests_with!(shared_sotw, Variant::from(Protocol::StateOfTheWorld).with_layout(Layout::Shared), $($test),*);
        tests_with!(per_host_delta, Variant::from(Protocol::Delta).with_layout(Layout::PerHost), $($test),*);
    };
}
pub(crate) use under_two_setups;
