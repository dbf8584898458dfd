# A Stable-Baselines3 script that survives a stop or a crash, in a few minutes on two CPU cores.
# It needs the package stable-baselines3, which `make install` brings.
command: python sb3_train.py --seed {seed} --timesteps {remaining} {flags}
steps: 20480
iterations: 20
checkpoints: "models/ppo_{step}_steps.zip"
resume: --load {checkpoint}
pause: true                       # PPO has no replay buffer to lose, so its runs may wait at rungs
metric: rollout/ep_rew_mean
mode: max
params: {n-steps: 1024, save-every: 2048}
search:
  learning-rate: {grid: [1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3]}
resources: {gpu: 0}
