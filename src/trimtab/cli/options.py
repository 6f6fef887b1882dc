"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


Env = Annotated[
    str, typer.Argument(metavar="ENV", help="A Gymnasium id, file.py:Name or package.module:Name.")
]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
Algo = Annotated[
    str | None, option("--algo", "NAME", "auto, q-learning, dqn, reinforce, a2c, ppo, sac or td3.")
]
Steps = Annotated[str | None, option("--steps", "N", "The budget of steps, such as 200000 or 1e6.")]
Seed = Annotated[
    int | None, option("--seed", "N", "The same seed gives the same weights. Default: 0.")
]
Out = Annotated[
    Path | None, option("--out", "DIR", "Where to save. Default: a new folder in runs/.")
]
Set = Annotated[
    list[str] | None, option("--set", "KEY=VALUE", "A setting; see `trimtab settings`. Repeatable.")
]
Config = Annotated[Path | None, option("--config", "FILE", "Settings in TOML, YAML or JSON.")]
EnvArgs = Annotated[
    list[str] | None,
    option(
        "--env-arg",
        "KEY=VALUE",
        "An argument for the environment; any takes added_noise and added_delay. Repeatable.",
    ),
]
Randomize = Annotated[
    list[str] | None,
    option("--randomize", "ARG=LOW:HIGH", "Draw an argument afresh for each episode. Repeatable."),
]
Features = Annotated[
    list[str] | None,
    option("--features", "A,B,...", "Use only these keys, indices and ranges of the observation."),
]
Objective = Annotated[
    str | None,
    option("--objective", "KEY", "The entry of info that you really want high, or min:KEY."),
]
Potential = Annotated[
    str | None, option("--potential", "FILE:FUNCTION", "Shape the reward with this potential.")
]
Baselines = Annotated[
    list[str] | None,
    option(
        "--baseline", "FILE:FUNCTION", "Score this controller too, or a task's by name. Repeatable."
    ),
]
Init = Annotated[Path | None, option("--init", "RUN", "Begin with this run's policy.")]
Demos = Annotated[
    Path | None, option("--demos", "PATH", "Demonstrations: a Minari data set, an .npz or a CSV.")
]
DemoColumns = Annotated[
    list[str] | None,
    option("--columns", "ROLE=A,B", "Your own names for the demonstrations' columns. Repeatable."),
]
ClipActions = Annotated[
    bool, option("--clip-actions", None, "Clip demonstrated actions to their bounds.")
]
EnvAgain = Annotated[
    str | None, option("--env", "ENV", "The environment, if the run may not or cannot build it.")
]
EvalEnv = Annotated[str | None, option("--eval-env", "ENV", "Evaluate on this environment.")]
Workers = Annotated[
    int | None, option("--workers", "N", "Collect in N processes. Default: only where it pays.")
]
Players = Annotated[
    int | None, option("--workers", "N", "Play in N processes. Default: where it pays.")
]
Jobs = Annotated[
    int | None, option("--jobs", "N", "How many runs train at once. Default: one for each core.")
]
Ray = Annotated[
    str | None, option("--ray", "ADDRESS|local", "Put the runs, or one run's workers, on Ray.")
]
Send = Annotated[
    list[Path] | None,
    option("--send", "PATH", "A further file or folder for the cluster. Repeatable."),
]
Which = Annotated[str, typer.Option(metavar="best|last", help="Which of a run's two policies.")]
Json = Annotated[bool, option("--json", None, "Print the result as one JSON object.")]
Quiet = Annotated[bool, option("--quiet", None, "Show no progress and no summary.")]
Episodes = Annotated[int, typer.Option(metavar="N", help="How many episodes.")]
FirstSeed = Annotated[int | None, option("--seed", "N", "The first episode's seed.")]
