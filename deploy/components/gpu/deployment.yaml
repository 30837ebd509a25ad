apiVersion: apps/v1
kind: Deployment
metadata:
  name: otolith
spec:
  # A rollout must not wait for a spare GPU.
  strategy:
    rollingUpdate:
      maxUnavailable: 1
      maxSurge: 0
  template:
    spec:
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: otolith
          env:
            # With `auto`, a pod whose driver does not work would serve from the CPU.
            - name: OTOLITH_DEVICE
              value: cuda
          resources:
            requests:
              cpu: "4"
              memory: 8Gi
            limits:
              memory: 8Gi
              nvidia.com/gpu: 1
