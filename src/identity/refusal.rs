//! The reasons for which a caller of the xDS address is refused.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    TlsOff,
    Handshake,
    Plaintext,
    NoProof,
    UnknownIdentity,
    MethodNotAllowed,
    BadToken,
    TokenUnchecked,
    OtherFleet,
    TooManyStreams,
}

impl Refusal {
    pub const ALL: [Self; 10] = [
        Self::TlsOff,
        Self::Handshake,
        Self::Plaintext,
        Self::NoProof,
        Self::UnknownIdentity,
        Self::MethodNotAllowed,
        Self::BadToken,
        Self::TokenUnchecked,
        Self::OtherFleet,
        Self::TooManyStreams,
    ];

    pub fn message(self) -> &'static str {
        match self {
            Self::TlsOff => "xDS is not served over TLS here; serve with `--xds-security both`",
            Self::Handshake => {
                "a certificate has expired, or the two ends trust different authorities; renew the caller's identity"
            }
            Self::Plaintext => {
                "xDS needs TLS here; start Envoy from `fleetgate bootstrap --out`, or serve with `--xds-security both`"
            }
            Self::NoProof => {
                "the caller showed neither a fleet's certificate nor a token; start it from `fleetgate bootstrap --out`"
            }
            Self::UnknownIdentity => {
                "this identity is revoked, or is of no fleet that exists now; make a new one with `fleetgate bootstrap --out`"
            }
            Self::MethodNotAllowed => {
                "this kind of proof is not in the fleet's `controlPlane.authentications`; use one that is"
            }
            Self::BadToken => {
                "the token is not valid for this fleet; use one of its service account, for the audience `fleetgate/<its uid>`"
            }
            Self::TokenUnchecked => "the token cannot be checked, since no API server answers",
            Self::OtherFleet => "node.cluster is not the fleet of this identity; correct it",
            Self::TooManyStreams => {
                "this replica has as many streams as --max-streams allows; raise that, or add a replica"
            }
        }
    }
}
