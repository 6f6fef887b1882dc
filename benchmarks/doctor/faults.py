"""What is injected, and the codes that name it rightly. The labels are model-labelled.

Whether an injection is a fault or only an odd setting is not said here: the score decides.
"""

ON_POLICY, REPLAY = ("ppo", "a2c", "reinforce"), ("dqn", "sac", "td3")
NETWORKS, TABLE = ON_POLICY + REPLAY, ("q-learning",)
EVERY = NETWORKS + TABLE
LARGE, SMALL = ["updates-too-large"], ["updates-too-small"]
UNSTABLE = ["critic-unstable", "q-overestimation"]
NO_EPSILON = "exploration_initial_eps=0 exploration_final_eps=0"

# settings (`env.` marks an argument of the environment), algorithms, right codes
INJECTIONS = [
    ("learning_rate=0.3", NETWORKS, LARGE),
    ("learning_rate=0.03 lr_schedule=constant", NETWORKS, [*LARGE, "entropy-collapse"]),
    ("clip_range=10.0 learning_rate=0.005", ("ppo",), LARGE),
    ("learning_rate=1.0 lr_schedule=constant", TABLE, LARGE),
    ("learning_rate=1e-6", EVERY, SMALL),
    ("learning_rate=2e-5", ("ppo", "dqn"), SMALL),
    ("clip_range=0.0005", ("ppo",), SMALL),
    ("learning_starts=1000000", ("dqn",), SMALL),
    ("ent_coef=5.0", ("ppo", "a2c"), ["too-random"]),
    ("ent_coef=0.1", ("ppo",), ["too-random"]),
    ("ent_coef=100.0", ("sac",), ["too-random"]),
    ("ent_coef=0.0", ("sac",), ["entropy-collapse", "action-saturation"]),
    ("log_std_init=3.0", ON_POLICY, ["too-random", "action-saturation"]),
    ("log_std_init=-6.0", ON_POLICY, ["exploration-too-low"]),
    (NO_EPSILON, ("dqn", *TABLE), ["exploration-too-low"]),
    ("action_noise=0.0 learning_starts=0", ("td3",), ["exploration-too-low"]),
    ("normalize_obs=false env.observation_unit=3000", NETWORKS, ["observation-scale"]),
    ("normalize_obs=false env.observation_unit=0.0002", ("ppo", "dqn"), ["observation-scale"]),
    ("normalize_obs=false", ("ppo",), ["observation-scale"]),
    ("normalize_reward=false reward_scale=10000.0", NETWORKS, ["reward-scale"]),
    ("normalize_reward=false reward_scale=0.00001", ("ppo", *REPLAY), ["reward-scale"]),
    (
        "normalize_reward=false normalize_advantage=false reward_scale=1e-7",
        ("ppo", "a2c"),
        ["advantage-scale", "reward-scale"],
    ),
    ("critic_learning_rate=1e-8", ("ppo", "a2c", "sac", "td3"), ["critic-not-learning"]),
    ("target_update_interval=1000000", ("dqn",), ["critic-not-learning"]),
    ("tau=0.000001", ("sac", "td3"), ["critic-not-learning"]),
    ("critic_learning_rate=1.0", ("ppo", "a2c", "sac"), UNSTABLE),
    ("target_network=false gamma=1.0 n_steps=1", ("dqn",), UNSTABLE[::-1]),
    ("tau=1.0 gamma=1.0", ("td3",), UNSTABLE[::-1]),
    ("value_target_clip=0.3", ("ppo", "a2c", "dqn", "sac"), ["value-target-clipped"]),
    ("value_target_clip=10.0", ("ppo",), ["value-target-clipped"]),
    ("gamma=0.2", EVERY, ["short-horizon"]),
    ("gamma=0.8", ("ppo", "dqn", *TABLE), ["short-horizon"]),
    ("gamma=0.999 gae_lambda=1.0", ("ppo",), []),
    ("learning_rate=0.004", ("ppo", "dqn"), LARGE),
]

# each environment, with the budget of each algorithm
TUNING = {
    "CartPole-v1": {"ppo": 60_000, "a2c": 120_000, "reinforce": 150_000, "dqn": 40_000},
    "Pendulum-v1": {"ppo": 100_000, "sac": 10_000, "td3": 10_000},
    "Taxi-v4": {"q-learning": 300_000},
    "Kiln": {"ppo": 40_000, "a2c": 50_000, "dqn": 16_000},
    "Slots": {"ppo": 30_000, "dqn": 10_000},
    "Orchard": {"ppo": 40_000, "dqn": 16_000},
    "Puck": {"ppo": 40_000, "a2c": 60_000, "sac": 6000, "td3": 6000},
    "Acrobot-v1": {"ppo": 120_000},
    "FrozenLake-v1": {"q-learning": 300_000},
    "CliffWalking-v1": {"q-learning": 100_000},
    "Broom": {"ppo": 40_000, "reinforce": 60_000, "td3": 6000},
    "Ferry": {"ppo": 40_000, "a2c": 60_000, "sac": 6000},
    "Courier": {"ppo": 40_000, "dqn": 16_000},
    "Bakery": {"ppo": 40_000, "a2c": 50_000, "dqn": 16_000},
}
HELD_OUT = {
    "InvertedPendulum-v5": {"ppo": 40_000},
    "MountainCarContinuous-v0": {"ppo": 100_000},
    "CliffWalkingSlippery-v1": {"q-learning": 300_000},
    "Balloon": {"ppo": 40_000, "a2c": 80_000, "dqn": 16_000},
    "Hiker": {"ppo": 40_000, "reinforce": 100_000, "dqn": 16_000},
    "Mixer": {"ppo": 60_000, "sac": 6000, "td3": 6000},
}
CONTINUOUS = {"Pendulum-v1", "InvertedPendulum-v5", "MountainCarContinuous-v0"}
CONTINUOUS |= {"Puck", "Broom", "Ferry", "Mixer"}

# Faults that lie in the environment, under default settings: its name, algorithms, right codes
FAULTY_WORLDS = {
    "tuning": [(env, ("ppo", "a2c"), ["eval-gap"]) for env in ("Corridor", "Turnstiles")],
    "held-out": [("Airlock", ("ppo", "a2c"), ["eval-gap"])],
}


def applicable(env, algo):
    for settings, algorithms, codes in INJECTIONS:
        needs_a_world = "env." in settings and "-v" in env
        needs_a_gaussian = "log_std" in settings and env not in CONTINUOUS
        if algo in algorithms and not needs_a_world and not needs_a_gaussian:
            yield settings, codes
