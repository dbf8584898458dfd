# FB-CPR on the Unitree G1 with tiny networks: a check of the installation in seconds, which learns nothing.
trainer: fb_cpr
iterations: 2
params:
  env: {max_episode_length_s: 0.4, clip_seconds: 0.5, example_clips: 4, held_out_clips: 2}
  num_env_steps: 96
  online_parallel_envs: 4
  num_seed_steps: 16
  update_agent_every: 8
  num_agent_updates: 1
  buffer_size: 256
  agent:
    compile: false
    model:
      archi:
        z_dim: 8
        f: {hidden_dim: 16, hidden_layers: 3}
        critic: {hidden_dim: 16, hidden_layers: 1}
        actor: {hidden_dim: 16, hidden_layers: 1}
        b: {hidden_dim: 16}
        discriminator: {hidden_dim: 16, hidden_layers: 2}
    train: {batch_size: 16, z_buffer_size: 64, update_z_every_step: 5, rollout_expert_trajectories_length: 10}
seeds: 1
resources: {cpu: 1}
