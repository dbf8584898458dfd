# The RayJob's sweep. It starts as tune_configs/grpo_ray_train.yaml: GRPO on two Ray Train workers.
# Edit it, or put any sweep file here. The name picks the folder: keep it to resume, change it to start anew.
name: grpo-ray-train
trainer: grpo
iterations: 16
params:
  env: InvertedPendulum-v5
  max_steps: 300
  groups: 2  # on each worker
  learning_rate: 0.002
  eval: {episodes: 8}
seeds: 1
resources: {cpu: 1, workers: 2}  # With k8s/job, add `gpu: 1` to give each worker a GPU.
