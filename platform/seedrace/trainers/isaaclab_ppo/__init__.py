"""PPO from rsl_rl on any Isaac Lab task. docs/isaaclab-ppo.md is the guide."""
