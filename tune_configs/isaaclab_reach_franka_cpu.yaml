# Three learning rates for Isaac-Reach-Franka on MuJoCo Menagerie's Panda, on two CPU cores with no network.
# The task's own settings are made for 4,096 environments. These learn from a hundredth of the steps.
trainer: isaaclab_ppo
iterations: 120
params:
  task: Isaac-Reach-Franka
  assets: menagerie
  num_envs: 128
  env.rewards:
    action_magnitude.weight: 0                  # early on, this penalty outweighs getting closer to the goal
    end_effector_position_tracking.weight: -0.6 # at the task's -0.2, a short run mostly learns to turn the hand
  agent:
    num_steps_per_env: 12
    actor: {obs_normalization: true, distribution_cfg.init_std: 0.5}
    critic: {obs_normalization: true}
    algorithm: {schedule: fixed, gamma: 0.85, lam: 0.8, entropy_coef: 0.003}
search:
  learning_rate: {grid: [3e-4, 1e-3, 3e-3]}
seeds: 2
asha: false                       # three configs are too few to cut any
resources: {cpu: 1, gpu: 0}
