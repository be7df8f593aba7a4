//! Converts Swagger 2.0 to OpenAPI 3.0.

use serde_json::{Map, Value, json};

use super::{
    Document, METHODS, entries, items,
    references::{self, Context},
    steps_to_copy, steps_to_read,
};
use crate::api::Findings;

/// These fields describe a parameter itself. Its other fields describe its value, and so move into a schema.
const PARAMETER_FIELDS: [&str; 5] = ["name", "in", "description", "required", "allowEmptyValue"];
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

/// Rewrites the operations as OpenAPI 3. The definitions that they refer to stay in place, so that errors name the
/// fields that the author wrote.
pub fn upgrade(document: &mut Document, findings: &mut Findings) -> Option<()> {
    let root = &document.root;
    let mut paths = root["paths"].clone();
    for item in paths.as_object_mut().into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut) {
        if let Some(referred) =
            item.get("$ref").cloned().and_then(|it| document.follow(it.as_str()?).ok()?.0.as_object().cloned())
        {
            if referred.keys().any(|key| item.contains_key(key)) {
                let message =
                    "in Swagger 2.0, a path and the item that it refers to may not have the same field; keep one";
                return findings.invalid(document.at.key("paths"), message);
            }
            document.charge(referred.values().map(steps_to_copy).sum())?;
            item.remove("$ref");
            item.extend(referred);
        }
        let shared = item.get("parameters").cloned().unwrap_or_default();
        keep_plain_parameters(document, item);
        for (_, operation) in item.iter_mut().filter(|(key, it)| METHODS.contains(&key.as_str()) && it.is_object()) {
            upgrade_operation(document, operation, &shared)?;
        }
    }
    let parameters = entries(&root["parameters"]).filter(|(_, it)| !is_in_body(it));
    let parameters: Map<_, _> = parameters.map(|(name, it)| (name.clone(), parameter(it))).collect();
    let produces = media_types(&root["produces"], &Value::Null);
    let responses =
        entries(&root["responses"]).map(|(name, it)| Some((name.clone(), response(document, it, &produces)?)));
    let responses: Map<_, _> = responses.collect::<Option<_>>()?;
    for (key, value) in [("paths", paths), ("parameters", parameters.into()), ("responses", responses.into())] {
        document.root[key] = value;
    }
    Some(())
}

fn is_in_body(parameter: &Value) -> bool {
    parameter["in"] == "body" || parameter["in"] == "formData"
}

fn media_types<'a>(inner: &'a Value, outer: &'a Value) -> Vec<&'a str> {
    let listed: Vec<_> = items(if inner.is_array() { inner } else { outer }).filter_map(Value::as_str).collect();
    if listed.is_empty() { vec!["application/json"] } else { listed }
}

fn keep_plain_parameters(document: &Document, holder: &mut Map<String, Value>) {
    if let Some(Value::Array(parameters)) = holder.get_mut("parameters") {
        parameters.retain(|it| !is_in_body(document.peek(it)));
        parameters.iter_mut().filter(|it| it.get("in").is_some()).for_each(|it| *it = parameter(it));
    }
}

fn upgrade_operation(document: &Document, operation: &mut Value, shared: &Value) -> Option<()> {
    let written = operation.clone();
    let operation = operation.as_object_mut()?;
    operation.retain(|key, _| !matches!(key.as_str(), "consumes" | "produces" | "schemes"));
    keep_plain_parameters(document, operation);

    let parameters: Vec<_> = items(shared).chain(items(&written["parameters"])).map(|it| document.peek(it)).collect();
    let inherited = [shared, &document.root["consumes"], &document.root["produces"]];
    document.charge(inherited.into_iter().map(steps_to_read).sum())?;
    let consumes = media_types(&written["consumes"], &document.root["consumes"]);
    let fields: Vec<_> = parameters.iter().copied().filter(|it| it["in"] == "formData").collect();
    if let Some(body) = parameters.iter().rfind(|it| it["in"] == "body") {
        let content = content(document, &json!({"schema": body["schema"]}), &consumes)?;
        operation.insert("requestBody".into(), json!({"required": body["required"] == true, "content": content}));
    } else if !fields.is_empty() {
        operation.insert("requestBody".into(), form(document, &fields, consumes)?);
    }

    let produces = media_types(&written["produces"], &document.root["produces"]);
    for answer in operation.get_mut("responses").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
        // A shared response is copied, since its media types depend on this operation's `produces`.
        let resolved = document.peek(answer);
        if resolved.is_object() {
            *answer = response(document, resolved, &produces)?;
        }
    }
    Some(())
}

fn content(document: &Document, media: &Value, types: &[&str]) -> Option<Map<String, Value>> {
    let steps = steps_to_copy(media);
    types.iter().try_for_each(|name| document.charge(steps + name.len() / 32))?;
    Some(types.iter().map(|name| ((*name).to_owned(), media.clone())).collect())
}

