apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: otolith
resources:
  - job.yaml
  - network-policy.yaml
components:
  - ../../components/restricted
images:
  - name: otolith-ingest
    newName: registry.example.org/otolith-ingest
replacements:
  # The number of shards is the number of completions.
  - source:
      kind: Job
      fieldPath: spec.completions
    targets:
      - select:
          kind: Job
        fieldPaths: ["spec.template.spec.containers.0.env.[name=SHARD].value"]
        options: {delimiter: /, index: 1}
