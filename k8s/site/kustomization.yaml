# What differs from one cluster to the next. Every overlay includes this.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: seedrace
images:
  - name: seedrace
    newName: registry.example.com/seedrace
    newTag: 0.1.0
