"""Every setting, once: the same names serve Python keywords, flags and TOML files."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any, Literal

from msgspec import Meta

from qwell.config import conditions as when
from qwell.config.conflicts import conflicts
from qwell.config.recording import code_name, name_of, storable
from qwell.errors import InputError

Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Summary = Literal["first", "latest", "sum", "change", "traces", "recent", "products", "rewards"]

LINEAR = "linear lspi"
STEPWISE = "network linear"
OFF = "none"  # how flags and TOML, which have no None, switch off an optional setting


def setting(
    default: Any,
    group: str,
    help: str,
    *,
    only: str = "",
    code: bool = False,
    needs: Sequence[when.Condition] = (),
    part: str = "",
    optional: bool = False,
) -> Any:
    """`only` lists the learners that use it, and `needs` what else must hold for it to act.

    With `code`, the user may give an object instead. `part` is its name in an ablation.
    None switches an `optional` setting off; for any other, it is the same as giving nothing.
    """
    metadata = {"group": group, "help": help, "only": only.split(), "code": code, "needs": needs}
    metadata |= {"part": part, "optional": optional}
    return dataclasses.field(default_factory=lambda: default, metadata=metadata)


# fmt: off
@dataclass(frozen=True)
class Config:
    """A run's settings. Periods are in environment steps, summed over the environments.

    The defaults here are what presets start from; `presets.draft` fits them to a task.
    """

    algo: str = setting("auto", "run",
        "A preset (`qwell list` shows them), or an algorithm built from parts.", code=True)
    learner: Literal["network", "linear", "counts", "positions", "lspi", "fitted-q"] = setting(
        "network", "run",
        "What holds the values; `linear` includes tables. Auto's table is `counts`, or in a game "
        "`positions`.")
    steps: Count | None = setting(None, "run",
        "Train this long. Unset: until the threshold is confirmed or progress ends.")
    episodes: Count | None = setting(None, "run", "A budget in episodes instead.",
        needs=[when.ONLINE])
    seconds: Positive | None = setting(None, "run",
        "The most wall-clock time for the whole call, scoring and the report included.",
        needs=[when.ONLINE])
    stop_at: float | None = setting(None, "run", "Stop once this mean return is confirmed.",
        needs=[when.ONLINE])
    seed: Natural = setting(0, "run", "The same seed gives the same agent on a CPU.")
    seeds: Annotated[int, Meta(ge=1, le=10_000)] | None = setting(None, "run",
        "Train so many, counted from `seed`, each in a run of its own.")
    ray: str | None = setting(None, "run",
        "A Ray cluster's address, or `local`, for seeds, trials and actors.")
    evaluate_every: Natural | None = setting(None, "run",
        "Steps between evaluations, 0 for none; unset, by their cost. It changes a seed's draws.",
        needs=[when.ONLINE])
    sample_efficient: bool = setting(False, "run",
        "Steps are costly: keep them all, and spend none on evaluation. Unset, auto decides.",
        needs=[when.ONLINE])
    step_seconds: Positive | None = setting(None, "run",
        "What a step takes, so that learning can fill the wait. Unset, it is measured.",
        needs=[when.SAMPLE_EFFICIENT])
    warm_start: str | None = setting(None, "run",
        "An agent or its run, to go on from; a log, to learn from first; or a rule, to beat.",
        only="network linear counts", code=True)
    checkpoint_every: Count | None = setting(None, "run",
        "Steps between checkpoints in the run folder. Unset, it goes by the clock.",
        needs=[when.ONLINE])
    tensorboard: bool = setting(False, "run", "Also log to TensorBoard, in the run folder.")

    env: str | None = setting(None, "environment", "The environment, as a run records it.")
    env_args: dict[str, Any] | None = setting(None, "environment",
        "Keyword arguments for making it; as a flag, KEY=VALUE pairs or JSON.")
    eval_env: str | None = setting(None, "environment",
        "A held-out environment that stops training, chooses the agent and scores it.")
    eval_env_args: dict[str, Any] | None = setting(None, "environment",
        "Its keyword arguments. Without eval_env, they go over env_args in the same environment.")
    opponent: str | None = setting(None, "environment",
        "In a game, who has the other seats: random, search, an agent or a rule. Unset: self-play.",
        code=True)
    max_episode_steps: Count | None = setting(None, "environment", "A time limit for episodes.")
    action_bins: Annotated[int, Meta(ge=2)] | None = setting(None, "environment",
        "The levels of each value in a Box of actions. Unset: 17, or every whole number.")
    factored: bool | None = setting(None, "environment",
        "Value each part of an action, not each combination. Unset: where those are many.")
    reward_weights: tuple[float, ...] | None = setting(None, "environment",
        "For a reward that is a vector, the weight of each of its values.")
    envs: Annotated[int, Meta(ge=1, le=65_536)] = setting(20, "environment",
        "Environments stepped together.", needs=[when.ONLINE_OR_ONE])
    workers: Annotated[int, Meta(ge=0, le=256)] | None = setting(None, "environment",
        "Processes that step copies of a Python environment; 0 for none. Unset, a slow simulator "
        "gets one a core.")
    goal: str | None = setting(None, "environment",
        "The `info` key that measures what you really want; for a reward matrix, the goal room.")
    observation_names: tuple[str, ...] | None = setting(None, "environment",
        "A name for each observed value, for pages, rules and exports.")
    action_names: tuple[str, ...] | None = setting(None, "environment", "The same for each action.")
    twin: bool = setting(True, "environment", "Train on a compiled twin where one exists.",
        needs=[when.ONLINE, when.NO_ACTORS])
    overlap: bool = setting(False, "environment",
        "Learn from one rollout in a thread while a Python environment plays the next.",
        only="network", needs=[when.NO_ACTORS])
    actors: Annotated[int, Meta(ge=1, le=4096)] | None = setting(None, "environment",
        "Ray actors that share out the environments, each with its own ε.", only="network")

    convolutions: Literal["none", "board", "patches", "small", "dqn-2013", "dqn-2015"] = setting(
        "none", "pictures", "The layers that images go through first.", only="network")
    piece_planes: tuple[Natural, ...] = setting((), "pictures",
        "A board's planes that hold pieces, whose lines the network then counts.", only="network")
    frame_stack: Annotated[int, Meta(ge=1, le=64)] = setting(1, "pictures",
        "The latest observations that the network sees together.", only="network")
    picture_size: Annotated[int, Meta(ge=28, le=1024)] | None = setting(None, "pictures",
        "The side of Atari's frames. Other images, except a JAX environment's, are averaged down "
        "to about this.")
    life_loss: bool | None = setting(None, "pictures",
        "On Atari, a lost life ends the return that is learnt, though not the game.")

    gamma: Share = setting(0.99, "learning", "The discount.")
    learning_rate: Positive = setting(1e-3, "learning", "The step size at the start.",
        only=STEPWISE, needs=[when.NAMED_OPTIMIZER])
    anneal: bool = setting(True, "learning", "Lower the learning rate as training goes on.",
        only=STEPWISE, needs=[when.NAMED_OPTIMIZER])
    rollout: Count = setting(5, "learning",
        "Steps that each environment takes between bouts of updates.", needs=[when.ONLINE])
    warmup: Natural = setting(2000, "learning", "Steps of random play before learning.",
        needs=[when.ONLINE])
    train_every: Positive = setting(16.0, "learning", "Steps for each update.",
        only=STEPWISE, needs=[when.MINIBATCHES])
    batch_size: Count = setting(128, "learning", "Transitions in an update.",
        only=STEPWISE, needs=[when.MINIBATCHES])
    optimizer: Literal["adam", "radam", "rmsprop", "centered-rmsprop", "sgd"] = setting(
        "adam", "learning", "One of these, or an Optax optimiser, which brings its own rate.",
        only="network", code=True)
    optimizer_epsilon: Positive | None = setting(None, "learning",
        "What keeps the optimiser from dividing by zero; 1e-8 if unset.",
        only="network", needs=[when.NAMED_OPTIMIZER, when.ADAPTIVE_OPTIMIZER])
    loss: Literal["squared", "huber"] = setting("squared", "learning",
        "One of these, or a function of predictions and targets.", only="network", code=True)
    huber_width: Positive | None = setting(None, "learning",
        "Where the Huber loss turns straight; with none, it follows the rewards' size.",
        only="network", optional=True, needs=[when.HUBER_LOSS])
    clip_rewards: bool = setting(False, "learning",
        "Learn from rewards held between −1 and 1. Scores stay raw.", only="network")
    clip_norm: Positive | None = setting(None, "learning",
        "Limit the gradient's norm, or none.", only="network", optional=True)
    clip_value: Positive | None = setting(None, "learning",
        "Limit each component of the gradient, or none.", only="network", optional=True)

    hidden: tuple[Count, ...] = setting((64, 64), "network", "Layer widths.",
        only="network", needs=[when.BUILT_IN_NETWORK])
    layer_norm: bool = setting(False, "network",
        "RMS normalisation before each ReLU.",
        only="network", part="layer norm", needs=[when.HIDDEN_LAYER])
    dueling: bool = setting(False, "network",
        "Separate a state's value from its actions' advantages.", only="network", part="dueling")
    shared_bias: bool = setting(False, "network",
        "One bias for all actions in the last layer.",
        only="network", needs=[when.BUILT_IN_NETWORK])
    autoregressive: bool = setting(False, "network",
        "Choose each part of a factored action in view of the earlier ones.", only="network",
        part="coupling", needs=[when.BUILT_IN_NETWORK])
    noisy: bool = setting(False, "network", "Explore by learnt weight noise.", only="network",
        part="noise")
    distribution: Literal["scalar", "categorical", "quantile"] = setting("scalar", "network",
        "Learn the mean return, or its distribution.", only="network", part="distribution")
    atoms: Annotated[int, Meta(ge=2, le=1024)] = setting(51, "network",
        "Categories or quantiles in a distribution.", only="network", needs=[when.DISTRIBUTION])
    value_range: Positive | None = setting(None, "network",
        "Categories span ± this; with none, the returns seen.",
        only="network", optional=True, needs=[when.CATEGORICAL])
    rescale_values: bool = setting(False, "network",
        "Learn a square root of each value, so that large ones do not swamp small.", only="network",
        part="value rescaling")
    bound_values: bool = setting(False, "network",
        "Keep values within the largest reward, where an episode has only one.", only="network")
    normalize: bool = setting(True, "network",
        "Scale observations, returns and features from the data.", needs=[when.SCALE])
    average_over: Natural = setting(0, "network",
        "Return weights averaged over about this many steps.", only="network",
        part="weight averaging")
    input_sparsity: Annotated[float, Meta(ge=0)] = setting(0.0, "network",
        "How hard the first layer is pressed to ignore inputs (group lasso). Try 0.05.",
        only="network", part="input sparsity", needs=[when.BUILT_IN_NETWORK])
    network: None = setting(None, "network",
        "A function (inputs, outputs, key) that makes an Equinox module.", only="network",
        code=True)

    history: tuple[Summary, ...] = setting((), "memory",
        "Summaries of the episode so far, which the network sees beside the observation.",
        only="network", part="history")
    recurrent: bool = setting(False, "memory",
        "Add an LSTM. batch_size then counts sequences.", only="network", part="memory")
    memory_size: Annotated[int, Meta(ge=1, le=4096)] = setting(64, "memory",
        "The LSTM's units.", only="network", needs=[when.RECURRENT])
    sequence_length: Annotated[int, Meta(ge=1, le=10_000)] = setting(40, "memory",
        "Steps of a replayed sequence that are learnt from.",
        only="network", needs=[when.RECURRENT, when.SEQUENCES])
    burn_in: Annotated[int, Meta(ge=0, le=10_000)] = setting(10, "memory",
        "Steps before those, which only refresh the state that replay stored.",
        only="network", needs=[when.RECURRENT, when.REPLAY])
    retrace: bool = setting(False, "memory",
        "End a λ-return where the policy being learnt would have acted otherwise.",
        only="network", needs=[when.TRACES])

    features: Literal["tiles", "rbf", "fourier", "polynomial", "grid", "one-hot"] | None = setting(
        None, "features", "One of these, or a function of the observation. Unset, a table.",
        only=LINEAR, code=True)
    bins: tuple[Count, ...] | None = setting(None, "features",
        "Cells along each observed value, for a grid, tiles or rbf.",
        only=LINEAR, needs=[when.CELLS])
    grid_step: tuple[Positive, ...] | None = setting(None, "features",
        "The cells' sizes, instead of their number.", only=LINEAR, needs=[when.CELLS])
    tilings: Annotated[int, Meta(ge=1, le=256)] = setting(8, "features",
        "Overlapping grids of tiles.", only=LINEAR, needs=[when.TILES])
    order: Annotated[int, Meta(ge=1, le=100)] | None = setting(None, "features",
        "The highest Fourier frequency or polynomial degree.", only=LINEAR, needs=[when.SERIES])
    initial_value: float = setting(0.0, "features",
        "Every value at the start; a high one encourages exploring.", only="linear")
    regressor: Literal["trees", "neighbours"] = setting("trees", "features",
        "What fitted Q iteration fits.", only="fitted-q")

    bootstrap: Literal["greedy", "taken", "expected", "none"] = setting("greedy", "targets",
        "Whose next value: Q-learning's, Sarsa's, Expected Sarsa's, or Monte Carlo.", only=LINEAR)
    double: bool = setting(False, "targets", "Choose the next action and value it separately.",
        only=STEPWISE, part="double")
    n_step: Annotated[int, Meta(ge=1, le=10_000)] = setting(1, "targets",
        "Rewards summed before bootstrapping.",
        only=STEPWISE, part="multi-step returns")
    trace_decay: Share | None = setting(None, "targets", "λ, for λ-returns, or none.",
        only=STEPWISE, part="λ-returns", optional=True)
    cut_traces: bool = setting(False, "targets", "End a return before an exploring action.",
        only=STEPWISE, needs=[when.MULTI_STEP])
    munchausen: bool = setting(False, "targets",
        "Add the scaled log-policy to the reward.", only="network", part="Munchausen")
    target_network: bool = setting(True, "targets",
        "Bootstrap from older weights.", only="network", part="target network")
    target_update: Literal["hard", "soft"] = setting("hard", "targets",
        "Copy the weights, or follow them smoothly.", only="network", needs=[when.TARGET_NETWORK])
    target_every: Count = setting(500, "targets",
        "Steps between copies, or the time constant of following.",
        only="network", needs=[when.TARGET_NETWORK])

    replay: bool = setting(True, "replay", "Learn from stored steps, not just the latest.",
        only=STEPWISE, part="replay")
    replay_size: Count = setting(100_000, "replay", "Steps kept.",
        only=STEPWISE, needs=[when.REPLAY])
    dyna: bool = setting(False, "replay", "Learn a model, and replay steps that it makes up.",
        only="network", part="learnt model")
    prioritized: bool = setting(False, "replay", "Replay by size of error.", only="network",
        part="priorities")
    priority_exponent: Share = setting(0.5, "replay", "α; 0 is uniform.",
        only="network", needs=[when.PRIORITIZED])
    importance_start: Share = setting(0.4, "replay", "β at the start.",
        only="network", needs=[when.PRIORITIZED, when.UNEVEN_PRIORITIES])
    importance_end: Share = setting(1.0, "replay", "β at the end.",
        only="network", needs=[when.PRIORITIZED, when.UNEVEN_PRIORITIES])

    epsilon_schedule: Literal["constant", "linear", "exponential", "per-episode", "per-update",
        "ladder"] = setting("linear", "exploration",
        "How ε falls; a ladder gives each environment its own.",
        needs=[when.ONLINE, when.SOME_EPSILON])
    epsilon_start: Share = setting(1.0, "exploration", "ε at the start, and the constant ε.",
        needs=[when.ONLINE])
    epsilon_end: Share = setting(0.02, "exploration", "The lowest ε.",
        needs=[when.ONLINE, when.EPSILON_END])
    epsilon_steps: Count | None = setting(None, "exploration",
        "The length of a linear fall, or the time constant of an exponential one.",
        needs=[when.ONLINE, when.TIMED_EPSILON])
    epsilon_factor: Share = setting(0.995, "exploration",
        "What ε is multiplied by, per episode or per update.",
        needs=[when.ONLINE, when.MULTIPLIED_EPSILON])
    temperature: Annotated[float, Meta(ge=0)] = setting(0.0, "exploration",
        "Above 0, choose by a softmax of the values, as shares of the largest reward.",
        only="network", part="softmax")
    hold_actions: bool = setting(False, "exploration",
        "Repeat each random action for a random time.",
        part="held actions", needs=[when.RANDOM_ACTIONS])
    await_reward: bool = setting(False, "exploration",
        "Hold the schedules at their start until some reward is seen.",
        needs=[when.ONLINE, when.SCHEDULES])

    count_based: bool = setting(False, "deep exploration",
        "Send some environments to the states where least has been tried.",
        only="network", part="count-based exploration")
    curiosity: Annotated[float, Meta(ge=0)] = setting(0.0, "deep exploration",
        "β, the most curious policy's weight on Never Give Up's intrinsic reward.",
        only="network", part="curiosity")
    family: Annotated[int, Meta(ge=2, le=256)] = setting(8, "deep exploration",
        "Policies in one network, from the exploiting one to the most curious.",
        only="network", needs=[when.CURIOSITY])
    curious_gamma: Share = setting(0.99, "deep exploration",
        "The most curious policy's discount; gamma, where that is lower.",
        only="network", needs=[when.CURIOSITY])
    episodic_size: Annotated[int, Meta(ge=1, le=100_000)] = setting(1000, "deep exploration",
        "The latest states of an episode that novelty is judged against.",
        only="network", needs=[when.CURIOSITY])
    learn_embedding: bool = setting(True, "deep exploration",
        "Train the embedding to tell actions apart, or leave it random.",
        only="network", needs=[when.CURIOSITY])
    cross_train: bool = setting(True, "deep exploration",
        "Replay each sequence for both the exploiting policy and a curious one.",
        only="network", needs=[when.CURIOSITY])
    split_values: bool = setting(False, "deep exploration",
        "A second network for the intrinsic reward's values.",
        only="network", needs=[when.CURIOSITY],
        part="separate values")
    bandit: bool = setting(False, "deep exploration",
        "Give each episode to the policy that a bandit picks, not to any.",
        only="network", needs=[when.CURIOSITY],
        part="bandit")

    algorithm: object = dataclasses.field(default=None, compare=False)  # if `algo` was an object
# fmt: on

    def __post_init__(self) -> None:
        for wrong, message in conflicts(self):
            if wrong:
                raise InputError(message)

    @property
    def rollout_steps(self) -> int:
        return self.envs * self.rollout

    @property
    def keeps_frames(self) -> bool:
        """Whether replay holds each observation once, apart from the steps."""
        return keeps_frames(vars(self))

    @property
    def window(self) -> int:
        """The rows of replay that one sample needs."""
        if not self.recurrent:
            return self.n_step
        return math.ceil((self.burn_in + self.sequence_length) / self.rollout) * self.rollout

    def uses(self, name: str) -> bool:
        """Whether the setting has any effect on this run, as far as the other settings tell."""
        return applies(FIELDS[name], self.learner) and not unmet_need(name, vars(self))

    def as_table(self) -> dict[str, Any]:
        """The settings that have a value and that act on this run, as plain data."""
        return settings_table({name: getattr(self, name) for name in FIELDS if self.uses(name)})


FIELDS = {field.name: field for field in dataclasses.fields(Config) if field.metadata}
EXPLORATION = tuple(k for k, field in FIELDS.items() if field.metadata["group"] == "exploration")
LISTS = ("hidden", "bins", "grid_step", "history", "reward_weights", "piece_planes")
NAME_LISTS = ("observation_names", "action_names")
# Those that may differ from a checkpoint's, and those that name code, which may be renamed.
FREE_SETTINGS = {"steps", "episodes", "seconds", "stop_at"}
FREE_SETTINGS |= {"workers", "checkpoint_every", "tensorboard", *NAME_LISTS}
CODE_SETTINGS = {"algo", "network", "optimizer", "loss", "features", "env", "eval_env"}
CODE_SETTINGS |= {"warm_start", "opponent"}
ENV_ARGUMENTS = ("env_args", "eval_env_args")
# Every command that opens an environment needs these to get the same task.
TASK_SETTINGS = ("env_args", "max_episode_steps", "action_bins", "factored", "reward_weights")
BASE_VALUES: dict[str, Any] = {name: field.default_factory() for name, field in FIELDS.items()}  # type: ignore[operator]

# The values, besides False and none, that ask for nothing.
NEUTRAL: dict[str, Any] = dict.fromkeys(("evaluate_every", "workers", "warmup", "average_over"), 0)
NEUTRAL |= {"frame_stack": 1, "convolutions": "none", "distribution": "scalar", "n_step": 1}
NEUTRAL |= {"bootstrap": "greedy", "initial_value": 0, "burn_in": 0, "curiosity": 0, "history": ()}
NEUTRAL |= {"input_sparsity": 0, "piece_planes": (), "temperature": 0}


def keeps_frames(settings: Mapping[str, Any]) -> bool:
    has_history = settings["frame_stack"] > 1 or settings["recurrent"] or settings["curiosity"]
    return bool(has_history or settings["piece_planes"]) or settings["convolutions"] != "none"


def applies(field: dataclasses.Field[Any], learner: str) -> bool:
    return not field.metadata["only"] or learner in field.metadata["only"]


def unmet_need(name: str, settings: Mapping[str, Any]) -> str | None:
    """What a setting would need in order to act, given the values of them all."""
    run = SimpleNamespace(**settings)
    unmet = (each.text for each in FIELDS[name].metadata["needs"] if not each.holds(run))
    return next(unmet, None)


def unused_in(settings: Mapping[str, Any]) -> set[str]:
    """Those of a whole run's settings whose needs the others do not meet."""
    values = BASE_VALUES | {name: value_of(name, value) for name, value in settings.items()}
    return {name for name in settings if unmet_need(name, values)}


