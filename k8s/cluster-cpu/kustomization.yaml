# The standing cluster, for nodes with no GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../cluster
patches:
  - target: {kind: RayCluster}
    patch: |
      - {op: replace, path: /spec/workerGroupSpecs/0/groupName, value: cpu}
      - {op: remove, path: /spec/workerGroupSpecs/0/template/spec/tolerations}
      - op: replace
        path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources
        value:
          limits: {cpu: "2", memory: 6Gi}
          requests: {ephemeral-storage: 2Gi}
