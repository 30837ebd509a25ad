apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: otolith
spec:
  maxReplicas: 4
