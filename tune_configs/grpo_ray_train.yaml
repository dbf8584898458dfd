# Train one GRPO policy data-parallel on 2 Ray Train workers, each playing its own groups.
trainer: grpo
iterations: 16
params:
  env: InvertedPendulum-v5
  max_steps: 300
  groups: 2  # on each worker
  learning_rate: 0.002
  eval: {episodes: 8}
seeds: 1
resources: {cpu: 1, gpu: 0, workers: 2}
