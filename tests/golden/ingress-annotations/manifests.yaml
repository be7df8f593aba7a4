apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false, ingressClasses: [nginx]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    nginx.ingress.kubernetes.io/rewrite-target: /$2
    nginx.ingress.kubernetes.io/limit-rps: "10"
    nginx.ingress.kubernetes.io/proxy-buffer-size: 8k
    nginx.ingress.kubernetes.io/cors-max-age: "60"
spec:
  ingressClassName: nginx
  tls: [{hosts: [shop.example.com], secretName: shop-certificate}]
  rules:
    - {host: shop.example.com, http: {paths: [{path: "/api(/|$)(.*)", pathType: ImplementationSpecific, backend: {service: {name: api, port: {number: 80}}}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: next
  annotations:
    nginx.ingress.kubernetes.io/canary: "true"
    nginx.ingress.kubernetes.io/canary-weight: "10"
spec:
  ingressClassName: nginx
  rules:
    - {host: shop.example.com, http: {paths: [{path: "/api(/|$)(.*)", pathType: ImplementationSpecific, backend: {service: {name: next, port: {number: 80}}}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: refused
  annotations:
    nginx.ingress.kubernetes.io/configuration-snippet: deny all;
    nginx.ingress.kubernetes.io/auth-ulr: http://auth/
spec:
  ingressClassName: nginx
  rules:
    - {host: admin.example.com, http: {paths: [{path: "/", pathType: Prefix, backend: {service: {name: admin, port: {number: 80}}}}]}}
