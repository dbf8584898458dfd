# Stack two blocks from two 32 x 32 hand cameras: clone a few demonstrations, then fine-tune.
# The state holds no block pose. A run takes 7 CPU minutes. Drawing needs EGL or OSMesa.
trainer: grpo
iterations: 420
params:
  env: StackTwoBlocks
  env_kwargs: {cameras: 32}
  network: {width: 128}
  chunk: 4
  execute: 2
  cloning: {demonstrations: expert, episodes: 46, updates: 2600, batch_size: 64, learning_rate: 3e-3}
  noise: 0.15
  learning_rate: 2e-4
  schedule: linear
  kl_coef: 1e-4
  eval: {episodes: 128, every: 60}
seeds: 3
resources: {gpu: 0}
