apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  - name: otolith
    newName: otolith-gpu
patches:
  - path: deployment.yaml
  - path: autoscaler.yaml
