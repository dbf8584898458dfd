# Whoever reaches Ray can run code, and MLflow has no login. So nothing gets in but what is listed here,
# and `kubectl port-forward`, which policies do not govern. Outgoing traffic is free.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-by-default
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: ray}
  policyTypes: [Ingress]
  ingress:
    # Every port: Ray's workers, gloo and NCCL choose theirs as they start.
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: ray}
    # The job API, for a RayJob's submitter and for the operator that watches the job.
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: submitter}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
        # A managed operator, or one that goes through the API server's proxy, is no such pod.
        # Name the addresses that it comes from:
        # - ipBlock: {cidr: 192.0.2.0/28}
      ports:
        - port: 8265
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mlflow
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: mlflow}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: ray}
      ports:
        - port: 5000
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: postgres}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: mlflow}
      ports:
        - port: 5432
