# kustomization.yaml fills in rayClusterSpec.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
spec:
  # The sweep's folder is /data/sweeps/NAME, after the name in the file.
  entrypoint: env --chdir=/data seedrace run /sweep/sweep.yaml --stop-is-success
  # Any exit but 0 is retried on a new cluster, which finds that folder on the shared volume and resumes.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    metadata:
      labels: {app.kubernetes.io/component: submitter}
      annotations:
        # Its third loss would cost one of the job's retries.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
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
