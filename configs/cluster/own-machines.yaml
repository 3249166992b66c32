# Machines that you reach by SSH, each with Python 3.11 or later. Change the addresses and the user.
# Run `ray up` from the root of the clone, after `pip wheel --no-deps --wheel-dir dist .`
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

# `ray submit` copies one file alone, so the package is installed here. PYTHONPATH is added to and
# not replaced: a worker's shell may read .bashrc after Ray has put a job's folder there.
setup_commands:
  - test -d ~/venv || python3 -m venv ~/venv
  - grep -q 'venv/bin' ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH PYTHONPATH=$PYTHONPATH:~/study' >> ~/.bashrc
  - ~/venv/bin/pip install "$(ls -t ~/ray-amcl-wheel/*.whl | head -1)[jobs,pretrained,search]"
  # A wheel that was built again has the same version, so pip would otherwise keep the old code.
  - ~/venv/bin/pip install --force-reinstall --no-deps "$(ls -t ~/ray-amcl-wheel/*.whl | head -1)"

# In place of the launcher's own, which begin with a `ray stop` that ends any Ray on the machine.
head_start_ray_commands:
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
