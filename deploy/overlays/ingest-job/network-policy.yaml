# Ingestion accepts no connections. It may use DNS and HTTPS, for a source in object storage.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: otolith-ingest
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: otolith-ingest
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 443, protocol: TCP}
