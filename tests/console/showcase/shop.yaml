apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: { name: storefront, namespace: shop }
spec:
  fleet: { name: public, namespace: default }
  hosts: [shop.example.com]
  paths:
    /store:
      get:
        redirect: { path_redirect: /, response_code: 302 }
    /cart/:
      any:
        route:
          upstream:
            service: { name: cart, namespace: shop, port: 80 }
            rewrite: { pattern: "^/cart", substitution: /v2 }
          qos: { retries: 2, request_timeout: 5 }
    /img/:
      get: &web
        route:
          upstream:
            service: { name: web, namespace: shop, port: 80 }
    /:
      get: *web
