# kustomization.yaml fills in rayClusterSpec.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
spec:
  # The sweep's folder is /data/sweeps/NAME, after the name in the file.
  entrypoint: env --chdir=/data seedrace run /sweep/sweep.yaml
  # A retry gets a new cluster, finds that folder on the shared volume, and resumes.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    metadata:
      labels: {app.kubernetes.io/component: submitter}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: seedrace
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
