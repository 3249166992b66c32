# Linux machines that you reach by SSH, each with Python 3.11 or later. Change the addresses and
# the user. Run `ray up` from the root of the clone, after `pip wheel --no-deps --wheel-dir dist .`
# The same two commands bring a new wheel or corpus to every node, and restart Ray there.
cluster_name: ray-amcl
provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]
auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/id_ed25519

file_mounts:
  ~/ray-amcl-wheel: dist
  # Your sweep file, modules and corpus.
  ~/study: examples/cluster
  # For a gated model: the token that `hf auth login` stored. Every node gets a copy.
  # ~/.cache/huggingface/token: ~/.cache/huggingface/token

# `ray submit` copies one file alone, so the package is installed here. PYTHONPATH is added to and
# not replaced: a worker's shell may read .bashrc after Ray has put a job's folder there.
setup_commands:
  - test -d ~/venv || python3 -m venv ~/venv
  - grep -q 'venv/bin' ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH PYTHONPATH=$PYTHONPATH:~/study' >> ~/.bashrc
  # A node joins only a head of its own version of Ray.
  - ~/venv/bin/pip install ray==2.61.0 "$(ls -t ~/ray-amcl-wheel/*.whl | head -1)[jobs,pretrained,qlora,search]"
  # A wheel that was built again has the same version, so pip would otherwise keep the old code.
  - ~/venv/bin/pip install --force-reinstall --no-deps "$(ls -t ~/ray-amcl-wheel/*.whl | head -1)"

# The launcher's own begin with `ray stop`, which ends any Ray on the machine. These end only the
# processes that they started before, which they know by a variable.
head_start_ray_commands:
  - &stop grep -lsxz RAY_AMCL_NODE=1 /proc/[0-9]*/environ | cut -d/ -f3 | xargs -r kill -9; sleep 3
  # In Ray 2.61, the newer autoscaler loses track of such a head, and then starts no worker.
  - RAY_AMCL_NODE=1 RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - *stop
  - RAY_AMCL_NODE=1 ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
