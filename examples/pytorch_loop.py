"""Taylor advantages in a plain PyTorch actor-critic. The three marked lines are all that differs from GAE."""

import gymnasium as gym
import torch
from torch import nn

import taylorpg

expansion = taylorpg.Expansion(gamma=0.9, gamma_prime=0.998, order=2)  # 1. Choose the expansion.

torch.manual_seed(0)
actor = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2))
critic = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, expansion.order + 1))  # 2. A head per order.
optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=1e-2)
env = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"), buffer_length=10)
observation, _ = env.reset(seed=0)

for _ in range(60):
    steps = []
    for _ in range(256):
        with torch.no_grad():
            action = torch.distributions.Categorical(logits=actor(torch.as_tensor(observation))).sample().item()
        following, reward, terminated, truncated, _ = env.step(action)
        steps.append((observation.tolist(), action, reward, following.tolist(), terminated, truncated))
        observation = env.reset()[0] if terminated or truncated else following
    seen, actions, rewards, seen_next, terminated, truncated = map(torch.tensor, zip(*steps, strict=True))

    values = critic(seen)
    out = taylorpg.advantages(  # 3. In place of GAE.
        expansion,
        lam=0.95,
        rewards=rewards,
        terminated=terminated,
        truncated=truncated,
        values=values,
        next_values=critic(seen_next),
    )
    advantages = (out.advantages - out.advantages.mean()) / (out.advantages.std() + 1e-8)
    log_probs = torch.distributions.Categorical(logits=actor(seen)).log_prob(actions)
    optimiser.zero_grad()
    (nn.functional.mse_loss(values, out.targets) - (log_probs * advantages).mean()).backward()
    optimiser.step()

print(f"Mean return of the last ten episodes: {sum(env.return_queue) / len(env.return_queue):.0f}")
