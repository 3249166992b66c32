# A head that holds the results, and up to four spot GPU workers that come and go.
# This file has never run on AWS. It is only checked against Ray's schema and defaults.
#
# Give the sweep a number for `resources.gpu`: with no worker up yet, `auto` finds no GPU.
# Fetch the results before `ray down`, which deletes the head.
cluster_name: ray-amcl
max_workers: 4
idle_timeout_minutes: 5
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

# The sizes are worked out, not measured, for four trials at once that each train a billion weights.
# Such a checkpoint is 16 GB: the weights, Adam's two moments and the best weights. It passes through
# the memory of its worker and of the head, and a trial keeps up to 40 GB on the head's disk.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it prepares the data and writes the run folders, and trains nothing
    node_config:
      InstanceType: r6i.8xlarge  # 256 GiB. Word models and adapters need far less
      # Fill this in: an Ubuntu image of your region with NVIDIA's driver and Python 3.11 or later.
      # Do not delete the key, or Ray takes an Ubuntu 18.04 image, whose Python is too old.
      ImageId: &image YOUR-IMAGE-ID
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 1000, VolumeType: gp3, Throughput: 500}}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16, GPU: 1}
    node_config:
      InstanceType: g5.4xlarge  # 64 GiB, and a GPU of 24 GB
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}

file_mounts:
  ~/ray-amcl-wheel: dist
  ~/study: examples/cluster
  # For a gated model: the token that `hf auth login` stored. Every node gets a copy.
  # ~/.cache/huggingface/token: ~/.cache/huggingface/token

# As in own-machines.yaml, which gives the reasons.
setup_commands:
  - test -d ~/venv || python3 -m venv ~/venv
  - grep -q 'venv/bin' ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH PYTHONPATH=$PYTHONPATH:~/study' >> ~/.bashrc
  - ~/venv/bin/pip install ray==2.61.0 "$(ls -t ~/ray-amcl-wheel/*.whl | head -1)[jobs,pretrained,qlora,search]"
  - ~/venv/bin/pip install --force-reinstall --no-deps "$(ls -t ~/ray-amcl-wheel/*.whl | head -1)"
head_setup_commands:
  - ~/venv/bin/pip install boto3

# The launcher's own for AWS open the dashboard, which runs any job sent to it, on every interface.
# Reach it with `ray dashboard`, over SSH.
head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
