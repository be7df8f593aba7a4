//! These tests cover mocked responses and the published OpenAPI document.

use serde_json::json;

use super::*;

under_each_setup!(
    a_mock_answers_with_the_example_that_accept_and_prefer_select,
    the_published_document_lists_only_served_operations_and_no_secret
);

pub const MOCKED: &str = r##"
openapi: 3.0.3
x-kusk: {mocking: {enabled: true}}
paths:
  /pets/{id}:
    get:
      responses:
        200: {content: {text/plain: {schema: {type: string}}}}
        202: {content: {application/json: {example: later}}}
        201:
          content:
            text/plain: {example: "100% %REQ(x)% ]] \"é\"\n"}
            application/xml: {example: {pet: {name: "<Rex>", tag: [a, b]}}}
            text/xml: {example: <pet/>}
            application/problem+json: {example: [1]}
            application/json; charset=utf-8:
              examples: {cat: {value: {z: 1, name: Tom}}, dog two: {$ref: '#/components/examples/dog'}}
        404: {$ref: '#/components/responses/missing'}
        default: {content: {application/json: {example: oops}}}
    delete: {responses: {204: {description: gone}}}
    head: {responses: {2XX: {content: {application/json: {example: 1}}}}}
    put: {x-kusk: {upstream: $a}}
    post: {x-kusk: {upstream: $a, mocking: {enabled: false}}}
  /a+b.c: {get: {responses: {default: {content: {'*/*': {schema: {$ref: '#/components/schemas/Pet'}}}}}}}
  /large: {get: {responses: {200: {content: {text/plain: {example: LARGE}}}}}}
components:
  examples: {dog: {value: {name: Rex}}}
  responses: {missing: {content: {application/json: {schema: {example: {error: none}}}}}}
  schemas:
    Pet:
      allOf: [{properties: {id: {type: integer, minimum: 5, exclusiveMinimum: true}}}]
      properties:
        born: {type: string, format: date}
        kind: {allOf: [{type: string}, {enum: [cat, dog]}]}
        share: {type: number, allOf: [{minimum: 0.7}], maximum: 0.7}
        tags: {type: array, minItems: 2, items: {type: string, maxLength: 3}}
        password: {type: string, writeOnly: true}
        parent: {$ref: '#/components/schemas/Pet'}
        litter: {type: array, items: {$ref: '#/components/schemas/Pet'}}
"##;

fn a_mock_answers_with_the_example_that_accept_and_prefer_select(variant: Variant) {
    let large = "x".repeat(2 << 20);
    let ([a, _b], _gate, envoy) = serving(variant, &[api("pets", &MOCKED.replace("LARGE", &large))]);
    let (json, tom) = ("application/json; charset=utf-8", r#"{"name":"Tom","z":1}"#);
    let xml = "<pet><name>&lt;Rex&gt;</name><tag>a</tag><tag>b</tag></pet>";
    for (header, status, content_type, body) in [
        (("accept", "*/*"), 201, json, tom),
        (("accept", "image/png"), 201, json, tom),
        (("accept", "TEXT/plain"), 201, "text/plain", "100% %REQ(x)% ]] \"é\"\n"),
        (("accept", "text/html, application/json;q=0.5, application/xml;q=0.9"), 201, "application/xml", xml),
        (("accept", "text/*, text/plain;q=0, */*;q=0.1"), 201, "text/xml", "<pet/>"),
        (("accept", "*/*, application/problem+json"), 201, "application/problem+json", "[1]"),
        (("prefer", "code=404"), 404, "application/json", r#"{"error":"none"}"#),
        (("prefer", "code=500"), 500, "application/json", r#""oops""#),
        (("prefer", "code=200"), 200, "text/plain", "string"),
        (("prefer", r#"code=201, example="dog two""#), 201, json, r#"{"name":"Rex"}"#),
        (("prefer", "code=418; example=%["), 201, json, tom),
    ] {
        let reply = envoy.send("GET", "h/pets/7", &[header]);
        assert_eq!(
            (reply.status, reply.header("content-type"), reply.body.as_str()),
            (status, Some(content_type), body),
            "{header:?}"
        );
        assert_eq!(reply.header("x-kusk-mocked"), Some("true"));
    }
    for (method, status) in [("DELETE", 204), ("HEAD", 200), ("PUT", 200)] {
        let reply = envoy.send(method, "h/pets/7", &[]);
        assert_eq!((reply.status, reply.body.as_str(), reply.header("x-kusk-mocked")), (status, "", Some("true")));
    }
    assert_eq!(
        envoy.get("h/a+b.c").json(),
        json!({"id": 6, "born": "2024-01-31", "kind": "cat", "share": 0.7, "tags": ["str", "str"], "litter": []})
    );
    assert!(envoy.get("h/large").body == large);
    envoy.assert(&[("h/aab.c", "404"), ("POST h/pets/7", "a")]);
    assert_eq!(a.requests(), 1);
}

fn the_published_document_lists_only_served_operations_and_no_secret(variant: Variant) {
    let provider = IdentityProvider::start();
    let document = format!(
        "openapi: 3.0.3\ninfo: {{title: t, version: 1.0, description: {}}}\nx-vars: [&word hunter2]\nx-shared: &login {}\n\
         x-kusk: {{upstream: $a, hosts: [a.test, b.test], path: {{prefix: /v1}}, public_api_path: api.json, disabled: true, auth: {}}}\n\
         paths:\n  /off: {{get: {{}}}}\n  /on: {{x-kusk: {{disabled: false}}, get: {{summary: s, x-kusk: {{auth: *login}}}}, put: {{x-kusk: {{disabled: true}}}}}}",
        "long ".repeat(2000),
        provider.oauth2("client_secret: *word", ""),
        provider.custom(),
    );
    let older = api_of("older", "hosts: [old.test], upstream: $a, openapi-path: /spec", "/x: {get: {}}");
    let (_backends, _gate, envoy) = serving(variant, &[api("p", &document), older]);
    for host in ["a.test", "b.test"] {
        let reply = envoy.get(&format!("{host}/api.json"));
        assert_eq!(
            (reply.header("content-type"), reply.header("x-kusk-mocked")),
            (Some("application/json"), Some("true"))
        );
        assert_eq!(
            json!([reply.json()["paths"], reply.json()["info"]["version"]]),
            json!([{"/on": {"get": {"summary": "s"}}}, "1.0"])
        );
        assert!(reply.body.len() > 9000 && !reply.body.contains("hunter2") && !reply.body.contains("x-kusk"));
    }
    assert_eq!(envoy.get("old.test/spec").json()["paths"], json!({"/x": {"get": {}}}));
}
