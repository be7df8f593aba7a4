# Try it with `fleetgate dev examples/openapi/books.yaml`. docs/openapi.md walks through it.
openapi: 3.0.3
info: {title: Books, version: "1.0"}
x-kusk:
  path: {prefix: /library}
  public_api_path: /openapi.json
  validation: {request: {enabled: true}}
  cors: {origins: ["https://shop.example.com"], methods: [GET, POST]}
paths:
  /books:
    get:
      x-kusk: {cache: {enabled: true, max_age: 30}}
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100}}
      responses:
        200:
          description: Some books.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Book"}}
    post:
      x-kusk: {rate_limit: {requests_per_unit: 10, unit: minute}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Book"}
      responses:
        201: {description: Added.}
  /books/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer}}
    get:
      responses:
        200:
          description: One book.
          content:
            application/json:
              example: {id: 7, title: Middlemarch, year: 1872}
        404:
          description: No such book.
          content:
            application/json:
              example: {error: no such book}
components:
  schemas:
    Book:
      type: object
      required: [id, title]
      properties:
        id: {type: integer, readOnly: true}
        title: {type: string, minLength: 1}
        year: {type: integer, minimum: 1450}
