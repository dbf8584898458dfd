# The sweep folders: the head writes the record, and the workers write checkpoints.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sweeps
spec:
  # Most default classes cannot be shared between nodes. Name one that can, such as NFS, EFS or Filestore.
  # storageClassName: nfs
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 200Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mlflow-artifacts
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: postgres
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
