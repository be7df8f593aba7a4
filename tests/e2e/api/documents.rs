//! These tests cover OpenAPI documents of each version, and documents with errors.

use serde_json::json;

use super::*;

under_each_setup!(
    swagger_is_routed_mocked_validated_and_published,
    an_openapi_error_answers_500_only_for_the_affected_operations_and_names_the_field
);

pub const SWAGGER: &str = r##"
swagger: 2.0
info: {title: Pets, version: 2}
host: ignored.test
basePath: /ignored
produces: [application/json]
x-kusk: {upstream: $a, validation: {request: {enabled: true}}, public_api_path: /spec}
securityDefinitions: {key: {type: basic}}
parameters:
  pet: {name: pet, in: body, required: true, schema: {$ref: '#/definitions/Pet'}}
  id: {name: id, in: path, type: integer, required: true}
responses:
  pet: {description: ok, schema: {$ref: '#/definitions/Pet'}, examples: {text/plain: Rex}}
paths:
  /pets:
    get: {parameters: [{name: ids, in: query, type: array, collectionFormat: pipes, items: {type: integer}}]}
    post: {parameters: [{$ref: '#/parameters/pet'}]}
  /pets/{id}:
    parameters: [{$ref: '#/parameters/id'}]
    get: {x-kusk: {mocking: {enabled: true}}, responses: {200: {$ref: '#/responses/pet'}}}
    post: {parameters: [{name: age, in: formData, type: integer, required: true}, {name: photo, in: formData, type: file}]}
  /shared: {$ref: '#/x-item'}
x-item: {get: {parameters: [{name: n, in: query, type: integer}]}}
definitions:
  Pet: {required: [name], properties: {name: {type: string, required: true}, mother: {$ref: '#/definitions/Pet'}}}
"##;

