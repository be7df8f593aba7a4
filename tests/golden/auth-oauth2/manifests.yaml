# A login adds routes for its callback and its sign-out path, and sends its secrets by SDS.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  auth:
    oauth2:
      authorization_endpoint: https://id.example.com/authorize
      token_endpoint: https://id.example.com/token
      ca_secret: {name: authority, namespace: default}
      credentials: {client_id: shop, client_secret_ref: {name: login, namespace: default}}
      redirect_uri: /callback
      redirect_path_matcher: /callback
      signout_path: /signout
      pass_through_matcher: [/health]
  hosts: [shop.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {client_secret: not-a-real-secret}
