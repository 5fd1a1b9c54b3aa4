# For `ray up`, on GH200 machines that you can reach by SSH and that all mount /data. Put in their addresses.
# /data/keys.env holds the providers' keys, RAY_AUTH_MODE=token and RAY_AUTH_TOKEN, so that none stands here.
cluster_name: sse-ray
provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_1, WORKER_2, WORKER_3, WORKER_4, WORKER_5]
auth: {ssh_user: ubuntu}
min_workers: 0
max_workers: 5
idle_timeout_minutes: 5
docker:
  image: sse-ray:0.2.0-cuda
  container_name: sse-ray
  pull_before_run: false
  run_options: [--shm-size=64g, --volume=/data:/data, --env-file=/data/keys.env, --env=HF_HOME=/data/models]
head_start_ray_commands:
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379
