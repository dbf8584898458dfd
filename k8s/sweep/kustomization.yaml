# Turns an overlay's RayCluster into a RayJob that runs sweep.yaml on such a cluster.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rayjob.yaml
configMapGenerator:
  - name: sweep
    files:
      - sweep.yaml # List a trainer of your own here too, and it lands beside the sweep file.
    options: {disableNameSuffixHash: true}
configurations:
  - references.yaml
patches:
  - target: {kind: RayCluster}
    patch: |
      - op: add # Read by the replacement below, and left out of the output.
        path: /metadata/annotations/config.kubernetes.io~1local-config
        value: "true"
replacements:
  - source: {kind: RayCluster, fieldPath: spec}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.rayClusterSpec]
        options: {create: true}
