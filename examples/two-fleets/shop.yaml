apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata:
  name: shop
spec:
  fleet: {name: public, namespace: default}
  paths:
    /shop/:
      get:
        route:
          upstream:
            host: {hostname: 127.0.0.1, port: 9001}
            rewrite: {pattern: "^/shop", substitution: ""}
    /store:
      get:
        redirect: {path_redirect: /shop/, response_code: 302}
