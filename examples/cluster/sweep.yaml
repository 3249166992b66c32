# Sent to a cluster with my_policy.py and a corpus; docs/how-to/clusters.md has the commands.
base: demo
arms:
  none: {curriculum.policy: none}
  in_turn: {curriculum.policy: "my_policy:InTurn"}
seeds: [0, 1, 2]
resources: {cpu: 1}
