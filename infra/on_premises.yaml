# Your own machines. Fill in the addresses and the account, then run `ray up infra/on_premises.yaml` in the folder
# above this one. docs/cluster.md says what each machine needs.
cluster_name: hcan-on-premises
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: hcan
  ssh_private_key: ~/.ssh/hcan # the head gets a copy in order to reach the workers, so make a key for this alone

# From here on, ray_cluster.yaml has the same steps.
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
  # Given a list of machines, Ray's newer autoscaler starts only some of them.
  - RAY_enable_autoscaler_v2=0 bash ~/.hcan/source/infra/start.sh ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - bash ~/.hcan/source/infra/start.sh ray start --address=$RAY_HEAD_IP:6379
