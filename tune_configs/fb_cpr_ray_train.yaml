# FB-CPR on the two-link arm, data-parallel on two Ray Train workers.
# Each worker has its own environments, replay and batch, and their gradients are averaged.
trainer: fb_cpr
iterations: 4
params:
  env: {name: planar_arm}
  num_env_steps: 6400
  online_parallel_envs: 16
  num_seed_steps: 1600
  update_agent_every: 16
  num_agent_updates: 1
  buffer_size: 12_800
  eval_every_steps: 1600
  evaluations: [{window: 8}]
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
      batch_size: 64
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
seeds: 1
resources: {cpu: 1, workers: 2}
