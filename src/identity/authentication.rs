//! Authenticates every call on the xDS address, and gives each admitted caller a [`Principal`].

use std::{
    future::pending,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::http::{HeaderMap, header::AUTHORIZATION};
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use x509_parser::parse_x509_certificate;

use super::{Credentials, Identities, Plaintext, Tokens, credentials::expiry, denial::Denial, tokens::REVIEW_TTL};
use crate::ir::{SecretBytes, Subject};

/// A connection to the xDS address.
pub struct PeerConnection {
    peer: SocketAddr,
    /// The client's certificate chain, or `None` on a plaintext connection. Unless the chain is empty, the handshake
    /// has verified it.
    chain: Option<Vec<CertificateDer<'static>>>,
    is_untrusted: AtomicBool,
    /// Cancelling this token makes the client open a new connection for its next call, on which it presents its newest
    /// certificate.
    pub retire: CancellationToken,
}

impl PeerConnection {
    pub fn new(peer: SocketAddr, chain: Option<Vec<CertificateDer<'static>>>) -> Self {
        Self { peer, chain, is_untrusted: false.into(), retire: CancellationToken::new() }
    }

    /// Waits until the client's certificate has expired, or its authority is no longer trusted.
    pub async fn until_untrusted(&self, identities: &Identities) {
        let chain = self.chain.as_deref().unwrap_or_default();
        let Some(Ok((_, leaf))) = chain.first().map(|leaf| parse_x509_certificate(leaf)) else {
            return pending().await;
        };
        let (expires, mut changes) = (expiry(&leaf), identities.changes());
        while changes.borrow_and_update().as_ref().is_some_and(|server| server.accepts(chain)) {
            let left = Timestamp::now().duration_until(expires).try_into().unwrap_or(Duration::ZERO);
            _ = tokio::time::timeout(left + Duration::from_secs(1), changes.changed()).await;
        }
        self.is_untrusted.store(true, Relaxed);
    }
}

#[derive(Clone)]
enum Authentication {
    None,
    Certificate(Subject),
    Token(Subject, SecretBytes),
}

/// A caller that has been admitted.
#[derive(Clone)]
pub struct Principal {
    authentication: Authentication,
    connection: Arc<PeerConnection>,
    identities: Arc<Identities>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum IdentityState {
    Valid,
    FleetGone,
    Withdrawn,
}

impl Identities {
    pub async fn admit(
        self: &Arc<Self>,
        connection: &Arc<PeerConnection>,
        headers: &HeaderMap,
    ) -> Result<Principal, Status> {
        let principal =
            |authentication| Principal { authentication, connection: connection.clone(), identities: self.clone() };
        let Some(chain) = &connection.chain else {
            let principal = principal(Authentication::None);
            return if self.security.plaintext == Plaintext::Off {
                Err(principal.refuse(Denial::Plaintext))
            } else {
                Ok(principal)
            };
        };
        let of_certificate =
            chain.first().and_then(|leaf| Subject::of_certificate(&parse_x509_certificate(leaf).ok()?.1));
        let principal = principal(match of_certificate {
            Some(subject) => Authentication::Certificate(subject),
            None => self
                .authenticate_by_token(headers)
                .await
                .map_err(|denial| principal(Authentication::None).refuse(denial))?,
        });
        match principal.identity_state() {
            IdentityState::Valid => Ok(principal),
            IdentityState::FleetGone => Err(principal.refuse(Denial::UnknownIdentity)),
            IdentityState::Withdrawn => Err(principal.refuse(Denial::MethodNotAllowed)),
        }
    }

    async fn authenticate_by_token(&self, headers: &HeaderMap) -> Result<Authentication, Denial> {
        let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()).ok_or(Denial::NoProof)?;
        // Envoy sends the content of the token file as it is, so the `Bearer` prefix is optional.
        let token = header.strip_prefix("Bearer ").unwrap_or(header);
        let tokens = self.tokens.get().ok_or(Denial::TokenUnchecked)?;
        // Every failure gets the same denial, so that a caller cannot learn which fleets exist.
        let fleet = Tokens::claimed_fleet(token).ok_or(Denial::BadToken)?;
        let incarnation = self.fleets.borrow().get(&fleet).ok_or(Denial::BadToken)?.incarnation.clone();
        let subject = Subject { fleet, incarnation };
        tokens.check(token, &subject).await?;
        Ok(Authentication::Token(subject, token.as_bytes().into()))
    }
}

impl Principal {
    pub fn peer(&self) -> SocketAddr {
        self.connection.peer
    }

    pub fn method(&self) -> &'static str {
        match self.authentication {
            Authentication::None => "none",
            Authentication::Certificate(_) => "mtls",
            Authentication::Token(..) => "token",
        }
    }

    fn subject(&self) -> Option<&Subject> {
        if let Authentication::Certificate(subject) | Authentication::Token(subject, _) = &self.authentication {
            Some(subject)
        } else {
            None
        }
    }

    pub fn may_have_keys(&self) -> bool {
        self.subject().is_some() || self.identities.security.plaintext == Plaintext::WithKeys
    }

    /// Retires the connection, and returns the status that ends the call. This does not count as a denial, since an
    /// Envoy routinely outlives the identity that it connected with.
    pub fn end(&self, reason: Denial) -> Status {
        self.connection.retire.cancel();
        Status::unauthenticated(reason.message())
    }

    pub fn refuse(&self, denial: Denial) -> Status {
        // A new connection may come with a newer certificate, or reach a replica that has room.
        self.connection.retire.cancel();
        self.identities.denials.reject(denial, self.connection.peer, self.subject().map(|it| it.fleet.clone()))
    }

    /// Fails if the connection's certificate is no longer trusted. The validator skips this check, because it reveals
    /// no secret, and a call to it may already be in flight when fleetgate tells the client to reconnect.
    fn check_trust(&self) -> Result<(), Status> {
        if self.connection.is_untrusted.load(Relaxed) { Err(self.end(Denial::Handshake)) } else { Ok(()) }
    }

    pub fn check_claim(&self, fleet: &str) -> Result<(), Status> {
        self.check_trust()?;
        match self.subject() {
            Some(subject) if subject.fleet.to_string() != fleet => Err(self.refuse(Denial::OtherFleet)),
            _ => Ok(()),
        }
    }

    /// Records that the caller has opened a stream for this fleet, and so is no longer being refused.
    pub fn record_served(&self, fleet: &str) {
        self.identities.denials.turned_away.forget(self.connection.peer.ip().to_canonical(), fleet);
    }

    pub fn identity_state(&self) -> IdentityState {
        let Some(subject) = self.subject() else { return IdentityState::Valid };
        let fleets = self.identities.fleets.borrow();
        match (
            fleets.get(&subject.fleet).filter(|identity| identity.incarnation == subject.incarnation),
            &self.authentication,
        ) {
            (None, _) => IdentityState::FleetGone,
            (Some(identity), Authentication::Certificate(_)) if identity.authentications.mtls => IdentityState::Valid,
            (Some(identity), Authentication::Token(..)) if identity.authentications.token => IdentityState::Valid,
            _ => IdentityState::Withdrawn,
        }
    }

    /// Waits until the caller would no longer be admitted, and returns the reason.
    pub async fn until_invalid(&self) -> Denial {
        let by_fleet = async {
            let mut fleets = self.identities.fleets.subscribe();
            loop {
                match self.identity_state() {
                    IdentityState::Valid => _ = fleets.changed().await,
                    IdentityState::FleetGone => return Denial::UnknownIdentity,
                    IdentityState::Withdrawn => return Denial::MethodNotAllowed,
                }
            }
        };
        let by_token = async {
            let (Authentication::Token(subject, token), Some(tokens)) =
                (&self.authentication, self.identities.tokens.get())
            else {
                return pending().await;
            };
            // An outage of the API server does not end the stream.
            while tokens.check(&String::from_utf8_lossy(token.reveal()), subject).await != Err(Denial::BadToken) {
                sleep(REVIEW_TTL).await;
            }
        };
        tokio::select! {
            denial = by_fleet => denial,
            () = by_token => Denial::BadToken,
            () = self.connection.until_untrusted(&self.identities) => Denial::Handshake,
        }
    }

    pub(super) fn renew(&self) -> Result<Credentials, Status> {
        self.check_trust()?;
        let (Authentication::Certificate(subject), Some(server)) = (&self.authentication, self.identities.server())
        else {
            return Err(Status::permission_denied("only a client certificate can be renewed"));
        };
        let ca_bundle =
            self.identities.fleets.borrow().get(&subject.fleet).and_then(|identity| identity.ca_bundle.clone());
        let issued = server.authority.issue(subject, ca_bundle.as_ref(), self.identities.lifetime);
        issued.map_err(|error| Status::internal(error.to_string()))
    }
}
