# The service opens no connections, and accepts them only from labelled pods of its own namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: otolith
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: otolith
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              otolith-client: "true"
      ports:
        - port: http
