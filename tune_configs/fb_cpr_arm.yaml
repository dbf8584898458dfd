# FB-CPR on a two-link arm, which learns to follow motions and rewards in about a CPU minute a seed.
# Compare eval/emd with eval/emd_standing_still, and eval/reward with eval/reward_random_z.
trainer: fb_cpr
iterations: 10
params:
  env: {name: planar_arm, example_clips: 32, held_out_clips: 16}
  num_env_steps: 32_000
  online_parallel_envs: 32
  num_seed_steps: 3200
  update_agent_every: 32
  num_agent_updates: 2
  buffer_size: 64_000
  reward_samples: 20_000
  eval_every_steps: 3200
  evaluations: [{window: 8}]
  prioritization: false
  agent:
    compile: false
    model:
      actor_std: 0.2
      archi:
        z_dim: 16
        f: {model: simple, hidden_dim: 64, hidden_layers: 1}
        critic: {model: simple, hidden_dim: 64, hidden_layers: 1}
        actor: {model: simple, hidden_dim: 64, hidden_layers: 1}
        b: {hidden_dim: 64, hidden_layers: 2}
        discriminator: {hidden_dim: 64, hidden_layers: 2}
    train:
      batch_size: 128
      discount: 0.95
      lr_f: 1e-3
      lr_actor: 1e-3
      lr_critic: 1e-3
      lr_aux_critic: 1e-3
      lr_b: 1e-4
      lr_discriminator: 1e-4
      fb_target_tau: 0.02
      z_buffer_size: 2048
      update_z_every_step: 25
      rollout_expert_trajectories_length: 50
search:
  agent.train.reg_coeff: {grid: [0.01, 0.05]}
seeds: 3
resources: {cpu: 1, gpu: 0}
