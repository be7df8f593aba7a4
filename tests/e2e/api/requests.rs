//! These tests check request validation against each rule of the OpenAPI specification.

use super::{
    validation::{VALIDATED, assert_refused},
    *,
};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// Returns an API that has the `n`th of the path items at the path `/c<n>`.
fn api_with(version: &str, items: impl IntoIterator<Item = String>, schemas: &str) -> String {
    let path = |(n, item): (usize, String)| {
        format!("'/c{n}{}': {{{item}}},", if item.contains("in: path") { "/{color}" } else { "" })
    };
    let paths: String = items.into_iter().enumerate().map(path).collect();
    let options = format!("{VALIDATED}, hosts: ['v{version}']");
    let document = format!("{{openapi: {version}, x-kusk: {{{options}}}, paths: {{{paths}}}, s: {{{schemas}}}}}");
    api(&format!("v{version}"), &document)
}

fn posting(media_type: &str, media: &str) -> String {
    format!("post: {{requestBody: {{required: true, content: {{'{media_type}': {{{media}}}}}}}}}")
}

/// Sends a request to `/c<n>`. `way` is appended to the path, unless it starts with a space, which marks a header.
fn send(envoy: &Envoy, n: usize, way: &str) -> Reply {
    match way.strip_prefix(' ') {
        Some(header) => envoy.send("GET", &format!("v3.0.4/c{n}"), &[header.split_once(": ").unwrap()]),
        None => envoy.get(&format!("v3.0.4/c{n}{way}")),
    }
}

#[test]
fn every_style_example_of_the_openapi_specification_is_parsed_correctly() {
    // With these schemas, a request passes only if it is read as exactly this value.
    let schemas = [
        "{type: string, const: blue}",
        "{type: array, enum: [[blue, black, brown]]}",
        "{type: object, enum: [{R: 100, G: 200}], properties: {R: {type: integer}, G: {type: integer}}}",
    ];
    let table = [
        ("path, style: matrix", ["/;color=blue", "/;color=blue,black,brown", "/;color=R,100,G,200"]),
        (
            "path, style: matrix, explode: true",
            ["/;color=blue", "/;color=blue;color=black;color=brown", "/;R=100;G=200"],
        ),
        ("path, style: label", ["/.blue", "/.blue,black,brown", "/.R,100,G,200"]),
        ("path, style: label", ["", "/.blue.black.brown", "/.R.100.G.200"]),
        ("path, style: label, explode: true", ["/.blue", "/.blue.black.brown", "/.R=100.G=200"]),
        ("path, style: simple", ["/blue", "/blue,black,brown", "/R,100,G,200"]),
        ("path, style: simple, explode: true", ["/blue", "/blue,black,brown", "/R=100,G=200"]),
        ("header", [" color: blue", " color: blue, black,brown", " color: R,100,G,200"]),
        ("header, explode: true", [" color: blue", " color: blue,black,brown", " color: R=100,G=200"]),
        ("query, explode: false", ["?color=blue", "?color=blue,black,brown", "?color=R,100,G,200"]),
        ("query, explode: false", ["", "?color=blue%2Cblack%2cbrown", "?color=R%2C100%2CG%2C200"]),
        ("query", ["?color=blue", "?color=blue&color=black&color=brown", "?R=100&G=200&other=1"]),
        ("query, style: spaceDelimited", ["", "?color=blue%20black+brown", "?color=R%20100%20G%20200"]),
        ("query, style: pipeDelimited", ["", "?color=blue%7Cblack%7Cbrown", "?color=R%7C100%7CG%7C200"]),
        (
            "query, style: deepObject, explode: true",
            ["", "?color%5B0%5D=blue&color%5B10%5D=brown&color%5B2%5D=black", "?color%5BR%5D=100&color%5BG%5D=200"],
        ),
        (
            "cookie, explode: false",
            [" cookie: color=blue", " cookie: color=blue,black,brown", " cookie: color=R,100,G,200"],
        ),
        (
            "cookie",
            [" cookie: a=b; color=\"blue\"", " cookie: color=blue; color=black; color=brown", " cookie: R=100; G=200"],
        ),
    ];
    let cases =
        table.iter().flat_map(|(place, ways)| ways.iter().zip(schemas).map(move |(way, schema)| (place, schema, way)));
    let cases: Vec<_> = cases.filter(|(.., way)| !way.is_empty()).collect();
    let item = |(place, schema, _): &(_, _, _)| {
        format!("get: {{parameters: [{{name: color, required: true, in: {place}, schema: {schema}}}]}}")
    };
    let (_backends, _gate, envoy) = serving(Protocol::Delta, &[api_with("3.0.4", cases.iter().map(item), "")]);
    for (n, (place, _, way)) in cases.into_iter().enumerate() {
        let reply = send(&envoy, n, way);
        assert_eq!(reply.outcome(), "a", "{place}: {way}: {}", reply.body);
        assert_refused(&send(&envoy, n, &way.replace("blue", "red").replace("100", "101")), &["parameter `color`"]);
    }
}

