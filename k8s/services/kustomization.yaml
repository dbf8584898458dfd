# What outlives any sweep or Ray cluster. Apply it once. Deleting it deletes the results.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - storage.yaml
  - postgres.yaml
  - mlflow.yaml
  - network-policy.yaml
components:
  - ../site
