apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: otolith
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - network-policy.yaml
components:
  - ../components/restricted
patches:
  - path: sizing.yaml
