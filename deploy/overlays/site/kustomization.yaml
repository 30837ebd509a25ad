# One site's whole service. Copy this folder, and change the registry and the host.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: otolith
resources:
  - ../../base
components:
  - ../../components/ingress
  - ../../components/monitoring
  # - ../../components/bundles
  # - ../../components/gpu
images:
  - name: otolith
    newName: registry.example.org/otolith
  - name: otolith-gpu
    newName: registry.example.org/otolith-gpu
patches:
  - target:
      kind: Ingress
    patch: |
      - {op: replace, path: /spec/rules/0/host, value: otolith.example.org}
      - {op: replace, path: /spec/tls/0/hosts/0, value: otolith.example.org}
