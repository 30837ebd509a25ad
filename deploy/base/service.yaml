apiVersion: v1
kind: Service
metadata:
  name: otolith
spec:
  selector:
    app.kubernetes.io/name: otolith
  ports:
    - name: http
      port: 80
      targetPort: http