#[test]
fn an_ambiguous_parameter_passes_if_any_interpretation_matches_the_schema() {
    let either = "{oneOf: [{type: string, enum: [all]}, {type: array, items: {type: integer}}]}";
    let commas = "{type: array, items: {enum: ['a,b', c]}}";
    // Each case holds a parameter, its schema, valid ways to send the parameter, and an invalid way.
    let cases: [(_, _, &[_], _); 14] = [
        ("color, in: query", either, &["?color=all", "?color=1", "?color=1&color=2"], "?color=all&color=1"),
        ("color, in: query, explode: false", either, &["?color=all", "?color=1,2"], "?color=none"),
        ("color, in: query, explode: false", commas, &["?color=a%2Cb,c", "?color=a%2Cb", "?color="], "?color=a,b"),
        ("color, in: path", commas, &["/a%2Cb,c"], "/a,b"),
        ("color, in: path, style: matrix", "{enum: ['a;b', '']}", &["/;color=a%3Bb", "/;color"], "/;color=a;b"),
        (
            "color, in: query",
            "{anyOf: [{type: integer, minimum: 10}, {type: string, maxLength: 1}]}",
            &["?color=5", "?color=10"],
            "?color=-5",
        ),
        ("color, in: query", "{enum: ['1', true]}", &["?color=1", "?color=true"], "?color=2"),
        (
            "color, in: query",
            "{type: integer, nullable: true}",
            &["?color=", "?color=99999999999999999999"],
            "?color=1.5",
        ),
        ("color, in: query", "{maxLength: 1}", &["?color=a&color=b"], "?color=ab&color=b"),
        (
            "color, in: query",
            "{type: array, prefixItems: [{type: string}], items: {type: integer}}",
            &["?color=1&color=2"],
            "?color=1&color=x",
        ),
        ("color, in: query", "{type: object, additionalProperties: {type: integer}}", &["?a=1&page=x"], "?a=x"),
        (
            "color, in: query",
            "{oneOf: [{type: integer}, {type: object, properties: {a: {type: integer}}}]}",
            &["?color=1", "?a=1"],
            "?a=x",
        ),
        ("Host, in: header, required: true", "{pattern: '^v3'}", &[""], "?page=1&page=2"),
        ("Connection, in: header, required: true", "{type: integer}", &[""], "?page=1&page=2"),
    ];
    let page = "{name: page, in: query, schema: {type: string}}";
    let items = cases.map(|(parameter, schema, ..)| {
        format!("get: {{parameters: [{page}, {{name: {parameter}, schema: {schema}}}]}}")
    });
    let (_backends, _gate, envoy) = serving(Protocol::Delta, &[api_with("3.0.4", items, "")]);
    for (n, (parameter, schema, good, bad)) in cases.into_iter().enumerate() {
        for way in good {
            let reply = send(&envoy, n, way);
            assert_eq!(reply.outcome(), "a", "{parameter}, {schema}: {way}: {}", reply.body);
        }
        assert_refused(&send(&envoy, n, bad), &["parameter `"]);
    }
}

/// An exchange holds a request's media type and body, and the expected status.
type Exchange<'a> = (&'a str, String, u16);

/// Serves each case as an operation, posts the case's bodies to that operation, and asserts each status.
fn assert_statuses(cases: &[(String, Vec<Exchange>)], schemas: &str) {
    let api = api_with("3.1.0", cases.iter().map(|(item, _)| item.clone()), schemas);
    let (_backends, _gate, envoy) = serving(Protocol::Delta, &[api]);
    for (n, (item, requests)) in cases.iter().enumerate() {
        for (media_type, body, status) in requests {
            let reply = envoy.post(&format!("v3.1.0/c{n}"), media_type, body);
            assert_eq!(reply.status, *status, "{item}: {media_type}: {body}: {}", reply.body);
        }
    }
}

