# What every node shares: models, prepared graphs, cached calls and runs. This holds one run of any job: see docs/cluster.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: sse-ray-data}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 4Ti}}
