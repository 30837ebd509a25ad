apiVersion: apps/v1
kind: Deployment
metadata:
  name: otolith
spec:
  template:
    spec:
      containers:
        - name: otolith
          env:
            - name: OTOLITH_MODELS
              value: /bundles
          volumeMounts:
            - name: bundles
              mountPath: /bundles
              readOnly: true
      volumes:
        - name: bundles
          persistentVolumeClaim:
            claimName: otolith-bundles
            readOnly: true