#[test]
fn a_read_only_property_is_not_required_through_any_schema_composition() {
    let schemas = "Id: {type: integer, readOnly: true}, Base: {properties: {id: {$ref: '#/s/Id'}}},
        Needs: {required: [id, name]}, Deep: {allOf: [{allOf: [{$ref: '#/s/Base'}]}]}";
    let (named, empty) = (r#"{"name": 1}"#, "{}");
    let cases = [
        ("{required: [id, name], properties: {id: {allOf: [{$ref: '#/s/Id'}]}}}", named, empty),
        ("{items: {allOf: [{$ref: '#/s/Base'}, {required: [id]}]}}", "[{}]", r#"[{"id": "x"}]"#),
        ("{allOf: [{$ref: '#/s/Deep'}, {$ref: '#/s/Needs'}]}", named, empty),
        ("{$ref: '#/s/Needs', properties: {id: {readOnly: true}}}", named, empty),
        ("{$ref: '#/s/Needs'}", r#"{"id": 1, "name": 1}"#, named),
        ("{$ref: '#/s/Base', oneOf: [{$ref: '#/s/Needs'}, {required: [id, other]}]}", named, empty),
        ("{$ref: '#/s/Base', oneOf: [{required: [id]}, {required: [name]}]}", named, empty),
        ("{$ref: '#/s/Base', not: {required: [id]}}", empty, r#"{"id": 1}"#),
        ("{$ref: '#/s/Base', properties: {inner: {required: [id]}}}", empty, r#"{"inner": {}}"#),
        ("{required: [name], properties: {name: {writeOnly: true}}}", named, empty),
    ];
    let case = |(schema, good, bad): (_, &str, &str)| {
        (posting(JSON, &format!("schema: {schema}")), vec![(JSON, good.into(), 200), (JSON, bad.into(), 400)])
    };
    assert_statuses(&cases.map(case), schemas);
}

#[test]
fn the_most_specific_media_type_gives_the_schema() {
    let keys = [
        "*/*",
        "application/*",
        "application/*+json",
        JSON,
        "application/json; version=2",
        "text/json, text/x-json+json",
    ];
    let content: String =
        keys.iter().enumerate().map(|(n, key)| format!("'{key}': {{schema: {{const: {n}}}}},")).collect();
    let sent = [
        ("model/gltf+json", 0),
        (FORM, 1),
        ("application/ld+json", 2),
        ("APPLICATION/json ; charset=UTF-8", 3),
        ("application/json;version=1", 3),
        ("application/json; charset=utf-8; Version=\"2\"", 4),
        ("text/x-json+json", 5),
    ];
    let requests = sent.into_iter().flat_map(|(media_type, n)| {
        [(media_type, n.to_string(), if media_type == FORM { 400 } else { 200 }), (media_type, "9".into(), 400)]
    });
    let file = "schema: {type: string, format: binary}";
    let cases = [
        (format!("post: {{requestBody: {{content: {{{content}}}}}}}"), requests.collect()),
        (posting("*/*", file), vec![(JSON, "{".repeat(2 << 20), 200), (JSON, String::new(), 400)]),
        (posting("image/*", file), vec![("image/png", "x".into(), 200), ("imagery/png", "x".into(), 400)]),
    ];
    assert_statuses(&cases, "");
}

#[test]
fn only_openapi_3_0_ignores_the_body_of_a_get() {
    let item = || [posting(JSON, "schema: {type: object}").replace("post", "get")];
    let (_backends, gate, envoy) = serving(Protocol::Delta, &["3.0.3", "3.1.0"].map(|it| api_with(it, item(), "")));
    envoy.assert(&[("v3.0.3/c0", "a"), ("v3.1.0/c0", "400")]);
    gate.process.await_line("ignores the body of this method");
}

#[test]
fn form_fields_are_read_by_their_encoding() {
    const MULTIPART: &str = "multipart/form-data; boundary=b";
    let (object, integers) =
        ("{type: object, required: [a], properties: {a: {type: integer}}}", "{type: array, items: {type: integer}}");
    let objects = &*format!("{{type: array, items: {object}}}");
    let media = |schema, encoding| {
        format!(
            "schema: {{required: [m], additionalProperties: false, properties: {{m: {schema}}}}}, encoding: {{m: {{{encoding}}}}}"
        )
    };
    // Parts are separated by `&`, and a part's header ends at `|`.
    let multipart = |parts: &str| {
        let part = |part: &str| {
            let (header, content) =
                part.split_once('|').map_or((String::new(), part), |(header, it)| (format!("{header}\r\n"), it));
            format!("--b\r\nContent-Disposition: form-data; name=\"m\"\r\n{header}\r\n{content}\r\n")
        };
        parts.split('&').map(part).collect::<String>() + "--b--\r\n"
    };
    let in_parts: [(_, _, &[_], &[_]); 11] = [
        (object, "", &[r#"{"a":1}"#], &["{}", "content-type: application/xml|<m/>", r#"{"a":1}&{"a":1}"#]),
        (
            object,
            "contentType: application/xml",
            &["content-type: application/xml|<m/>", "<m/>"],
            &["content-type: image/png|x"],
        ),
        (object, "contentType: 'application/xml, application/json'", &["content-type: application/xml|<m/>"], &["{}"]),
        (
            objects,
            "contentType: application/json",
            &[r#"[{"a":1},{"a":2}]"#, r#"{"a":1}&{"a":2}"#, "[]"],
            &["[{}]", "{}"],
        ),
        (objects, "", &[r#"[{"a":1}]"#, r#"{"a":1}"#], &[r#"{"a":1}&{}"#]),
        (integers, "", &["1", "1&2", "content-type: application/json|[1,2]"], &["1&x", "1,2"]),
        (integers, "explode: false", &["1,2", "1&2"], &["1,x"]),
        (
            "{type: string, format: binary, maxLength: 3}",
            "contentType: 'image/*'",
            &["content-type: image/png|abc"],
            &["éé", "content-type: text/html|a"],
        ),
        (
            "{type: string, format: binary, maxLength: 3}",
            "contentType: application/octet-stream",
            &["content-type: image/png|abc"],
            &["content-type: image/png|abcd"],
        ),
        ("{type: string, enum: [a]}", "contentType: application/json", &["\"a\""], &["\"b\""]),
        (
            "{}",
            "headers: {X-Size: {required: true, schema: {type: integer}}}",
            &["x-size: 1|a"],
            &["a", "x-size: big|a"],
        ),
    ];
    let url_encoded: [(_, _, &[_], &[_]); 6] = [
        (object, "", &["m=%7B%22a%22:1%7D"], &["m=%7B%7D"]),
        (object, "style: form, explode: true", &["a=1"], &["a=x", "a=1&b=2"]),
        (object, "style: deepObject, explode: true", &["m[a]=1"], &["m[a]=x"]),
        (integers, "style: pipeDelimited", &["m=1|2"], &["m=1,2"]),
        (integers, "contentType: application/json", &["m=[1,2]"], &["m=[true]"]),
        ("{type: array, items: {enum: ['a,b', 'c d']}}", "explode: false", &["m=a%2Cb,c+d"], &["m=a,b"]),
    ];
    let case = |media_type: &'static str, (schema, encoding, good, bad): (_, _, &[&str], &[&str])| {
        let all = good.iter().map(|it| (*it, 200)).chain(bad.iter().map(|it| (*it, 400)));
        let requests =
            all.map(|(it, status)| (media_type, if media_type == FORM { it.into() } else { multipart(it) }, status));
        (posting(media_type, &media(schema, encoding)), requests.collect())
    };
    let cases = in_parts.map(|it| case(MULTIPART, it)).into_iter().chain(url_encoded.map(|it| case(FORM, it)));
    assert_statuses(&cases.collect::<Vec<_>>(), "");
}

#[test]
fn patterns_are_ecma_262() {
    let cases = [(r"^[\w-.]+$", "a-b.c", "a b"), (r"^\<[a-z]+\>$", "<a>", "a"), (r"^{?(?!0)\d}?$", "{1}", "{0}")];
    let case = |(pattern, good, bad)| {
        let requests = vec![(JSON, format!("\"{good}\""), 200), (JSON, format!("\"{bad}\""), 400)];
        (posting(JSON, &format!("schema: {{pattern: '{pattern}'}}")), requests)
    };
    assert_statuses(&cases.map(case), "");
}
