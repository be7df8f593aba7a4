//! The Secrets that every golden case may name.

use rcgen::{BasicConstraints, IsCa};

use crate::{api::Event, testing::certificate_secret};

pub fn secrets() -> [Event; 3] {
    [
        certificate_secret("shop-certificate", "shop.example.com", 1, IsCa::NoCa),
        certificate_secret("wildcard-certificate", "*.example.com", 2, IsCa::NoCa),
        certificate_secret("authority", "authority.example.com", 3, IsCa::Ca(BasicConstraints::Unconstrained)),
    ]
    .map(Event::Put)
}
