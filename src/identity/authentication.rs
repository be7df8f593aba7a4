//! The one check that every call on the xDS address passes, and what it leaves the caller with.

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

use super::{Credentials, Identities, Plaintext, Tokens, credentials::expiry, refusal::Refusal, tokens::FRESH_FOR};
use crate::ir::{SecretBytes, Subject};

/// One connection.
pub struct PeerConnection {
    peer: SocketAddr,
    /// `None` in plaintext. The handshake has verified it, unless it is empty.
    chain: Option<Vec<CertificateDer<'static>>>,
    is_untrusted: AtomicBool,
    /// Has the client open a new connection for its next call, on which it shows its newest certificate.
    pub retire: CancellationToken,
}

impl PeerConnection {
    pub fn new(peer: SocketAddr, chain: Option<Vec<CertificateDer<'static>>>) -> Self {
        Self { peer, chain, is_untrusted: false.into(), retire: CancellationToken::new() }
    }

    /// Ends when its certificate has expired, or has lost its authority.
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
enum Proof {
    None,
    Certificate(Subject),
    Token(Subject, SecretBytes),
}

/// A caller that has been let in.
#[derive(Clone)]
pub struct Principal {
    proof: Proof,
    channel: Arc<PeerConnection>,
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
        channel: &Arc<PeerConnection>,
        headers: &HeaderMap,
    ) -> Result<Principal, Status> {
        let principal = |proof| Principal { proof, channel: channel.clone(), identities: self.clone() };
        let Some(chain) = &channel.chain else {
            let principal = principal(Proof::None);
            return if self.security.plaintext == Plaintext::Off {
                Err(principal.refuse(Refusal::Plaintext))
            } else {
                Ok(principal)
            };
        };
        let of_certificate =
            chain.first().and_then(|leaf| Subject::of_certificate(&parse_x509_certificate(leaf).ok()?.1));
        let principal = principal(match of_certificate {
            Some(subject) => Proof::Certificate(subject),
            None => self.prove_by_token(headers).await.map_err(|refusal| principal(Proof::None).refuse(refusal))?,
        });
        match principal.identity_state() {
            IdentityState::Valid => Ok(principal),
            IdentityState::FleetGone => Err(principal.refuse(Refusal::UnknownIdentity)),
            IdentityState::Withdrawn => Err(principal.refuse(Refusal::MethodNotAllowed)),
        }
    }

    async fn prove_by_token(&self, headers: &HeaderMap) -> Result<Proof, Refusal> {
        let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()).ok_or(Refusal::NoProof)?;
        // Envoy sends the file as it is.
        let token = header.strip_prefix("Bearer ").unwrap_or(header);
        let tokens = self.tokens.get().ok_or(Refusal::TokenUnchecked)?;
        // One answer for all, so that it does not tell which fleets exist.
        let fleet = Tokens::claimed_fleet(token).ok_or(Refusal::BadToken)?;
        let incarnation = self.roster.borrow().get(&fleet).ok_or(Refusal::BadToken)?.incarnation.clone();
        let subject = Subject { fleet, incarnation };
        tokens.check(token, &subject).await?;
        Ok(Proof::Token(subject, token.as_bytes().into()))
    }
}

impl Principal {
    pub fn peer(&self) -> SocketAddr {
        self.channel.peer
    }

    pub fn method(&self) -> &'static str {
        match self.proof {
            Proof::None => "none",
            Proof::Certificate(_) => "mtls",
            Proof::Token(..) => "token",
        }
    }

    fn subject(&self) -> Option<&Subject> {
        if let Proof::Certificate(subject) | Proof::Token(subject, _) = &self.proof { Some(subject) } else { None }
    }

    pub fn may_have_keys(&self) -> bool {
        self.subject().is_some() || self.identities.security.plaintext == Plaintext::WithKeys
    }

    /// Not counted as a refusal, since it is routine for an Envoy to outlast the identity that it came with.
    pub fn end(&self, reason: Refusal) -> Status {
        self.channel.retire.cancel();
        Status::unauthenticated(reason.message())
    }

    pub fn refuse(&self, refusal: Refusal) -> Status {
        // A new connection may come with a newer certificate, or reach a replica that has room.
        self.channel.retire.cancel();
        self.identities.refusals.turn_away(refusal, self.channel.peer, self.subject().map(|it| it.fleet.clone()))
    }

    /// The validator does not ask this: it tells no secret, and a call to it may cross our notice to reconnect.
    fn check_trust(&self) -> Result<(), Status> {
        if self.channel.is_untrusted.load(Relaxed) { Err(self.end(Refusal::Handshake)) } else { Ok(()) }
    }

    pub fn check_claim(&self, fleet: &str) -> Result<(), Status> {
        self.check_trust()?;
        match self.subject() {
            Some(subject) if subject.fleet.to_string() != fleet => Err(self.refuse(Refusal::OtherFleet)),
            _ => Ok(()),
        }
    }

    /// Notes that the caller has opened a stream for this fleet, and so is no longer being turned away.
    pub fn note_served(&self, fleet: &str) {
        self.identities.refusals.turned_away.forget(self.channel.peer.ip().to_canonical(), fleet);
    }

    pub fn identity_state(&self) -> IdentityState {
        let Some(subject) = self.subject() else { return IdentityState::Valid };
        let roster = self.identities.roster.borrow();
        match (roster.get(&subject.fleet).filter(|member| member.incarnation == subject.incarnation), &self.proof) {
            (None, _) => IdentityState::FleetGone,
            (Some(member), Proof::Certificate(_)) if member.authentications.mtls => IdentityState::Valid,
            (Some(member), Proof::Token(..)) if member.authentications.token => IdentityState::Valid,
            _ => IdentityState::Withdrawn,
        }
    }

    /// Ends when the caller would no longer be let in, with the reason.
    pub async fn lapse(&self) -> Refusal {
        let by_roster = async {
            let mut roster = self.identities.roster.subscribe();
            loop {
                match self.identity_state() {
                    IdentityState::Valid => _ = roster.changed().await,
                    IdentityState::FleetGone => return Refusal::UnknownIdentity,
                    IdentityState::Withdrawn => return Refusal::MethodNotAllowed,
                }
            }
        };
        let by_token = async {
            let (Proof::Token(subject, token), Some(tokens)) = (&self.proof, self.identities.tokens.get()) else {
                return pending().await;
            };
            // An outage of the API server ends no stream.
            while tokens.check(&String::from_utf8_lossy(token.reveal()), subject).await != Err(Refusal::BadToken) {
                sleep(FRESH_FOR).await;
            }
        };
        tokio::select! {
            refusal = by_roster => refusal,
            () = by_token => Refusal::BadToken,
            () = self.channel.until_untrusted(&self.identities) => Refusal::Handshake,
        }
    }

    pub(super) fn renew(&self) -> Result<Credentials, Status> {
        self.check_trust()?;
        let (Proof::Certificate(subject), Some(server)) = (&self.proof, self.identities.server()) else {
            return Err(Status::permission_denied("only a client certificate can be renewed"));
        };
        let ca_bundle = self.identities.roster.borrow().get(&subject.fleet).and_then(|member| member.ca_bundle.clone());
        let issued = server.authority.issue(subject, ca_bundle.as_ref(), self.identities.lifetime);
        issued.map_err(|error| Status::internal(error.to_string()))
    }
}
