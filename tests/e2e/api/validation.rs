//! These tests cover the validation of requests against an OpenAPI document.

use std::io::{Cursor, Write};

use super::*;

under_each_setup!(
    parameters_are_read_by_their_style,
    bodies_are_validated_and_every_invalid_field_is_named,
    a_schema_changes_atomically_with_its_route_and_only_validated_routes_need_the_validator,
);

pub const VALIDATED: &str = "upstream: $a, validation: {request: {enabled: true}}";

#[track_caller]
pub fn assert_refused(reply: &Reply, parts: &[&str]) {
    assert_eq!((reply.status, reply.header("content-type")), (400, Some("application/json")), "{reply:?}");
    assert_contains(reply.json()["error"].as_str().unwrap(), parts);
}

fn parameters_are_read_by_their_style(variant: Variant) {
    let (list, object) = (
        "{type: array, minItems: 2, items: {type: integer}}",
        "{type: object, required: [r], properties: {r: {type: integer}, g: {type: boolean}}}",
    );
    // Each case holds a parameter, its schema, and a valid and an invalid way to send the parameter.
    let cases = [
        ("in: path", "{type: integer, maximum: 9}", "/7", "/10"),
        ("in: path", "{type: string, pattern: '^a/b$'}", "/a%2Fb", "/ab"),
        ("in: path", list, "/1,2", "/1,x"),
        ("in: path", object, "/r,1,g,true", "/g,true"),
        ("in: path, explode: true", object, "/r=1,g=false", "/r=1,g=2"),
        ("in: path, style: label", "{type: integer}", "/.5", "/5"),
        ("in: path, style: label, explode: true", list, "/.1.2", "/.1"),
        ("in: path, style: matrix", list, "/;p=1,2", "/;q=1,2"),
        ("in: path, style: matrix, explode: true", list, "/;p=1;p=2", "/;p=1;p=x"),
        ("in: query, required: true", "{type: integer, format: int32}", "?p=-1&other=x", "?p=2147483648"),
        ("in: query, required: true", "{type: string}", "?p=1", "?q=1"),
        ("in: query", "{type: integer}", "", "?p=1&p=2"),
        ("in: query", "{type: number, minimum: 0, exclusiveMinimum: true}", "?p=0.5", "?p=0"),
        ("in: query", "{type: string, format: date}", "?p=2024-02-29", "?p=2023-02-29"),
        ("in: query", "{enum: [yes, 'a b', 3]}", "?p=a+b", "?p=true"),
        ("in: query, allowReserved: true", "{enum: ['a+b/c']}", "?p=a+b/c", "?p=a%20b/c"),
        ("in: query, allowReserved: true", "{enum: ['a b']}", "?p=a+b", "?p=a%2Bb"),
        ("in: query", "{enum: ['a+b']}", "?p=a%2Bb", "?p=a+b"),
        ("in: query, allowEmptyValue: true", "{type: boolean}", "?p=", "?p=1"),
        ("in: query", list, "?p=1&p=2", "?p=1,2"),
        ("in: query, explode: false", list, "?p=1%2C2", "?p=1&p=2"),
        ("in: query, style: spaceDelimited", list, "?p=1%202", "?p=1,2"),
        ("in: query, style: pipeDelimited", list, "?p=1%7C2", "?p=1%7Cx"),
        ("in: query", object, "?r=1&g=true", "?g=true"),
        ("in: query, style: deepObject, explode: true", object, "?p%5Br%5D=1", "?p%5Br%5D=x"),
        ("in: query, content: {application/json: {schema: {required: [a]}}}", "{}", "?p=%7B%22a%22:1%7D", "?p=%7B%7D"),
        ("in: header, required: true", list, " P=1, 2", " p=1"),
        ("in: cookie, required: true", "{type: integer}", " cookie=a=b; p=1", " cookie=p =x"),
        ("in: query", "{type: integer, format: int64}", "?p=9223372036854775807", "?p=18446744073709551615"),
    ];
    let path = |(n, (parameter, schema, ..)): (usize, &(&str, &str, &str, &str))| {
        let template = if parameter.contains("in: path") { "/{p}" } else { "" };
        format!(
            "'/c{n}{template}': {{get: {{security: [{{key: []}}], parameters: [{{name: p, {parameter}, schema: {schema}}}]}}}},"
        )
    };
    let paths: String = cases.iter().enumerate().map(path).collect();
    let options = format!("{VALIDATED}, hosts: [a.test], path: {{prefix: /v1}}");
    let ([a, _b], _gate, envoy) = serving(variant, &[api_of("p", &options, &paths)]);
    for (n, (parameter, _, good, bad)) in cases.into_iter().enumerate() {
        let send = |way: &str| match way.strip_prefix(' ') {
            Some(header) => envoy.send("GET", &format!("A.test/v1/c{n}"), &[header.split_once('=').unwrap()]),
            None => envoy.get(&format!("a.test//v1/c{n}{way}")),
        };
        assert_eq!(send(good).outcome(), "a", "{parameter}: {good}: {}", send(good).body);
        assert_refused(&send(bad), &["parameter `p"]);
    }
    assert_eq!(a.requests(), cases.len());
}

