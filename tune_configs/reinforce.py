"""REINFORCE with a linear policy on CartPole."""

import argparse

import gymnasium as gym
import numpy as np
from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--total-steps", type=int, default=60_000)
parser.add_argument("--learning-rate", type=float, default=0.01)
parser.add_argument("--gamma", type=float, default=0.99)
args = parser.parse_args()

env = gym.make("CartPole-v1")
env.reset(seed=args.seed)
random = np.random.default_rng(args.seed)
weights = np.zeros(4)

with SummaryWriter(f"runs/seed-{args.seed}") as writer:
    step = 0
    while step < args.total_steps:
        observation, _ = env.reset()
        gradients, done = [], False
        while not done:
            right = 0.5 + 0.5 * np.tanh(weights @ observation)
            action = int(random.random() < right)
            gradients.append((action - right) * observation)
            observation, _, fell, timed_out, _ = env.step(action)
            done = fell or timed_out
        # Every step earns 1, so a step's return follows from how many come after it.
        returns = np.cumsum(args.gamma ** np.arange(len(gradients)))[::-1]
        weights += args.learning_rate * (returns - returns.mean()) / returns.std() @ np.array(gradients)
        step += len(gradients)
        writer.add_scalar("charts/episodic_return", len(gradients), step)
        writer.add_scalar("charts/weight_norm", np.linalg.norm(weights), step)

np.save("policy.npy", weights)
