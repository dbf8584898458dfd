# The one description of the pods: the RayJob's cluster is a copy of this spec.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: seedrace
spec:
  rayVersion: 2.61.0
  # The operator draws a token, and keeps it in a Secret with the cluster's name.
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300 # A new node has gigabytes to pull, so keep one through a lull.
    securityContext: &container-security
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}

  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # The head steers the sweep and trains nothing.
    template:
      metadata:
        labels: &labels {app.kubernetes.io/component: ray}
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      spec:
        securityContext: &pod-security
          runAsNonRoot: true
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: seedrace
            env:
              - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {memory: 8Gi}
            securityContext: *container-security
            volumeMounts: &mounts
              - {name: sweeps, mountPath: /data}
              - {name: sweep-files, mountPath: /sweep}
        volumes: &volumes
          - name: sweeps
            persistentVolumeClaim: {claimName: sweeps}
          - name: sweep-files # Only a RayJob brings these.
            configMap: {name: sweep, optional: true}

  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        metadata:
          labels: *labels
        spec:
          automountServiceAccountToken: false
          securityContext: *pod-security
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: seedrace
              resources:
                # Ray takes the pod's size from the limits. Six CPUs fit a node of eight.
                limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
              securityContext: *container-security
              volumeMounts: *mounts
          volumes: *volumes