def value_of(name: str, checked_value: Any) -> Any:
    """As a `Config` holds it."""
    return None if FIELDS[name].metadata["optional"] and checked_value == OFF else checked_value


def is_neutral(name: str, value: object) -> bool:
    """Whether the value only says that something is absent, as it is in a run without it."""
    if FIELDS[name].metadata["optional"]:
        return value == OFF
    return value is False or (name in NEUTRAL and value == NEUTRAL[name])


def is_whole_run(settings: Mapping[str, object]) -> bool:
    """Whether these are all the settings of a run, as its config.toml lists them."""
    return settings.keys() >= {"algo", "learner", "tensorboard", "gamma"}


def is_code(name: str, value: object) -> bool:
    """Whether a setting's value is the user's own code, or text that names some."""
    if name == "algo":
        return value is not None and (not isinstance(value, str) or ":" in value)
    if name == "eval_env":
        return value is not None and ":" in name_of(value)
    if name == "warm_start" and hasattr(value, "q_values"):  # an agent, and so no rule
        return False
    if name in ("warm_start", "opponent") and isinstance(value, str):  # a path may hold a colon
        return re.search(r":\w+$|^<.+>$", value) is not None
    return bool(FIELDS[name].metadata["code"]) and (
        ":" in value if isinstance(value, str) else callable(value) or hasattr(value, "update")
    )


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def recorded(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {k: code_name(v) if is_code(k, v) else storable(v) for k, v in settings.items()}


def settings_table(values: Mapping[str, Any]) -> dict[str, Any]:
    """A `Config`'s values as a file holds them. Left out, one that is off would be the preset's."""
    off = {name: OFF for name in values if FIELDS[name].metadata["optional"]}
    table = {name: off.get(name) if value is None else value for name, value in values.items()}
    return recorded({name: value for name, value in table.items() if value is not None})
