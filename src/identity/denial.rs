//! The reasons for which a caller of the xDS address is refused.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial {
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

impl Denial {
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
                "a certificate has expired, or the client and the server trust different certificate authorities; \
                 make a new identity with `fleetgate bootstrap --out`, and the server's --state-dir or --kube"
            }
            Self::Plaintext => {
                "xDS needs TLS here; start Envoy from `fleetgate bootstrap --out`, or serve with `--xds-security both`"
            }
            Self::NoProof => {
                "the client presented neither a fleet's certificate nor a token; start it from `fleetgate bootstrap \
                 --out`"
            }
            Self::UnknownIdentity => {
                "this identity is revoked, or its fleet no longer exists; make a new identity with `fleetgate \
                 bootstrap --out`"
            }
            Self::MethodNotAllowed => {
                "the client's authentication method is not listed in the fleet's `controlPlane.authentications`; use \
                 a listed method"
            }
            Self::BadToken => {
                "the token is not valid for this fleet; use a token of the fleet's service account, with the \
                 audience `fleetgate/<its uid>`"
            }
            Self::TokenUnchecked => "the token cannot be checked, since no API server answers",
            Self::OtherFleet => {
                "node.cluster names a different fleet than the client's identity does; correct node.cluster"
            }
            Self::TooManyStreams => {
                "this replica has as many streams as --max-streams allows; raise that limit, or add a replica"
            }
        }
    }
}
