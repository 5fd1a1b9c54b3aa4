# One run on a cluster of its own. If the cluster is lost, a new one resumes the run.
# It needs the secret sse-ray-keys and the claim in storage.yaml: see docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: sse-ray-train}
spec:
  # KubeRay puts this text into a shell command. Outside the quotes, what follows && would run in the submitting pod.
  entrypoint: >-
    sh -c 'sse-ray train "$@" --rehearse && sse-ray train "$@"' sh
    gh200-7b cluster.autoscaling=true
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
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
        maxReplicas: 8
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
        maxReplicas: 8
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
