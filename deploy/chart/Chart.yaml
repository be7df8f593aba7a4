apiVersion: v2
name: fleetgate
description: An Envoy xDS control plane that gives every route to exactly one fleet
type: application
version: 0.2.0
appVersion: 0.2.0
# The pods' preStop hooks use the sleep action.
kubeVersion: ">=1.30.0-0"
annotations:
  # This is the default of `--envoy-image`, to which `images.envoy` applies.
  envoyImage: envoyproxy/envoy:v1.40.2
