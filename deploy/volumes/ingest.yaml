apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: otolith-recordings
  namespace: otolith
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Ti
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: otolith-store
  namespace: otolith
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 50Gi
