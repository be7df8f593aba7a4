//! Holds the OpenAPI document of a shop, which is split over several files, and runs `generate` on it.

use super::{Finished, beside};

pub const MAIN: &str = "\
# The shop.
openapi: 3.0.3
info: {title: My Shop v1.0, version: 1.10}
paths:
  /pets: {$ref: 'parts.yaml#/pets', x-kusk: {qos: {retries: 1}}}
  /old: {get: {tags: [internal]}, put: {}}
components: {schemas: {pet: {type: integer}}}
";
pub const PARTS: &str = "\
pets:
  post:
    requestBody: {content: {application/json: {schema: {$ref: pet.json}}}}
    responses: {201: {$ref: '#/made'}}
made: {content: {text/plain: {example: 'yes'}}}
";
pub const PET: &str = r##"{"required": ["name"], "properties": {"mother": {"$ref": "#"}, "age": {"$ref": "api.yaml#/components/schemas/pet"}}}"##;
const OVERLAY: &str = "\
overlay: 1.0.0
info: {title: t, version: '1'}
actions:
  - {target: $, update: {x-kusk: {validation: {request: {enabled: true}}}}}
  - {target: \"$.paths.*[?@.tags[0] == 'internal']\", remove: true}
  - {target: $.nothing, remove: true}
";
const DRAFT: &str = "\
overlays: 1.0.0
extends: ./api.yaml
actions:
  - {target: $.paths./pets.post, where: {}, update: {x-kusk: {mocking: {enabled: true}}}}
";

/// Runs `generate` beside the shop's files, its overlays, and a few other documents.
pub fn generate(args: &str) -> Finished {
    let files = [
        ("api.yaml", MAIN),
        ("parts.yaml", PARTS),
        ("pet.json", PET),
        ("overlay.yaml", OVERLAY),
        ("draft.yaml", DRAFT),
        ("plain.yaml", "# Kept.\r\nswagger: '2.0'\r\nx-kusk: {mocking: {enabled: true}}\r\npaths: {/: {get: {}}}"),
        ("remote.yaml", "{openapi: 3.0.0, paths: {/: {$ref: 'https://a.test/p.yaml'}}}"),
        ("loop.yaml", "{openapi: 3.0.0, paths: {/: {$ref: round.yaml}}}"),
        ("round.yaml", "$ref: round.yaml"),
    ];
    beside(&files, &[&["generate"][..], &args.split(' ').collect::<Vec<_>>()].concat())
}
