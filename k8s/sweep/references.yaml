# Lets an overlay rename the job and its ConfigMap together, with `nameSuffix`.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - kind: RayJob
        path: spec/rayClusterSpec/headGroupSpec/template/spec/volumes/configMap/name
      - kind: RayJob
        path: spec/rayClusterSpec/workerGroupSpecs/template/spec/volumes/configMap/name
