apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: otolith-bundles
  namespace: otolith
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 5Gi
