# A small head that holds the results, and up to four spot GPU workers that come and go.
# Checked against Ray's schema, and never launched. Give the sweep `resources.gpu=0.25`: with no
# worker up yet, `auto` finds no GPU. Fetch the results before `ray down`, which deletes the head.
cluster_name: ray-amcl
max_workers: 4
idle_timeout_minutes: 5
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it prepares the data and writes the run folders, and trains nothing
    node_config:
      InstanceType: m6i.2xlarge
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}

file_mounts:
  ~/ray-amcl-wheel: dist
  ~/study: examples/cluster

# The image needs NVIDIA's driver and Python 3.11 or later: set ImageId in both node_configs.
setup_commands:
  - test -d ~/venv || python3 -m venv ~/venv
  - grep -q 'venv/bin' ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH PYTHONPATH=$PYTHONPATH:~/study' >> ~/.bashrc
  - ~/venv/bin/pip install boto3 "$(ls -t ~/ray-amcl-wheel/*.whl | head -1)[jobs,pretrained,search]"
  # A wheel that was built again has the same version, so pip would otherwise keep the old code.
  - ~/venv/bin/pip install --force-reinstall --no-deps "$(ls -t ~/ray-amcl-wheel/*.whl | head -1)"
