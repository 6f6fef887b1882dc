"""Every setting, with its range, its general default and its help."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from trimtab.nets.layers import Activation


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _as_sizes(value: Any) -> Any:
    return [value] if isinstance(value, int) else value


def _as_device(value: Any) -> Any:
    return "gpu" if value == "cuda" else value  # PyTorch's word for it


_number = BeforeValidator(_not_a_flag)
Count = Annotated[int, Field(ge=1, le=2_000_000_000), _number]
Natural = Annotated[int, Field(ge=0, le=2_000_000_000), _number]
Real = Annotated[float, Field(allow_inf_nan=False), _number]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _number]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _number]
Share = Annotated[float, Field(ge=0, le=1), _number]
Sizes = Annotated[tuple[Count, ...], Field(max_length=32), BeforeValidator(_as_sizes)]
Auto = Literal["auto"]
Device = Annotated[Literal["auto", "cpu", "gpu"], BeforeValidator(_as_device)]


def _setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


def _inherited(parent: type[BaseModel], name: str, default: Any) -> Any:
    """A parent's setting under another default."""
    return _setting(default, str(parent.model_fields[name].description))


class Settings(BaseModel):
    """What every algorithm has."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    algo: ClassVar[str]

    n_envs: Count = _setting(8, "Environments that collect side by side.", le=65_536)
    gamma: Share = _setting(0.99, "Discount. The agent looks about 1 / (1 - gamma) steps ahead.")
    learning_rate: NonNegative = _setting(1e-3, "Step size. Raise it to learn faster, less surely.")
    lr_schedule: Literal["linear", "constant"] = _setting(
        "linear", "`linear` lowers the learning rates to 0 at the end of the budget."
    )
    noise_hold: Count = _setting(
        1, "Steps for which one draw of exploration noise is kept. Raise it to explore further."
    )
    reward_shift: Real = _setting(
        0.0, "Added to each reward for learning. Where episodes can end early, it changes the goal."
    )
    reward_scale: Positive = _setting(1.0, "Multiplies each shifted reward for learning.")
    reward_clip: Positive | None = _setting(None, "Bounds each shifted and scaled reward.")
    learn_from: Literal["reward", "objective"] = _setting(
        "reward", "`objective` pays each step the change in the objective, and not the reward."
    )
    objective_weight: Real = _setting(
        0.0, "Adds this much of the change in the objective to each reward, for learning."
    )
    history: Count = _setting(
        1, "Recent observations that the policy sees, each with the action before it.", le=256
    )
    action_masks: bool | Auto = _setting(
        "auto", "Whether to read action masks. `auto` does if probing finds any."
    )
    max_episode_steps: Count | Auto | None = _setting(
        "auto", "Time limit of an episode. `auto` takes the environment's, or finds one by probing."
    )
    compiled: bool | Auto = _setting(
        "auto", "Whether to train on a JAX environment or twin. `false` forces the real one."
    )
    device: Device = _setting(
        "auto", "Where the learner computes. `auto` takes a GPU only for work that is large enough."
    )
    preset: bool = _setting(True, "Whether a well-known id gets its tuned settings.")
    probe_steps: Natural | Auto | None = _setting(
        "auto", "Steps of random play before training, which set the scales and the baseline."
    )
    eval_every: Natural | Auto | None = _setting(
        "auto", "Steps between the evaluations that pick the best policy."
    )
    eval_episodes: Natural | Auto | None = _setting(
        "auto", "Episodes of the final score. 0 or `none` switches off all evaluation."
    )
    checkpoint_every: Count | Auto | None = _setting(
        "auto", "Steps between checkpoints. `auto` saves each second, or less often if slow."
    )
    step_timeout: Positive | None = _setting(
        60.0, "Seconds that one step or reset may take in another process before it counts as hung."
    )


class NetworkSettings(Settings):
    """What every algorithm with a neural network has."""

    net_arch: Sizes = _setting((64, 64), "Widths of the hidden layers.")
    activation: Activation = _setting("tanh", "The hidden layers' nonlinearity.")
    max_grad_norm: Positive | None = _setting(0.5, "Bound on each network's gradient norm.")
    normalize_obs: bool = _setting(True, "Scale observations by their running statistics.")
    normalize_reward: bool = _setting(True, "Scale rewards and values by running statistics.")
    value_target_clip: Positive | None = _setting(
        None, "Clamps value targets to this size, in units of the shifted and scaled reward."
    )
    demo_weight: NonNegative = _setting(
        0.5, "With demonstrations: the cloning loss's first weight."
    )
    demo_fade: NonNegative = _setting(
        0.4, "The share of the budget over which the cloning loss fades to nothing."
    )


class CriticSettings(NetworkSettings):
    """What algorithms with an actor and a critic have."""

    critic_learning_rate: NonNegative = _setting(
        1e-3, "The critic's step size. It follows a given `learning_rate` unless given too."
    )
    critic_net_arch: Sizes | None = _setting(None, "The critic's layers, if not `net_arch`.")
    critic_warmup_steps: Natural | Auto = _setting(
        "auto", "With `--init` or `--demos`: the first steps of learning, for the critic alone."
    )


class OnPolicySettings(CriticSettings):
    n_steps: Count = _setting(256, "Steps that each environment takes between updates.")
    ent_coef: NonNegative = _setting(0.0, "Bonus for entropy. Raise it against early commitment.")
    normalize_advantage: bool = _setting(True, "Give each rollout's advantages mean 0 and size 1.")
    log_std_init: Real = _setting(-0.5, "Log of the first action noise; the bounds are -1 and 1.")
    tanh_mean: bool = _setting(False, "Keep the Gaussian's mean within the bounds, by tanh.")
    state_sigma: bool = _setting(False, "Compute the action noise from the state, by softplus.")
    min_sigma: Positive = _setting(0.001, "The least action noise.")
    small_sigma_start: bool = _setting(
        False, "With `state_sigma`: start that layer with weights within 0.1 and a bias of -1."
    )
    critic_pretrain_steps: Natural = _setting(
        0, "Steps of random play at the start, on which only the critic learns."
    )
    critic_plateau_patience: Count | None = _setting(
        None, "Halve the critic's step size after more rollouts than this with no lower loss."
    )


class PPOSettings(OnPolicySettings):
    algo = "ppo"
    demo_fade: NonNegative = _inherited(NetworkSettings, "demo_fade", 0.02)
    batch_size: Count = _setting(256, "Transitions in each gradient step.")
    n_epochs: Count = _setting(10, "Passes over each rollout.", le=1000)
    gae_lambda: Share = _setting(0.95, "From 0, trust the critic, to 1, trust the rewards seen.")
    clip_range: Positive = _setting(0.2, "How far an update may change an action's probability.")
    target_kl: Positive | None = _setting(None, "Stop an update once its KL passes 1.5 times this.")
    adaptive_clip: bool = _setting(
        False, "Scale the clip range by 0.9 when over 40 % is clipped, and by 1.1 when under 10 %."
    )
    min_clip_range: Positive = _setting(0.05, "The least that `adaptive_clip` may reach.")
    max_clip_range: Positive = _setting(0.4, "The most that `adaptive_clip` may reach.")


class A2CSettings(OnPolicySettings):
    algo = "a2c"
    n_steps: Count = _inherited(OnPolicySettings, "n_steps", 16)
    gae_lambda: Share = _inherited(PPOSettings, "gae_lambda", 0.95)
    ent_coef: NonNegative = _inherited(OnPolicySettings, "ent_coef", 0.01)
    critic_learning_rate: NonNegative = _inherited(CriticSettings, "critic_learning_rate", 5e-3)


class ReinforceSettings(OnPolicySettings):
    algo = "reinforce"
    n_steps: Count = _inherited(OnPolicySettings, "n_steps", 128)
    learning_rate: NonNegative = _inherited(Settings, "learning_rate", 5e-3)
    critic_learning_rate: NonNegative = _inherited(CriticSettings, "critic_learning_rate", 5e-3)
    baseline: bool = _setting(True, "Subtract a learned value from each return.")


class EpsilonSettings(Settings):
    exploration_initial_eps: Share = _setting(1.0, "The first chance of a random action.")
    exploration_final_eps: Share = _setting(0.05, "The last chance of a random action.")
    exploration_fraction: Share = _setting(0.2, "The share of the budget over which it falls.")


class OffPolicySettings(NetworkSettings):
    n_envs: Count = _inherited(Settings, "n_envs", 1)
    activation: Activation = _inherited(NetworkSettings, "activation", "relu")
    max_grad_norm: Positive | None = _inherited(NetworkSettings, "max_grad_norm", 10.0)
    batch_size: Count = _inherited(PPOSettings, "batch_size", 128)
    buffer_size: Count = _setting(200_000, "Transitions that the replay buffer keeps.")
    learning_starts: Natural = _setting(1000, "Steps of random play before learning begins.")
    train_freq: Count = _setting(1, "Steps that each environment takes between updates.")
    gradient_steps: Natural | Literal[-1] = _setting(
        1, "Gradient steps in each update. -1 takes one for each transition collected."
    )
    n_steps: Count = _setting(1, "Rewards summed in a target before it bootstraps.", le=100)
    demo_weight: NonNegative = _inherited(NetworkSettings, "demo_weight", 2.0)
    demo_share: Share = _setting(0.25, "The share of each batch from demonstrations with rewards.")
    tau: Share = _setting(0.01, "How far a target network moves towards the learned one.")


class DQNSettings(OffPolicySettings, EpsilonSettings):
    algo = "dqn"
    demo_weight: NonNegative = _inherited(NetworkSettings, "demo_weight", 0.3)
    demo_fade: NonNegative = _inherited(NetworkSettings, "demo_fade", 1.0)
    net_arch: Sizes = _inherited(NetworkSettings, "net_arch", (128, 128))
    train_freq: Count = _inherited(OffPolicySettings, "train_freq", 4)
    n_steps: Count = _inherited(OffPolicySettings, "n_steps", 3)
    tau: Share = _inherited(OffPolicySettings, "tau", 1.0)
    target_update_interval: Count = _setting(500, "Environment steps between target updates.")
    replay: bool = _setting(True, "Learn from a buffer. If off, only from the latest segment.")
    target_network: bool = _setting(True, "Bootstrap from a lagging copy of the network.")
    double_q: bool = _setting(
        True, "Let the learned network pick the action that the target rates."
    )


class SACSettings(OffPolicySettings, CriticSettings):
    algo = "sac"
    target_update_interval: Count = _setting(1, "Gradient steps between target updates.")
    ent_coef: NonNegative | Auto = _setting("auto", "The temperature. `auto` learns it.")
    ent_coef_init: Positive = _setting(0.1, "Where a learned temperature starts.")
    target_entropy: Real | Auto = _setting(
        "auto", "The entropy that a learned temperature aims at. `auto` is -1 for each action."
    )


class TD3Settings(OffPolicySettings, CriticSettings):
    algo = "td3"
    action_noise: NonNegative = _setting(0.2, "Exploration noise; the bounds are -1 and 1.")
    policy_delay: Count = _setting(2, "Critic steps for each step of the actor and the targets.")
    target_policy_noise: NonNegative = _setting(0.2, "Noise that smooths the target's action.")
    target_noise_clip: NonNegative = _setting(0.5, "The bound on that noise.")


class QLearningSettings(EpsilonSettings):
    algo = "q-learning"
    learning_rate: Share = _inherited(Settings, "learning_rate", 0.3)
    train_freq: Count = _inherited(OffPolicySettings, "train_freq", 4)
    exploration_fraction: Share = _inherited(EpsilonSettings, "exploration_fraction", 0.6)


ALGORITHMS: dict[str, type[Settings]] = {
    kind.algo: kind
    for kind in (
        QLearningSettings,
        DQNSettings,
        ReinforceSettings,
        A2CSettings,
        PPOSettings,
        SACSettings,
        TD3Settings,
    )
}
