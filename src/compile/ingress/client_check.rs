//! Reads the `auth-tls-*` annotations, which check the certificates of a host's clients.

use super::{annotations::Annotations, values};
use crate::{
    compile::ClientAuth,
    ir::{ClientValidation, ClientValidationMode as Mode, Interpolation, Regex, SecretRef},
};

#[derive(Debug, PartialEq, Eq)]
pub struct ClientCheck {
    pub auth: ClientAuth,
    /// Each request is checked against this, after the handshake.
    pub subject: Option<Regex>,
    pub error_page: Option<Interpolation>,
    pub passes_certificate: bool,
}

/// nginx counts the intermediate certificates, and Envoy counts the leaf too.
pub fn max_depth(annotations: &mut Annotations, name: &str) -> u32 {
    1 + annotations.get(name, values::number(0..=100)).unwrap_or(1)
}

impl ClientCheck {
    pub fn read(annotations: &mut Annotations) -> Option<Self> {
        if !annotations.has("auth-tls-secret") {
            return None;
        }
        let modes = [
            ("on", Some(Mode::Required)),
            ("optional", Some(Mode::Optional)),
            ("optional_no_ca", Some(Mode::AllowUntrusted)),
            ("off", None),
        ];
        let mode = annotations.get("auth-tls-verify-client", values::one_of(&modes));
        if mode == Some(None) {
            return None;
        }
        let namespace = annotations.ingress.namespace();
        let roots = annotations.look_up("auth-tls-secret", |surroundings, text| {
            let roots = SecretRef::Roots(values::object_name(text, namespace)?);
            surroundings.check_secret(&roots).map(|()| roots)
        });
        let (mut mode, max_depth) =
            (mode.flatten().unwrap_or(Mode::Required), Some(max_depth(annotations, "auth-tls-verify-depth")));
        let mut subject = annotations.get("auth-tls-match-cn", values::searching);
        let lacks_subject = subject.is_none() && annotations.has("auth-tls-match-cn");
        let error_page =
            (mode == Mode::Required).then(|| annotations.get("auth-tls-error-page", values::location)).flatten();
        // A client can be redirected only after a handshake, so the guard has to demand the certificate.
        if error_page.is_some() {
            (mode, subject) = (Mode::Optional, subject.or_else(|| ".+".parse().ok()));
        }
        let validation = |roots| ClientValidation { roots, mode, allowed_names: Vec::new(), max_depth }.into();
        Some(Self {
            auth: roots
                .filter(|_| !lacks_subject)
                .map_or(ClientAuth::Closed, |it| ClientAuth::Certificate(validation(it))),
            subject,
            error_page,
            passes_certificate: annotations.is_on("auth-tls-pass-certificate-to-upstream"),
        })
    }
}
