# The Job of ../ingest-job, on a schedule.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: otolith
resources:
  - ../ingest-job
  - cronjob.yaml
patches:
  # This keeps the Job itself out of the output.
  - patch: |
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: otolith-ingest
        annotations:
          config.kubernetes.io/local-config: "true"
replacements:
  - source:
      kind: Job
      fieldPath: spec
    targets:
      - select:
          kind: CronJob
        fieldPaths: [spec.jobTemplate.spec]