pub const PETS: &str = r##"
openapi: 3.0.3
x-kusk: {upstream: $a, validation: {request: {enabled: true}}}
paths:
  /pets:
    parameters: [{name: dry, in: query, schema: {type: boolean}}]
    post:
      requestBody: &body
        required: true
        content:
          application/json: &pet {schema: {$ref: '#/components/schemas/Pet'}}
          application/x-www-form-urlencoded: *pet
          multipart/form-data: *pet
          image/*: {schema: {type: string, format: binary}}
  /mocked:
    post: {x-kusk: {mocking: {enabled: true}, path: {prefix: /inner}}, requestBody: *body, responses: {201: {}}}
components:
  schemas:
    Pet:
      type: object
      required: [id, name]
      properties:
        id: {type: integer, readOnly: true}
        name: {type: string, minLength: 2}
        age: {type: integer, nullable: true}
        tags: {type: array, items: {enum: [on, off]}}
        owner: {$ref: '#/components/schemas/Owner'}
        toy:
          oneOf: [{$ref: '#/components/schemas/Ball'}, {$ref: '#/components/schemas/Bone'}]
          discriminator: {propertyName: kind, mapping: {ball: Ball}}
    Ball: {allOf: [{properties: {size: {maximum: 9}, serial: {readOnly: true}}}, {required: [serial]}]}
    Bone: {type: object}
    Owner: {type: object, additionalProperties: false, properties: {pets: {type: array, items: {$ref: '#/components/schemas/Pet'}}}}
"##;

fn bodies_are_validated_and_every_invalid_field_is_named(variant: Variant) {
    let newer = "{openapi: 3.1.0, x-kusk: {VALIDATED}, paths: {/newer: {post: {requestBody: {content: {application/vnd.a+json:
        {schema: {type: [array, 'null'], prefixItems: [{$ref: '#/$defs/n', exclusiveMaximum: 5}]}}}}}}}, $defs: {n: {type: integer}}}";
    let ([a, _b], _gate, envoy) =
        serving(variant, &[api("pets", PETS), api("newer", &newer.replace("VALIDATED", VALIDATED))]);
    let (json, form) = ("Application/JSON; charset=utf-8", "application/x-www-form-urlencoded");
    let multipart =
        |name: &str| format!("--x\r\ncontent-disposition: form-data; name=\"name\"\r\n\r\n{name}\r\n--x--\r\n");
    let good = r#"{"name": "Rex", "age": null, "extra": 1, "toy": {"kind": "ball"}, "owner": {"pets": [{"name": "Tom", "tags": ["on"]}]}}"#;
    for (content_type, body) in [
        (json, good),
        (form, "name=Rex&age=3&tags=on&tags=off&owner=%7B%7D"),
        ("multipart/form-data; boundary=x", &multipart("Rex")),
        ("image/png", &"x".repeat(3 << 20)),
    ] {
        let reply = envoy.post("h/pets?dry=true", content_type, body);
        assert_eq!(reply.json()["bodyBytes"], body.len(), "{reply:?}");
    }
    let chunked = |body: String| ureq::SendBody::from_owned_reader(Cursor::new(body));
    assert_eq!(envoy.post("h/pets", json, chunked(good.to_owned())).outcome(), "a");
    assert_eq!(
        ["[4]", "null", "[5]", "[true]"].map(|body| envoy.post("h/newer", "application/vnd.a+json", body).status),
        [200, 200, 400, 400]
    );
    let forwarded = a.requests();

    let bad =
        envoy.post("h/pets?dry=maybe", json, r#"{"age": "hunter2", "owner": {"pets": [{"name": "x"}], "cat": 1}}"#);
    assert_refused(&bad, &["query parameter `dry`", "\"name\" is a required", "`age`", "`owner.pets.0.name`", "'cat'"]);
    assert!(!bad.body.contains("hunter2") && !bad.body.contains("maybe"));
    let nested = format!("{}{}", r#"{"name": "ab", "owner": {"pets": ["#.repeat(40), "]}}".repeat(40));
    for (content_type, body, part) in [
        (json, "{", "not JSON"),
        (json, r#"{"name": "x", "name": "a\":b"}"#, "key twice"),
        (json, r#"{"name": "ab", "toy": {"kind": "ball", "size": 99}}"#, "`toy.size`"),
        (json, "", "body is required"),
        (json, &nested, "too deeply"),
        ("text/plain", "{}", "content-type"),
        (form, "name=Rex&age=x", "`age`"),
        ("multipart/form-data; boundary=x", &multipart("R"), "`name`"),
        ("multipart/form-data; boundary=y", &multipart("Rex"), "multipart"),
    ] {
        assert_refused(&envoy.post("h/pets", content_type, body), &[part]);
    }
    assert_refused(&envoy.post("h/pets", json, chunked(String::new())), &["body is required"]);
    let mut trailing = std::net::TcpStream::connect(("127.0.0.1", envoy.port)).unwrap();
    let head = "POST /pets HTTP/1.1\r\nhost: h\r\ncontent-type: application/json\r\ntransfer-encoding: chunked\r\nconnection: close";
    write!(trailing, "{head}\r\n\r\n2\r\n{{}}\r\n0\r\nx-sum: 1\r\n\r\n").unwrap();
    assert_contains(&std::io::read_to_string(trailing).unwrap(), &["400 Bad Request", "required property"]);
    let oversized = format!(r#"{{"name": "{}"}}"#, "x".repeat(1 << 20));
    assert_eq!(envoy.post("h/pets", json, &oversized).status, 413);
    assert_eq!(envoy.post("h/pets", json, chunked(oversized)).status, 413);
    assert_eq!([good, "{}"].map(|body| envoy.post("h/inner/mocked", json, body).status), [201, 400]);
    assert_eq!(a.requests(), forwarded);
}

fn a_schema_changes_atomically_with_its_route_and_only_validated_routes_need_the_validator(variant: Variant) {
    let with_limit = |most: usize| {
        let checked = format!(
            "/v{most}: {{get: {{parameters: [{{name: n, in: query, schema: {{type: integer, maximum: {most}}}}}]}}}}"
        );
        api_of(
            "p",
            VALIDATED,
            &format!("{checked}, /free: {{get: {{x-kusk: {{validation: {{request: {{enabled: false}}}}}}}}}}"),
        )
    };
    let ([a, _b], mut gate, envoy) = serving(variant, &[with_limit(0)]);
    let load = Load::start(&envoy, "h/v3?n=4");
    for most in 1..=3 {
        gate.write("routes.yaml", a.fill(&with_limit(most)));
        envoy.expect(&format!("h/v{most}?n={most}"), "a");
    }
    load.assert_only(&["404", "400"]);

    gate.process.kill();
    envoy.assert(&[("h/free", "a"), ("h/v3?n=1", "500")]);
    gate.restart();
    envoy.expect("h/v3?n=1", "a");
}
