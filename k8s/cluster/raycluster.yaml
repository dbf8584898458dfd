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
        # Leave a dead node after 30 s, not the usual 300: by then KubeRay fails a RayJob, with no retry.
        tolerations:
          - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
          - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
        containers:
          - name: ray
            image: seedrace
            env:
              - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
            resources:
              # Each Ray Train run keeps about 0.75 GiB here.
              requests: {cpu: "2", memory: 12Gi, ephemeral-storage: 2Gi}
              limits: {memory: 12Gi}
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
                # Ray takes the pod's size from the limits. Asking for six CPUs lets it fit a node of eight.
                limits: {cpu: "8", memory: 24Gi, nvidia.com/gpu: "1"}
                # A checkpoint on its way to or from S3 is staged whole in /tmp.
                requests: {cpu: "6", ephemeral-storage: 10Gi}
              securityContext: *container-security
              volumeMounts: *mounts
          volumes: *volumes
