# `fleetgate test examples/two-fleets` checks these. Every other command skips them.
apiVersion: fleetgate.dev/v1alpha1
kind: RouteTest
fleet: public.default
tests:
  - request: GET http://localhost/shop/cart?item=7
    expect: {route: shop, upstream: "127.0.0.1:9001", path: "/cart?item=7"}
  - request: GET http://localhost/store
    expect: {status: 302, location: "http://localhost/shop/"}
  - name: billing is not public
    request: GET http://localhost/billing/
    expect: {route: none, status: 404}
  - request: POST http://localhost/billing/invoices
    fleet: internal.default
    expect: {route: StaticRoute default/billing, upstream: "default/billing:80", auth: []}
