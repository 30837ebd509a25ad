# NDJSON replies begin while the upload is still arriving. HAProxy carries both at once, and neither buffers
# nor limits a body. nginx and Traefik carry JSON replies only: see docs/deployment.md.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: otolith
  annotations:
    haproxy.org/timeout-server: 1h
    haproxy.org/load-balance: leastconn
    nginx.ingress.kubernetes.io/proxy-body-size: "0"  # OTOLITH_MAX_UPLOAD_BYTES is the limit
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"
spec:
  ingressClassName: haproxy
  tls:
    - hosts: [otolith.example.org]
      secretName: otolith-tls
  rules:
    - host: otolith.example.org
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: otolith
                port:
                  name: http
