//! This module defines the flags that `check`, `diff` and `test` share.

use clap::ValueEnum;

use crate::{
    cli::offline::{EngineArgs, namespace},
    compile::Platform,
    engine::Options,
    inspect::proto::Routing,
    ir::DnsName,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum PlatformArg {
    /// As `serve --dir` does
    Files,
    /// As `serve --kube` does
    Kubernetes,
}

#[derive(clap::Args)]
pub struct NamespaceArg {
    /// The namespace of each resource that names none
    #[arg(short, long, value_parser = namespace, default_value = "default")]
    pub namespace: String,
}

#[derive(clap::Args)]
pub struct ReviewArgs {
    /// The platform whose rules apply to the manifests [default: `files`, or that of a running server]
    #[arg(long, env = "FLEETGATE_PLATFORM", value_enum)]
    platform: Option<PlatformArg>,
    /// Assume that each Secret or CA certificate that the manifests lack exists, and is valid
    #[arg(long, env = "FLEETGATE_ASSUME_SECRETS")]
    pub assume_secrets: bool,
    /// With `--platform kubernetes`, the domains that ExternalName Services may point into [default: none]
    #[arg(long, env = "FLEETGATE_ALLOW_EXTERNAL_NAMES", value_name = "A,B", value_delimiter = ',')]
    allow_external_names: Vec<DnsName>,
    #[command(flatten)]
    engine: EngineArgs,
}

impl ReviewArgs {
    /// Uses the running server's setting for each flag that was not given.
    pub fn default_to(&mut self, server: &Routing) {
        self.engine.default_to(server);
        self.platform = self.platform.or(PlatformArg::from_str(&server.platform, true).ok());
        if self.allow_external_names.is_empty() {
            self.allow_external_names = server.external_names.iter().filter_map(|it| it.parse().ok()).collect();
        }
    }

    pub fn is_for_cluster(&self) -> bool {
        self.platform == Some(PlatformArg::Kubernetes)
    }

    pub fn options(&self) -> Options {
        Options {
            platform: if self.is_for_cluster() { Platform::Kubernetes } else { Platform::Files },
            assumes_endpoints: self.is_for_cluster(),
            external_names: self.allow_external_names.clone(),
            ..self.engine.options()
        }
    }
}
