# A standing Ray cluster for `ray job submit`, with GPU workers that come and go.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - raycluster.yaml
components:
  - ../site
