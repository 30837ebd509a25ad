# What one serving pod gets, and the limits that keep it inside that.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: otolith
spec:
  template:
    spec:
      containers:
        - name: otolith
          resources:
            # One core: a third of a short request is Python, whose interpreter lock threads have to share.
            # No CPU limit: throttling would add to the slowest replies.
            requests:
              cpu: "1"
              memory: 3Gi
              ephemeral-storage: 16Gi
            limits:
              memory: 3Gi
          env:
            # 2 GiB: enough streams to reach the autoscaler's CPU target. The rest is for the process itself.
            - name: OTOLITH_MAX_BUFFER_BYTES
              value: "2147483648"
            # 14 GiB. Compressed uploads wait in /tmp, and a pod that overfills it is evicted.
            - name: OTOLITH_MAX_SPOOL_BYTES
              value: "15032385536"
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 16Gi
