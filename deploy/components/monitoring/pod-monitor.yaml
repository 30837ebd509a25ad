apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: otolith
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: otolith
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 30s
      authorization:
        type: Bearer
        credentials:
          name: otolith-tokens
          key: metrics
