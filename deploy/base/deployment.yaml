apiVersion: apps/v1
kind: Deployment
metadata:
  name: otolith
spec:
  # The autoscaler owns `replicas`: a number here would undo its work on every apply.
  selector:
    matchLabels:
      app.kubernetes.io/name: otolith
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: otolith
    spec:
      # Longer than the preStop sleep, OTOLITH_SHUTDOWN_TIMEOUT_S and the process's exit together.
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: otolith
      containers:
        - name: otolith
          image: otolith:0.1.0
          command: [otolith, serve]
          ports:
            - name: http
              containerPort: 3000
          env:
            - name: OTOLITH_HOST
              value: 0.0.0.0
            - name: OTOLITH_PORT
              value: "3000"
            - name: OTOLITH_LOG_FORMAT
              value: json
            - name: OTOLITH_SHUTDOWN_TIMEOUT_S
              value: "25"
            # With no CPU limit, the default would be a thread for each of the node's cores.
            - name: OTOLITH_THREADS
              valueFrom:
                resourceFieldRef:
                  resource: requests.cpu
            - name: CLIENTS
              valueFrom:
                secretKeyRef:
                  name: otolith-tokens
                  key: clients
            - name: METRICS
              valueFrom:
                secretKeyRef:
                  name: otolith-tokens
                  key: metrics
            # The names are short so that, if one is ever left unexpanded, it is too short to be a token.
            - name: OTOLITH_TOKEN
              value: $(CLIENTS),$(METRICS)
          lifecycle:
            # SIGTERM closes the port, so it waits until no proxy sends new requests here.
            preStop:
              sleep:
                seconds: 10
          # The port opens once the models are checked and warm.
          startupProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 3
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
