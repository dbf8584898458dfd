# Runs ../sweep/sweep.yaml on a CPU-only cluster of its own, which ends with the sweep.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../cluster-cpu
components:
  - ../sweep
  - ../site
