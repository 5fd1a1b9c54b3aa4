# For `ray up`, on GH200 machines that you can reach by SSH and that all mount /data: see docs/cluster.md.
# List one worker for a 7B job, and seven for a 72B job. With no min_workers, Ray starts all that are listed.
cluster_name: sse-ray
provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_1, WORKER_2, WORKER_3, WORKER_4, WORKER_5, WORKER_6, WORKER_7]
# Ray copies this key to the head, which starts the workers with it. The user's id must be 1000, as in the image.
auth: {ssh_user: ubuntu, ssh_private_key: ~/.ssh/sse-ray}
auth_mode: token
docker:
  image: sse-ray:0.3.0-cuda
  container_name: sse-ray
  pull_before_run: false
  run_options:
    - --gpus=all
    # - --device=/dev/infiniband
    - --ulimit=memlock=-1
    - --ulimit=nofile=65536
    - --shm-size=32g
    - --volume=/data:/data
    - --workdir=/data
    - --env-file=/data/keys.env
    - --env=HF_HOME=/data/models
    - --env=SSE_RAY_CACHE=/data/cache
setup_commands: [check-driver]
head_start_ray_commands:
  # Autoscaler v2 counts the head among the workers, and would leave one machine out.
  - >-
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --object-store-memory=16000000000 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379 --object-store-memory=16000000000
