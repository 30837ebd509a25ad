apiVersion: batch/v1
kind: Job
metadata:
  name: otolith-ingest
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  # A retry does only what is left. A shard with a bad file fails every time, and the others go on.
  backoffLimitPerIndex: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      labels:
        app.kubernetes.io/name: otolith-ingest
    spec:
      restartPolicy: Never
      containers:
        - name: otolith
          image: otolith-ingest:0.1.0
          command: [otolith, ingest]
          args:
            - /recordings/sado-2024  # one deployment, which takes the name of its folder
            - --out=/store
            - --shard=$(SHARD)
            - --jobs=$(CORES)
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: SHARD
              value: $(INDEX)/N
            - name: CORES
              valueFrom:
                resourceFieldRef:
                  resource: requests.cpu
          envFrom:
            # For an s3:// source: AWS_ACCESS_KEY_ID and the like.
            - secretRef:
                name: otolith-source
                optional: true
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
            limits:
              memory: 2Gi
          volumeMounts:
            - name: recordings
              mountPath: /recordings
              readOnly: true
            - name: store
              mountPath: /store
      volumes:
        - name: recordings
          persistentVolumeClaim:
            claimName: otolith-recordings
            readOnly: true
        - name: store
          persistentVolumeClaim:
            claimName: otolith-store
