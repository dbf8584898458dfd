# Stack two blocks from two 32 x 32 hand cameras: clone a few demonstrations, then fine-tune.
# The noise and the learning rate are left to seedrace. The state holds no block pose.
# A run takes 7 CPU minutes. Drawing needs EGL or OSMesa.
trainer: grpo
iterations: 360
params:
  env: StackTwoBlocks
  env_kwargs: {cameras: 32}
  network: {width: 128}
  chunk: 4
  execute: 2
  cloning: {demonstrations: expert, episodes: 46, updates: 2600, batch_size: 64, learning_rate: 3e-3}
  advantage: batch_std
  kl_coef: 1e-4
  eval: {episodes: 128, every: 120}
seeds: 3
resources: {gpu: 0}
