//! Reads `auth-url` and the annotations that go with it, or else the ConfigMap's `global-auth-url` and its keys.

use std::time::Duration;

use super::{annotations::Annotations, client_check::ClientCheck, headers, snippets, values};
use crate::{
    common::{Invalid, invalid},
    compile::fields::header_name,
    ir::{AuthRequest, Endpoint, ForwardAuth, HeaderModifier, Host, Interpolation, Part, Token, Transport},
};

/// This is nginx's default for reading a response.
const TIMEOUT: Duration = Duration::from_secs(60);

const USUAL_HEADERS: [(&str, &str); 7] = [
    ("x-original-url", "$scheme://$http_host$request_uri"),
    ("x-original-uri", "$request_uri"),
    ("x-auth-request-redirect", "$request_uri"),
    ("x-scheme", "$scheme"),
    ("x-real-ip", "$remote_addr"),
    ("x-forwarded-for", "$remote_addr"),
    ("x-sent-from", "nginx-ingress-controller"),
];

pub fn read(annotations: &mut Annotations, host: &Host, client_check: Option<&ClientCheck>) -> Option<ForwardAuth> {
    let is_global = !annotations.has("auth-url");
    if annotations.flag("enable-global-auth") == Some(false) && is_global {
        return None;
    }
    let named = |name: &str| format!("{}auth-{name}", if is_global { "global-" } else { "" });
    let (url, upstream) = annotations.look_up(&named("url"), |surroundings, text| {
        let (url, upstream) = values::called_url(text, host, Transport::ToForwardAuth)?;
        surroundings.permit(&upstream.backend).map(|()| (url, upstream))
    })?;
    annotations.flag(&named("always-set-cookie"));
    let parameter = annotations.get(&named("signin-redirect-param"), str::parse::<Token>);
    let sign_in_url =
        annotations.get(&named("signin"), |text| sign_in_url(text, parameter.as_ref().map_or("rd", Token::as_str)));

    let mut headers = HeaderModifier::default();
    for (name, value) in USUAL_HEADERS {
        snippets::set(&mut headers, name, values::interpolation(value).ok()?).ok()?;
    }
    snippets::set(&mut headers, "x-original-method", Part::Method.into()).ok()?;
    headers::describe_client(&mut headers, client_check);
    annotations.get(&named("request-redirect"), |it| {
        snippets::set(&mut headers, "x-auth-request-redirect", values::interpolation(it)?)
    });
    headers::set_from_config_map(annotations, &named("proxy-set-headers"), &mut headers, values::interpolation);
    annotations.get(&named("snippet"), |it| {
        let written = snippets::parse(it)?;
        if written.host.is_some() || written.response != HeaderModifier::default() {
            return invalid!("this snippet may only set headers of the request other than `Host`; remove the rest");
        }
        headers::extend(&mut headers, &written.request);
        Ok(())
    });
    // An empty value takes the place of the client's own header.
    let removed = headers.remove.iter().filter(|name| headers.computed.iter().all(|it| it.name != **name));
    let removed: Vec<_> = removed.map(|name| (name.clone(), Interpolation(Vec::new()))).collect();
    let method = annotations.get(&named("method"), |it| it.to_ascii_uppercase().parse());
    let response_headers =
        annotations.get(&named("response-headers"), |it| values::list(it, values::MAX_ENTRIES, header_name));
    Some(ForwardAuth {
        endpoint: Endpoint { url: url.to_string(), upstream },
        request_headers: Vec::new(),
        response_headers: response_headers.unwrap_or_default(),
        sign_in_url: None,
        timeout: TIMEOUT,
        request: Some(Box::new(AuthRequest {
            method: method.or("GET".parse().ok())?,
            url,
            headers: headers.computed.into_iter().map(|it| (it.name, it.value.on(host))).chain(removed).collect(),
            sign_in_url: sign_in_url.map(|it| it.on(host)),
        })),
    })
}

/// Adds the parameter that leads back to the original URL, unless the URL has it already.
fn sign_in_url(text: &str, parameter: &str) -> Result<Interpolation, Invalid> {
    if ['?', '&'].iter().any(|mark| text.contains(&format!("{mark}{parameter}="))) {
        return values::location(text);
    }
    let mark = if text.contains('?') { '&' } else { '?' };
    values::location(&format!("{text}{mark}{parameter}=$scheme://$http_host$escaped_request_uri"))
}
