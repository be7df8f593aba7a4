# A host with 128 paths or more is sent as a prefix tree. Each of the tree's lists repeats the prefix `/`.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  paths: {
    /: &shop {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}},
    /accounts/a: *shop, /accounts/b: *shop, /accounts/c: *shop, /accounts/d: *shop, /accounts/e: *shop, /accounts/f: *shop,
    /accounts/g: *shop, /accounts/h: *shop, /accounts/i: *shop, /accounts/j: *shop, /accounts/k: *shop,
    /books/a: *shop, /books/b: *shop, /books/c: *shop, /books/d: *shop, /books/e: *shop, /books/f: *shop,
    /books/g: *shop, /books/h: *shop, /books/i: *shop, /books/j: *shop, /books/k: *shop,
    /carts/a: *shop, /carts/b: *shop, /carts/c: *shop, /carts/d: *shop, /carts/e: *shop, /carts/f: *shop,
    /carts/g: *shop, /carts/h: *shop, /carts/i: *shop, /carts/j: *shop, /carts/k: *shop,
    /coupons/a: *shop, /coupons/b: *shop, /coupons/c: *shop, /coupons/d: *shop, /coupons/e: *shop, /coupons/f: *shop,
    /coupons/g: *shop, /coupons/h: *shop, /coupons/i: *shop, /coupons/j: *shop, /coupons/k: *shop,
    /invoices/a: *shop, /invoices/b: *shop, /invoices/c: *shop, /invoices/d: *shop, /invoices/e: *shop, /invoices/f: *shop,
    /invoices/g: *shop, /invoices/h: *shop, /invoices/i: *shop, /invoices/j: *shop, /invoices/k: *shop,
    /loans/a: *shop, /loans/b: *shop, /loans/c: *shop, /loans/d: *shop, /loans/e: *shop, /loans/f: *shop,
    /loans/g: *shop, /loans/h: *shop, /loans/i: *shop, /loans/j: *shop, /loans/k: *shop,
    /orders/a: *shop, /orders/b: *shop, /orders/c: *shop, /orders/d: *shop, /orders/e: *shop, /orders/f: *shop,
    /orders/g: *shop, /orders/h: *shop, /orders/i: *shop, /orders/j: *shop, /orders/k: *shop,
    /payments/a: *shop, /payments/b: *shop, /payments/c: *shop, /payments/d: *shop, /payments/e: *shop, /payments/f: *shop,
    /payments/g: *shop, /payments/h: *shop, /payments/i: *shop, /payments/j: *shop, /payments/k: *shop,
    /refunds/a: *shop, /refunds/b: *shop, /refunds/c: *shop, /refunds/d: *shop, /refunds/e: *shop, /refunds/f: *shop,
    /refunds/g: *shop, /refunds/h: *shop, /refunds/i: *shop, /refunds/j: *shop, /refunds/k: *shop,
    /reviews/a: *shop, /reviews/b: *shop, /reviews/c: *shop, /reviews/d: *shop, /reviews/e: *shop, /reviews/f: *shop,
    /reviews/g: *shop, /reviews/h: *shop, /reviews/i: *shop, /reviews/j: *shop, /reviews/k: *shop,
    /shelves/a: *shop, /shelves/b: *shop, /shelves/c: *shop, /shelves/d: *shop, /shelves/e: *shop, /shelves/f: *shop,
    /shelves/g: *shop, /shelves/h: *shop, /shelves/i: *shop, /shelves/j: *shop, /shelves/k: *shop,
    /stock/a: *shop, /stock/b: *shop, /stock/c: *shop, /stock/d: *shop, /stock/e: *shop, /stock/f: *shop,
    /stock/g: *shop, /stock/h: *shop, /stock/i: *shop, /stock/j: *shop, /stock/k: *shop,
  }
