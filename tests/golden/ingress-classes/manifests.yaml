apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: public}
spec: {managed: false, ingressClasses: [nginx, contested]}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: internal}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: settings}
spec: {managed: false, template: true, ingressClasses: [nginx]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: named, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
spec: {controller: fleetgate.dev/ingress-controller, parameters: {apiGroup: gateway.kusk.io, kind: EnvoyFleet, name: internal, namespace: default, scope: Namespace}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: open, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
spec: {controller: fleetgate.dev/ingress-controller}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: contested}
spec: {controller: fleetgate.dev/ingress-controller, parameters: {apiGroup: gateway.kusk.io, kind: EnvoyFleet, name: internal, namespace: default, scope: Namespace}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: lost}
spec: {controller: fleetgate.dev/ingress-controller, parameters: {apiGroup: gateway.kusk.io, kind: EnvoyFleet, name: gone, namespace: default, scope: Namespace}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: faulty}
spec: {controller: fleetgate.dev/ingress-controller, parameters: {kind: ConfigMap, name: x}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: nginx
spec:
  ingressClassName: nginx
  rules:
    - {host: nginx.example.com, http: {paths: [{path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: named
spec:
  ingressClassName: named
  rules:
    - {host: named.example.com, http: {paths: [{path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: open
spec:
  ingressClassName: open
  rules:
    - {host: open.example.com, http: {paths: [{path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: contested
spec:
  ingressClassName: contested
  rules:
    - {host: contested.example.com, http: {paths: [{path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: lost
spec:
  ingressClassName: lost
  rules:
    - {host: lost.example.com, http: {paths: [{path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: faulty
spec:
  ingressClassName: faulty
  rules:
    - {host: faulty.example.com, http: {paths: [{path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: foreign
spec:
  ingressClassName: foreign
  rules:
    - {host: foreign.example.com, http: {paths: [{path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: classless
spec:
  rules:
    - {host: classless.example.com, http: {paths: [{path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}
