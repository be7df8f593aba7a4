# A word is not a duration.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: word-for-duration}
spec:
  managed: false
  connections: {idleTimeout: soon}
---
# A duration needs a unit.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: no-unit}
spec:
  managed: false
  connections: {idleTimeout: 60}
---
# A duration has no fraction.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: fraction}
spec:
  managed: false
  connections: {idleTimeout: 1.5s}
---
# A number above its range is refused with that range.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: above-range}
spec:
  managed: false
  connections: {maxHeadersKiB: 9000}
---
# A negative number is out of range.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: negative}
spec:
  managed: false
  connections: {maxHeaders: -1}
---
# The suffix `m` means a thousandth, so this size is too small.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: millibytes}
spec:
  managed: false
  connections: {memoryLimit: 512m}
---
# A nested field has its own range.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: too-many-probes}
spec:
  managed: false
  connections: {tcpKeepalive: {probes: 128}}
---
# The connect timeout cannot be turned off.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: no-connect-timeout}
spec:
  managed: false
  connections: {upstream: {connectTimeout: 0s}}
---
# A misspelt field is refused.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: unknown-field}
spec:
  managed: false
  connections: {upstream: {retrys: 1}}
