"""Measures one library's steady steps per second: contenders.py LIBRARY WORKLOAD MODE

Each class does a workload's work in its library. `ready(steps)` gives the call to time, after
any compiling.
"""

import os
import sys
import tempfile
import time
import tomllib
from pathlib import Path

WORKLOADS = tomllib.loads(Path(__file__).with_name("workloads.toml").read_text())
LONG_ENOUGH = 3.0


class Contender:
    def __init__(self, name, mode):
        self.name, self.compiled, work = name, mode == "compiled", WORKLOADS[name]
        self.env, self.algo, self.settings = work["env"], work["algo"], work["settings"]
        self.rollout = self.settings["n_envs"] * self.settings.get("n_steps", 1)
        self.policy, self.shortest = work.get("policy"), work.get("shortest")
        self.threads = 1 if max(self.settings.get("net_arch", ()), default=512) < 256 else 2

    def rate(self):
        """A long run's extra steps over its extra time, so that start-up cancels out."""
        short = self.shortest or (self.rollout if self.algo == "ppo" else 1000)
        base, steps, extra = self.seconds(short), short, 0.0
        while extra < LONG_ENOUGH:
            wanted = 1.3 * LONG_ENOUGH / max(extra, 0.15)
            steps = short + short * max(1, round((steps - short) / short * wanted + 0.5))
            extra = self.seconds(steps) - base
        return (steps - short) / extra

    def seconds(self, steps):
        call, start = self.ready(steps), time.perf_counter()
        call()
        return time.perf_counter() - start


class Trimtab(Contender):
    def ready(self, steps):
        from common import train

        def call(steps=steps):
            train(self.env, algo=self.algo, steps=steps, compiled=self.compiled, **self.settings)

        call(1000)
        return call


class SB3(Contender):
    model = None

    def library(self):
        import stable_baselines3
        import torch

        torch.set_num_threads(self.threads)
        return stable_baselines3, torch.nn.Tanh, torch.nn.ReLU

    def build(self):
        import trimtab

        return trimtab.make_env(self.env)

    def new_model(self):
        from stable_baselines3.common.env_util import make_vec_env

        library, tanh, relu = self.library()
        rest = dict(self.settings)
        network = {"net_arch": rest.pop("net_arch")}
        network["activation_fn"] = tanh if rest.pop("activation") == "tanh" else relu
        rest.pop("eval_episodes", None)
        if self.policy == "CnnPolicy":  # trimtab's actor and critic each have their own
            network["share_features_extractor"] = False
        envs = make_vec_env(self.build if self.policy else self.env, rest.pop("n_envs"))
        return getattr(library, self.algo.upper())(
            self.policy or "MlpPolicy", envs, policy_kwargs=network, **rest
        )

    def ready(self, steps):
        if self.model is None:
            self.model = self.new_model().learn(600)
        return lambda: self.model.learn(steps)


class SBX(SB3):
    def library(self):
        import jax
        import sbx

        return sbx, jax.nn.tanh, jax.nn.relu


class Rejax(Contender):
    def algorithm(self, steps):
        import rejax

        s, layers = self.settings, {"hidden_layer_sizes": self.settings["net_arch"]}
        agent = {"activation": s["activation"]}
        if self.algo == "ppo":
            own = {
                "num_steps": s["n_steps"],
                "num_epochs": s["n_epochs"],
                "num_minibatches": self.rollout // s["batch_size"],
            }
            agent |= layers
        else:
            own = {
                "batch_size": s["batch_size"],
                "buffer_size": s["buffer_size"],
                "fill_buffer": s["learning_starts"],
            }
            own |= layers if self.algo == "sac" else {}
        common = {
            "env": self.env,
            "num_envs": s["n_envs"],
            "gamma": s["gamma"],
            "learning_rate": s["learning_rate"],
        }
        made = rejax.get_algo(self.algo).create(
            total_timesteps=steps,
            eval_freq=steps,
            skip_initial_evaluation=True,
            agent_kwargs=agent,
            **common,
            **own,
        )
        return made.replace(eval_callback=lambda *_: ())

    def ready(self, steps):
        import jax

        key = jax.random.PRNGKey(0)
        program = jax.jit(self.algorithm(steps).train).lower(key).compile()
        return lambda: jax.block_until_ready(program(key))


class RLtools(Contender):
    module = None

    def environment(self):
        if self.compiled:
            folder, pendulum = (
                Path(tempfile.gettempdir(), "trimtab-rltools"),
                "rl_tools::rl::environments",
            )
            folder.mkdir(exist_ok=True)
            (folder / "environment.h").write_text(
                "#include <rl_tools/rl/environments/pendulum/operations_cpu.h>\n"
                "template <typename T, typename TI> using ENVIRONMENT_FACTORY ="
                f" {pendulum}::Pendulum<{pendulum}::pendulum::Specification<T, TI>>;\n"
            )
            return {"path": str(folder), "observation_dim": 3, "action_dim": 1}
        import gymnasium as gym

        unit = gym.spaces.Box(-1, 1, (1,))
        return lambda: gym.wrappers.TransformAction(gym.make(self.env), lambda a: [2 * a[0]], unit)

    def build(self):
        os.environ["OPENBLAS_NUM_THREADS"] = str(self.threads)
        import rltools

        s = self.settings
        config = {
            "GAMMA": s["gamma"],
            "OPTIMIZER_ALPHA": s["learning_rate"],
            "STEP_LIMIT": 10**9,
            "EPISODE_STEP_LIMIT": 200,
        }
        for role in ("ACTOR", "CRITIC"):
            config[f"{role}_HIDDEN_DIM"] = s["net_arch"][0]
            config[f"{role}_ACTIVATION_FUNCTION"] = (
                "RELU" if s["activation"] == "relu" else "FAST_TANH"
            )
            config |= {f"{role}_BATCH_SIZE": s["batch_size"]} if self.algo == "sac" else {}
        if self.algo == "sac":
            config |= {
                "REPLAY_BUFFER_CAP": s["buffer_size"],
                "N_WARMUP_STEPS": s["learning_starts"],
            }
        else:
            config |= {
                "N_ENVIRONMENTS": s["n_envs"],
                "ON_POLICY_RUNNER_STEPS_PER_ENV": s["n_steps"],
            }
            config |= {"BATCH_SIZE": s["batch_size"], "N_EPOCHS": s["n_epochs"]}
        name = f"{self.name.replace('-', '_')}_{'compiled' if self.compiled else 'python'}"
        algorithm = getattr(rltools, self.algo.upper())
        return algorithm(self.environment(), interface_name=name, enable_evaluation=False, **config)

    def ready(self, steps):
        self.module = self.module or self.build()
        state = self.module.State(0)
        return lambda: [state.step() for _ in range(steps // self.rollout)]


if __name__ == "__main__":
    print("\n", globals()[sys.argv[1]](*sys.argv[2:]).rate())