fn form(document: &Document, fields: &[&Value], mut consumes: Vec<&str>) -> Option<Value> {
    fields.iter().try_for_each(|field| document.charge(2 * steps_to_copy(field)))?;
    consumes.retain(|name| name.starts_with(FORM) || name.starts_with(MULTIPART));
    if consumes.is_empty() {
        consumes = vec![FORM, MULTIPART];
    }
    let (mut properties, mut encoding, mut required) = (Map::new(), Map::new(), Vec::new());
    for (name, mut field) in fields.iter().filter_map(|it| Some((it["name"].as_str()?, parameter(it)))) {
        required.extend((field["required"] == true).then_some(name));
        properties.insert(name.to_owned(), field["schema"].take());
        if field["style"].is_string() {
            encoding.insert(name.to_owned(), json!({"style": field["style"], "explode": field["explode"]}));
        }
    }
    let mut media = json!({"schema": {"type": "object", "properties": properties}, "encoding": encoding});
    if !required.is_empty() {
        media["schema"]["required"] = json!(required);
    }
    Some(json!({"required": !required.is_empty(), "content": content(document, &media, &consumes)?}))
}

/// Converts a parameter or a response header.
fn parameter(written: &Value) -> Value {
    let fields = entries(written).map(|(key, value)| (key.clone(), value.clone()));
    let (mut upgraded, mut schema): (Map<_, _>, Map<_, _>) =
        fields.partition(|(key, _)| PARAMETER_FIELDS.contains(&key.as_str()) || key.starts_with("x-") || key == "$ref");
    let format = schema.remove("collectionFormat").unwrap_or_default();
    if written["type"] == "array" {
        let style = match format.as_str() {
            Some("ssv") => "spaceDelimited",
            Some("pipes") => "pipeDelimited",
            Some("tsv") => "tabDelimited",
            _ if written["in"] == "query" || written["in"] == "formData" => "form",
            _ => "simple",
        };
        upgraded.extend([("style".into(), style.into()), ("explode".into(), (format == "multi").into())]);
    } else if written["type"] == "file" {
        schema.extend([("type".into(), "string".into()), ("format".into(), "binary".into())]);
    }
    // Some authors already write `schema` here, as in OpenAPI 3.
    upgraded.insert("schema".into(), schema.remove("schema").unwrap_or_else(|| schema.into()));
    upgraded.into()
}

fn response(document: &Document, written: &Value, produces: &[&str]) -> Option<Value> {
    document.charge(steps_to_copy(written))?;
    let Some(mut upgraded) = written.as_object().cloned() else { return Some(written.clone()) };
    let media = upgraded.remove("schema").map(|schema| json!({"schema": schema}));
    let mut all = media.as_ref().map_or(Some(Map::new()), |media| content(document, media, produces))?;
    for (name, example) in entries(&upgraded.remove("examples").unwrap_or_default()) {
        all.entry(name).or_insert_with(|| json!({}))["example"] = example.clone();
    }
    if !all.is_empty() {
        upgraded.insert("content".into(), all.into());
    }
    for header in upgraded.get_mut("headers").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
        *header = parameter(header);
    }
    Some(upgraded.into())
}

/// Moves the remaining sections of an upgraded document to their places in OpenAPI 3.
pub fn relocate(root: &mut Value) {
    const MOVES: [(&str, &str); 3] =
        [("definitions", "schemas"), ("parameters", "parameters"), ("responses", "responses")];
    references::rewrite(root, Context::Object, &|target| {
        MOVES
            .iter()
            .find_map(|(old, new)| Some(format!("#/components/{new}/{}", target.strip_prefix(&format!("#/{old}/"))?)))
    });
    let Some(fields) = root.as_object_mut() else { return };
    let mut take = |key: &str| fields.remove(key).unwrap_or_default();
    let mut components: Map<_, _> = MOVES.iter().map(|(old, new)| ((*new).to_owned(), take(old))).collect();
    let schemes = take("securityDefinitions");
    components.insert(
        "securitySchemes".into(),
        entries(&schemes).map(|(name, it)| (name.clone(), security_scheme(it))).collect(),
    );
    components.retain(|_, section| entries(section).next().is_some());

    let [host, base, schemes, ..] = ["host", "basePath", "schemes", "swagger", "consumes", "produces"].map(take);
    let origin = host.as_str().map(|host| format!("{}://{host}", schemes[0].as_str().unwrap_or("https")));
    let url = origin.unwrap_or_default() + base.as_str().unwrap_or_default();
    fields.extend([("openapi".into(), "3.0.3".into()), ("components".into(), components.into())]);
    fields.extend((!url.is_empty()).then(|| ("servers".into(), json!([{"url": url}]))));
}

fn security_scheme(written: &Value) -> Value {
    let flow = match (written["type"].as_str(), written["flow"].as_str()) {
        (Some("basic"), _) => return json!({"type": "http", "scheme": "basic"}),
        (_, Some("application")) => "clientCredentials",
        (_, Some("accessCode")) => "authorizationCode",
        (_, Some(flow)) => flow,
        (_, None) => return written.clone(),
    };
    let settings = entries(written).filter(|(key, _)| key.ends_with("Url") || *key == "scopes");
    json!({"type": "oauth2", "flows": {flow: settings.map(|(key, it)| (key.clone(), it.clone())).collect::<Map<_, _>>()}})
}
