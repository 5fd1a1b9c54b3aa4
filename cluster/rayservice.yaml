# The service. It listens beyond loopback, so it starts only if the secret holds SSE_RAY_API_KEY.
# It needs the secret sse-ray-keys and the claim in storage.yaml: see docs/cluster.md.
apiVersion: ray.io/v1
kind: RayService
metadata: {name: sse-ray-serve}
spec:
  serveConfigV2: |
    applications:
      - name: sse-ray
        import_path: sse_ray.serving.deployment:build
        args:
          agent: /data/runs/gh200-7b/agent
          proxy: {scorer: vllm, gpus: 1}
          serve: {replicas: 2, max_replicas: 8, max_proxy_replicas: 2}
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", object-store-memory: "6000000000"}
      template:
        spec:
          restartPolicy: Never
          securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
          containers:
            - name: head
              image: &image sse-ray:0.3.0-cuda
              workingDir: /data
              resources: &small {requests: &head {cpu: "8", memory: 32Gi}, limits: *head}
              ports: [{name: gcs-server, containerPort: 6379}, {name: dashboard, containerPort: 8265}, {name: serve, containerPort: 8000}]
              envFrom: &keys [{secretRef: {name: sse-ray-keys}}]
              env: &env [{name: HF_HOME, value: /data/models}, {name: SSE_RAY_CACHE, value: /data/cache}]
              volumeMounts: &mounts [{name: data, mountPath: /data}, {name: shared-memory, mountPath: /dev/shm}]
          volumes: &volumes
            - &data {name: data, persistentVolumeClaim: {claimName: sse-ray-data}}
            - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 8Gi}}
    workerGroupSpecs:
      - groupName: rollout
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {object-store-memory: "6000000000"}
        template:
          spec:
            restartPolicy: Never
            securityContext: *user
            containers:
              - name: rollout
                image: *image
                workingDir: /data
                resources: *small
                envFrom: *keys
                env: *env
                volumeMounts: *mounts
            volumes: *volumes
      - groupName: gh200
        replicas: 0
        minReplicas: 0
        maxReplicas: 3
        # The rest of the shared memory is for NCCL and vLLM.
        rayStartParams: {object-store-memory: "16000000000"}
        template:
          spec:
            nodeSelector: {kubernetes.io/arch: arm64}
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            restartPolicy: Never
            securityContext: *user
            containers:
              - name: gh200
                image: *image
                workingDir: /data
                resources: &large {requests: &gh200 {cpu: "64", memory: 400Gi, nvidia.com/gpu: "1"}, limits: *gh200}
                envFrom: *keys
                env: *env
                volumeMounts: *mounts
            initContainers: [{name: check-driver, image: *image, command: [check-driver], resources: *large}]
            volumes:
              - *data
              - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 32Gi}}
