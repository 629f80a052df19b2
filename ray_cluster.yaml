# A CPU head and spot GPU workers on AWS. Run `ray up ray_cluster.yaml` in this folder; docs/cluster.md has the rest.
cluster_name: hcan
max_workers: 4
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-east-1
  # Not every zone has these instance types.
  availability_zone: us-east-1a,us-east-1b,us-east-1c,us-east-1d
  cache_stopped_nodes: true # `ray down` stops the head, and the next `ray up` starts it with its studies

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # nothing trains here
    # Any change to this block makes a new, empty head. Fetch your studies first.
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-26.04/latest/ami-id
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: false}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {} # Ray asks AWS for the CPUs and GPUs of the instance type
    node_config:
      InstanceType: g5.2xlarge # one A10G of 24 GB, and 8 CPUs
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}

initialization_commands:
  - cloud-init status --wait >/dev/null; for _ in $(seq 30); do sudo apt-get -qq update && break; sleep 10; done
  - sudo DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq -o DPkg::Lock::Timeout=600 install -y python3-venv tmux

# From here on, infra/on_premises.yaml has the same steps.
file_mounts:
  ~/.hcan/source/hcan: hcan
  ~/.hcan/source/tuning: tuning
  ~/.hcan/source/search_spaces: search_spaces
  ~/.hcan/source/infra: infra
  ~/.hcan/source/pyproject.toml: pyproject.toml
  ~/.hcan/source/constraints.txt: constraints.txt
  ~/.hcan/source/.python-version: .python-version
  ~/.hcan/source/README.md: README.md
rsync_exclude: [__pycache__]
setup_commands:
  - bash ~/.hcan/source/infra/install.sh
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands:
  - python ~/.hcan/source/infra/pin_image.py ~/ray_bootstrap_config.yaml $RAY_CLOUD_INSTANCE_ID
  - bash ~/.hcan/source/infra/start.sh ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - bash ~/.hcan/source/infra/start.sh ray start --address=$RAY_HEAD_IP:6379
