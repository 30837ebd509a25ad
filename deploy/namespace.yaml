# No overlay holds the namespace or a volume, so `kubectl delete -k` never deletes tokens or data.
apiVersion: v1
kind: Namespace
metadata:
  name: otolith
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
