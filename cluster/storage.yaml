# What every node shares: models, prepared graphs, cached calls and runs. A 72B checkpoint takes 873 GB, and three can exist at once.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: sse-ray-data}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 4Ti}}
