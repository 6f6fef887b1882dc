"""The commands and their options. Each imports what it needs, so that --help is quick."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import trimtab
from trimtab.cli import output

app = typer.Typer(
    help="Train reinforcement-learning agents on any Gymnasium environment, in seconds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
Json = Annotated[bool, _option("--json", None, "Print the result as one JSON object.")]
Quiet = Annotated[bool, _option("--quiet", None, "Show no progress and no summary.")]
EnvArgs = Annotated[
    list[str] | None,
    _option("--env-arg", "KEY=VALUE", "An argument for the environment. Repeatable."),
]
EnvAgain = Annotated[
    str | None,
    _option("--env", "ENV", "The environment, if the run may not or cannot build its own."),
]
EvalEnv = Annotated[str | None, _option("--eval-env", "ENV", "Evaluate on this environment.")]
Workers = Annotated[
    int | None, _option("--workers", "N", "Collect in N processes. By default, only where it pays.")
]
Which = Annotated[str, typer.Option(metavar="best|last", help="Which of the run's two policies.")]
Episodes = Annotated[int, typer.Option(metavar="N", help="How many episodes.")]
FirstSeed = Annotated[int, typer.Option("--seed", metavar="N", help="The first episode's seed.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"trimtab {trimtab.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def train(
    env: Annotated[
        str,
        typer.Argument(metavar="ENV", help="A Gymnasium id, file.py:Name or package.module:Name."),
    ],
    algo: Annotated[
        str | None,
        _option("--algo", "NAME", "auto, q-learning, dqn, reinforce, a2c, ppo, sac or td3."),
    ] = None,
    steps: Annotated[
        str | None, _option("--steps", "N", "The budget of steps, such as 200000 or 1e6.")
    ] = None,
    seed: Annotated[
        int | None, _option("--seed", "N", "The same seed gives the same weights. Default: 0.")
    ] = None,
    out: Annotated[
        Path | None, _option("--out", "DIR", "The run's folder. Default: a new one in runs/.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        _option("--set", "KEY=VALUE", "A setting; see `trimtab settings`. Repeatable."),
    ] = None,
    config: Annotated[
        Path | None, _option("--config", "FILE", "Settings in TOML, YAML or JSON.")
    ] = None,
    env_arg: EnvArgs = None,
    eval_env: EvalEnv = None,
    workers: Workers = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Train a policy, score it, and save the run."""

    def command() -> Any:
        from trimtab.settings.spelling import parse_pairs, parse_value, settings_from_pairs

        given = settings_from_pairs(settings or [])
        options: dict[str, Any] = {
            "algo": algo,
            "steps": steps and parse_value(steps),
            "seed": seed,
            "workers": workers,
        }
        return trimtab.train(
            env,
            out=out,
            env_args=parse_pairs(env_arg or [], "--env-arg"),
            eval_env=eval_env,
            config=config,
            quiet=quiet,
            **given | {name: value for name, value in options.items() if value is not None},
        )

    output.run(command, as_json, live=not quiet)


@app.command()
def resume(
    run: RunPath,
    steps: Annotated[str | None, _option("--steps", "N", "A new total, to extend the run.")] = None,
    env: EnvAgain = None,
    eval_env: EvalEnv = None,
    workers: Workers = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Go on exactly where a run stopped."""

    def command() -> Any:
        from trimtab.settings.spelling import parse_value

        total = None if steps is None else parse_value(steps)
        return trimtab.resume(run, total, env=env, eval_env=eval_env, workers=workers, quiet=quiet)

    output.run(command, as_json, live=not quiet)


def _score(function: str, env_arg: list[str] | None, as_json: bool, **options: Any) -> None:
    from trimtab.settings.spelling import parse_pairs
    from trimtab.views.progress import print_table
    from trimtab.views.summary import score_lines

    def command() -> Any:
        return getattr(trimtab, function)(
            env_args=parse_pairs(env_arg or [], "--env-arg"), **options
        )

    score = output.run(command, as_json)
    if not as_json:
        print_table(score_lines(score) + ([("saved", score.gif)] if score.gif else []), sys.stdout)


@app.command("eval")
def evaluate(
    run: RunPath,
    episodes: Episodes = 50,
    which: Which = "best",
    seed: FirstSeed = 0,
    env: EnvAgain = None,
    env_arg: EnvArgs = None,
    as_json: Json = False,
) -> None:
    """Score a run's policy on the real environment."""
    _score(
        "evaluate", env_arg, as_json, run=run, episodes=episodes, which=which, seed=seed, env=env
    )


@app.command()
def play(
    run: RunPath,
    gif: Annotated[
        Path | None, _option("--gif", "FILE", "Write a GIF instead of opening a window.")
    ] = None,
    episodes: Episodes = 1,
    which: Which = "best",
    seed: FirstSeed = 0,
    env: EnvAgain = None,
    env_arg: EnvArgs = None,
    as_json: Json = False,
) -> None:
    """Show a run's policy acting."""
    _score(
        "play",
        env_arg,
        as_json,
        run=run,
        gif=gif,
        episodes=episodes,
        which=which,
        seed=seed,
        env=env,
    )


@app.command("settings")
def list_settings(
    algo: Annotated[str, typer.Argument(metavar="[ALGO]", help="The algorithm.")] = "ppo",
) -> None:
    """List an algorithm's settings, with their general defaults."""
    from trimtab.settings.resolve import check_algo
    from trimtab.views import reference

    name = output.run(lambda: check_algo(algo), as_json=False)
    print(reference.as_text("ppo" if name == "auto" else name))


def main() -> None:
    app(prog_name="trimtab")