fn swagger_is_routed_mocked_validated_and_published(variant: Variant) {
    let (_backends, _gate, envoy) = serving(variant, &[api("pets", SWAGGER)]);
    envoy.assert(&[
        ("h/pets?ids=1%7C2", "a"),
        ("h/pets?ids=1,2", "400"),
        ("h/pets/x", "404"),
        ("h/ignored/pets", "404"),
    ]);
    envoy.assert(&[("h/shared?n=1", "a"), ("h/shared?n=x", "400")]);
    assert_eq!(envoy.get("h/pets/7").body, "Rex");
    assert_eq!(envoy.send("GET", "h/pets/7", &[("accept", "application/json")]).json(), json!({"name": "string"}));
    let bodies = [r#"{"name": "a"}"#, r#"{"name": "a", "mother": {}}"#, ""];
    assert_eq!(bodies.map(|body| envoy.post("h/pets", "application/json", body).status), [200, 400, 400]);
    assert_eq!(
        ["age=1", "age=x"].map(|body| envoy.post("h/pets/7", "application/x-www-form-urlencoded", body).status),
        [200, 400]
    );

    let published = envoy.get("h/spec");
    let pet =
        &published.json()["paths"]["/pets"]["post"]["requestBody"]["content"]["application/json"]["schema"]["$ref"];
    assert_eq!(
        json!([published.json()["openapi"], published.json()["swagger"], pet]),
        json!(["3.0.3", null, "#/components/schemas/Pet"])
    );
    let again = published.body.replacen(
        '{',
        r#"{"x-kusk": {"mocking": {"enabled": true}, "validation": {"request": {"enabled": true}}},"#,
        1,
    );
    assert!(
        !check(&[variant.fleet("edge", 1, ""), api("again", &again)].concat()).expect(0).stdout.contains("warning")
    );
}

fn an_openapi_error_answers_500_only_for_the_affected_operations_and_names_the_field(variant: Variant) {
    let validated = |schema: &str| {
        format!(
            "{{x-kusk: {{validation: {{request: {{enabled: true}}}}}}, parameters: [{{name: p, in: query, schema: {schema}}}]}}"
        )
    };
    // Each case holds an invalid operation and a part of its error message.
    let faults = [
        ("{x-kusk: {rate_limit: {requests_per_unit: 1, unit: day}}}".to_owned(), "x-kusk.rate_limit.unit: `day`"),
        ("{x-kusk: {rate_limit: {unit: hour}}}".to_owned(), "rate_limit.requests_per_unit: this field is required"),
        ("{x-kusk: {rate_limit: {requests_per_unit: 1, unit: hour, response_code: 499}}}".to_owned(), "499"),
        ("{x-kusk: {dev_portal: {}}}".to_owned(), "unknown field `dev_portal`"),
        ("{x-kusk: {hosts: [a]}}".to_owned(), "move this field to the root"),
        ("{x-kusk: {upstream: $a, redirect: {path_redirect: /}}}".to_owned(), "exclude each other"),
        ("{x-kusk: {upstreams: [$a]}}".to_owned(), "upstreams[0].host.weight"),
        ("{x-kusk: {auth: {cloudentity: {host: {hostname: a, port: 1}}}}}".to_owned(), "`auth.custom`"),
        ("{x-kusk: {auth: {}}}".to_owned(), "names no authentication method"),
        ("{x-kusk: {auth: {jwt: {issuer: a, jwks: 'https://a/'}}}}".to_owned(), "x-kusk.auth.jwt.providers"),
        ("{x-kusk: {auht: {}}}".to_owned(), "did you mean `auth`"),
        ("{x_kusk: {auth: {}}}".to_owned(), "did you mean `x-kusk`"),
        ("{auth: {}}".to_owned(), "indent it under `x-kusk`"),
        ("{x-kusk: {auth: null}}".to_owned(), "protects nothing"),
        ("{$ref: '#/paths/~1good/get', x-kusk: {auth: {}}}".to_owned(), "names no authentication method"),
        ("{x-kusk: {auth: {oauth2: {credentials: {'client_secret:hunter2': null}}}}}".to_owned(), "`client_secret:…`"),
        ("5".to_owned(), "not a mapping"),
        (validated("{$ref: 'https://a.test/pet.yaml'}"), "`fleetgate generate`"),
        (validated("{$ref: '/etc/hostname'}"), "`fleetgate generate`"),
        (validated("{$ref: '#/nothing'}"), "leads to nothing"),
        (validated("{$ref: '#/paths/~1bad/get/parameters/0/schema'}"), "in a loop"),
        (validated("{properties: {a: {type: int}}}"), "parameters[0].schema.properties.a.type"),
        (validated("{pattern: '('}"), "cannot be used"),
    ];
    let apis = faults.iter().enumerate().map(|(n, (operation, _))| {
        api_of(
            &format!("f{n}"),
            &format!("upstream: $a, path: {{prefix: /f{n}}}"),
            &format!("/good: {{get: {{}}}}, /bad: {{get: {operation}}}"),
        )
    });
    let others = [
        route("rest", "upstream: $b"),
        api_of("root", "upstream: $a, cors: {origins: 5}", "/root: {get: {}}"),
        api_of("weights", "upstreams: [{host: {@a, weight: 50}}]", "/weights: {get: {}}"),
        api_of("prefix", "upstream: $a, path: {prefx: /v1}", "/: {get: {}}"),
        api_of("item", "upstream: $a", "/item: {$ref: item.yaml}"),
        api("syntax", "openapi: 3.0.0\npaths:\n\t/a: {}"),
        api("lenient", "{openapi: 3, info: 5, x-kusk: {upstream: $a, security: {42crunch: {token: {name: a, namespace: b}}}},
            paths: {x-note: 1, /lenient: {get: {responses: {200: {$ref: '#/no'}}, tags: 5, x-example: {$ref: a.yaml}}}}}"),
    ];
    let (_backends, gate, envoy) = serving_any(variant, &apis.chain(others).collect::<Vec<_>>());
    let refusals = gate.status()["refusals"].take();
    let message = |name: &str| {
        refusals
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .map_or("", |it| it["message"].as_str().unwrap())
    };
    for (n, (_, part)) in faults.iter().enumerate() {
        assert_contains(message(&format!("f{n}")), &[r#"spec.spec.paths["/bad"].get"#, part]);
        envoy.assert(&[(&format!("h/f{n}/good"), "a"), (&format!("h/f{n}/bad"), "500")]);
    }
    envoy.assert(&[
        ("h/root", "500"),
        ("h/weights", "500"),
        ("PUT h/item", "500"),
        ("h/other", "b"),
        ("h/lenient", "a"),
    ]);
    assert_contains(message("syntax"), &["line 3 of the document", "not tabs"]);
    assert_eq!((message("lenient"), message("prefix").contains("did you mean `prefix`")), ("", true));
    gate.process.await_line("not sent to 42Crunch");
}

#[test]
fn an_unparsable_edit_keeps_the_last_accepted_api_unless_the_edit_adds_auth() {
    let open = "{openapi: 3.0.0, paths: {/x: {get: {}}}, x-kusk: {upstream: $a}}";
    let ([a, _b], gate, envoy) = serving(Protocol::Delta, &[api("p", open)]);
    for (slip, outcome) in [("qos: {", "a"), ("auth: {", "500")] {
        gate.apply("routes.yaml", a.fill(&api("p", &open.replace("upstream", &format!("{slip} upstream")))));
        gate.await_synced(1);
        envoy.assert(&[("h/x", outcome)]);
    }
}

#[test]
fn path_fragments_media_type_lists_and_documents_without_paths_are_accepted() {
    let sheet = "/sheet: {get: {responses: {200: {content: {'text/csv, text/plain': {example: 'a,b'}}}}}}";
    let manifests = [
        api_of("fragment", "upstream: $a", "'/jobs#start': {post: {}}, '/jobs#stop': {put: {}}"),
        api_of("list", "mocking: {enabled: true}", sheet),
        api_of("empty", "upstream: $a", ""),
        api("hooks", "{openapi: 3.1.0, webhooks: {paid: {post: {}}}}"),
    ];
    let (_backends, gate, envoy) = serving(Protocol::Delta, &manifests);
    envoy.assert(&[("POST h/jobs", "a"), ("PUT h/jobs", "a"), ("h/jobs", "404")]);
    for media_type in ["text/csv", "text/plain"] {
        let reply = envoy.send("GET", "h/sheet", &[("accept", media_type)]);
        assert_eq!((reply.header("content-type"), &*reply.body), (Some(media_type), "a,b"));
    }
    gate.process.await_line("the document has no paths, so it gets no route");
    let misspelt = api("hooks", "{openapi: 3.1.0, webhooks: {}, path: {/a: {get: {}}}}");
    assert_contains(&check(&[fleet("edge", 1, ""), misspelt].concat()).expect(1).stdout, &["no paths"]);
}
