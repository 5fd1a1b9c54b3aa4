# One run on a cluster of its own. If the cluster is lost, a new one resumes the run.
# It needs the secret sse-ray-keys and the claim in storage.yaml: see docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: sse-ray-train}
spec:
  entrypoint: python -m sse_ray train gh200-7b run_dir=/data/runs/gh200-7b
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          restartPolicy: Never
          securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          containers:
            - name: head
              image: sse-ray:0.2.0-cpu
              resources: {requests: &head {cpu: "8", memory: 32Gi}, limits: *head}
              envFrom: &keys [{secretRef: {name: sse-ray-keys}}]
              env: &env [{name: HF_HOME, value: /data/models}, {name: SSE_RAY_CACHE, value: /data/cache}]
              volumeMounts: &mounts [{name: data, mountPath: /data}, {name: shared-memory, mountPath: /dev/shm}]
          volumes:
            - &data {name: data, persistentVolumeClaim: {claimName: sse-ray-data}}
            - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 8Gi}}
    workerGroupSpecs:
      - groupName: rollout
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        template:
          spec:
            restartPolicy: Never
            securityContext: *user
            containers:
              - name: rollout
                image: sse-ray:0.2.0-cpu
                resources: {requests: &rollout {cpu: "8", memory: 32Gi}, limits: *rollout}
                envFrom: *keys
                env: *env
                volumeMounts: *mounts
            volumes:
              - *data
              - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 8Gi}}
      - groupName: gh200
        replicas: 0
        minReplicas: 0
        maxReplicas: 6
        template:
          spec:
            nodeSelector: {kubernetes.io/arch: arm64}
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            restartPolicy: Never
            securityContext: *user
            containers:
              - name: gh200
                image: sse-ray:0.2.0-cuda
                resources: {requests: &gh200 {cpu: "64", memory: 400Gi, nvidia.com/gpu: "1"}, limits: *gh200}
                envFrom: *keys
                env: *env
                volumeMounts: *mounts
            volumes:
              - *data
              - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 64Gi}}
