apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: otolith-from-monitoring
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: otolith
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: http
