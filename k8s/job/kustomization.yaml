# Runs ../sweep/sweep.yaml on a GPU cluster of its own, which ends with the sweep.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../cluster
components:
  - ../sweep
  - ../site
