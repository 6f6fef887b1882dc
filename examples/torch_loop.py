"""A hand-written PyTorch actor-critic, with the four lines that let trimtab diagnose it.

python examples/torch_loop.py [LEARNING_RATE]. Try 0.3, then `trimtab report runs/`.
"""

import sys

import gymnasium as gym
import torch

import trimtab

learning_rate, gamma = float(sys.argv[1]) if sys.argv[1:] else 0.005, 0.99
torch.manual_seed(0)
torch.set_num_threads(1)
env = gym.make("CartPole-v1")
actor, critic = (
    torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.Tanh(), torch.nn.Linear(32, outputs))
    for outputs in (2, 1)
)
optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()], learning_rate)
recorder = trimtab.Recorder(env=env, algo="reinforce", learning_rate=learning_rate, gamma=gamma)

for episode in range(200):
    (observation, _), over, steps = env.reset(seed=episode), False, []
    while not over:
        seen = torch.as_tensor(observation)
        with torch.no_grad():
            action = int(torch.multinomial(actor(seen).softmax(-1), 1))
        observation, reward, terminated, truncated, _ = env.step(action)
        recorder.step(seen, action, reward, terminated, truncated)
        steps.append((seen, action, reward))
        over = terminated or truncated

    observations, actions, rewards = zip(*steps, strict=True)
    # A time limit ends the episode, but not its future.
    totals = [0.0 if terminated else critic(torch.as_tensor(observation)).item()]
    for reward in reversed(rewards):
        totals.append(reward / 20 + gamma * totals[-1])
    returns, batch = torch.tensor(totals[:0:-1]), torch.stack(observations)
    policy, values = torch.distributions.Categorical(logits=actor(batch)), critic(batch)[:, 0]
    advantages = returns - values.detach()
    losses = {
        "policy_loss": -(policy.log_prob(torch.tensor(actions)) * advantages).mean(),
        "value_loss": (returns - values).pow(2).mean(),
    }
    optimiser.zero_grad()
    sum(losses.values()).backward()
    optimiser.step()
    recorder.update(
        advantages=advantages, values=values, returns=returns, entropy=policy.entropy(), **losses
    )

recorder.close()
