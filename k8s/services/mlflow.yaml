# The server comes from seedrace's own image, so that it is the same version as the client.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  strategy: {type: Recreate} # The artifact volume attaches to one node at a time.
  selector:
    matchLabels: {app.kubernetes.io/component: mlflow}
  template:
    metadata:
      labels: {app.kubernetes.io/component: mlflow}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set MLFLOW_PORT to a URL.
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlflow
          image: seedrace
          command:
            - mlflow
            - server
            - --host=0.0.0.0
            - --port=5000
            - --workers=2
            - --backend-store-uri=postgresql+psycopg2://mlflow@postgres:5432/mlflow
            # Clients send artifacts through the server, so only this pod mounts them.
            - --artifacts-destination=/artifacts
            # Any other name gets 403, while /health still answers. The port is part of the name.
            # Behind an Ingress, add its host here, and its URL as --cors-allowed-origins.
            - --allowed-hosts=mlflow:*,mlflow.$(NAMESPACE):*,mlflow.$(NAMESPACE).svc:*,mlflow.$(NAMESPACE).svc.cluster.local:*,localhost:*,127.0.0.1:*
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            # Not in the URI, where it would need escaping and would show in the list of processes.
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: postgres, key: password}
            # These background workers serve only MLflow's GenAI features.
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
          ports:
            - {name: http, containerPort: 5000}
          startupProbe:
            httpGet: {path: /health, port: http}
            failureThreshold: 60 # Ten minutes, to wait for the database and make its tables.
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: artifacts, mountPath: /artifacts}
      volumes:
        - name: artifacts
          persistentVolumeClaim: {claimName: mlflow-artifacts}
---
apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app.kubernetes.io/component: mlflow}
  ports:
    - {name: http, port: 5000, targetPort: http}
