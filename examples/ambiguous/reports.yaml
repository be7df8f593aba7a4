# Beside ../two-fleets, this route is refused: it names no fleet, and either could serve it.
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata:
  name: reports
spec:
  paths:
    /reports/:
      get:
        route:
          upstream:
            host: {hostname: 127.0.0.1, port: 9002}
            rewrite: {pattern: "^/reports", substitution: ""}
