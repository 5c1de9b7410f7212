# An autoscaling cluster on AWS, for Ray's cluster launcher. It has not been run; see docs/guides/cluster.md.
#   uv build --wheel                       # leaves the wheel in dist/
#   ray get-auth-token --generate
#   ray up configs/cluster/launcher.yaml
#   ray dashboard configs/cluster/launcher.yaml &
#   tunewright submit search.yaml --set resources.gpus=1
cluster_name: tunewright
max_workers: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
auth:
  ssh_user: ubuntu
docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: ray

head_node_type: head
available_node_types:
  head:
    # The head runs the driver and keeps the run folders. With no CPUs to give, it takes no trials.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g6.xlarge
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]

file_mounts:
  ~/dist: dist
  ~/.ray/auth_token: ~/.ray/auth_token
cluster_synced_files: []
setup_commands:
  - pip install "$(ls ~/dist/tunewright-*.whl)[cuda,tensorflow]"

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
