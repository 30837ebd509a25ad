apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: otolith
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: otolith
  minReplicas: 2
  maxReplicas: 40
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 50
  behavior:
    # Removing a pod ends its streams, whose clients must then resume.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - type: Pods
          value: 1
          periodSeconds: 120
