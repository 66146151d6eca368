"""The verdict is the same wherever it is shown, and calls worse worse."""

import html
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import simulators
from simulators import Counted, Savings, Simulator

import qwell

SAVINGS = f"{simulators.__file__}:Savings"


def page_of(run):
    return html.unescape(Path(run, "report.html").read_text())


def test_an_agent_worse_than_a_constant_is_called_worse_everywhere(cli):
    trained = cli(f"train {SAVINGS} --gamma 0.5 --steps 6000 --out run --json").json
    assert trained["verdict"].startswith("The agent does worse than “always 1”: 22 against 60")
    assert (trained["best_baseline"]["name"], trained["best_baseline"]["mean"]) == ("always 1", 60)
    assert "gamma" in trained["findings"][0]["message"]
    assert trained["verdict"] in page_of("run")
    assert qwell.load("run").verdict == trained["verdict"]
    assert qwell.train(Savings, gamma=0.5, steps=6000).verdict == trained["verdict"]
    shown = cli(f"resume run --env {SAVINGS} --no-report").out
    assert trained["verdict"] in shown
    assert "The best simple policy, “always 1”: 60" in shown


def test_a_fit_has_a_verdict(cli):
    qwell.evaluate(lambda seen: 0, "qwell/Corridor-v0", 1, record="log.csv")
    assert cli("fit log.csv --json").json["verdict"] == qwell.fit("log.csv").verdict
    assert "worse than" in qwell.fit("log.csv", env="qwell/Corridor-v0").verdict


def test_long_episodes_have_one_score(cli):
    source = f"{simulators.__file__}:Counted"
    settings = "--env-args length=1500 --algo q-learning --bins 2 --steps 50000"
    trained = cli(f"train {source} {settings} --out run --json").json
    (reported,) = cli(f"report run --env {source} --json").json["runs"]
    assert trained["mean_length"] == 1500
    assert reported["baselines"][0]["mean"] == reported["mean_return"] == trained["mean_return"]
    assert all(not each["capped"] for each in trained["baselines"])


def test_a_comparison_that_was_not_made_is_not_claimed():
    agent = qwell.train(Counted, env_args={"length": 400}, steps=1000)
    assert "not compared" in agent.verdict or "Too little" in agent.verdict


def test_baselines_that_the_budget_left_out_are_not_claimed_beaten():
    class Guess(Simulator):
        observation_space, action_space = map(gymnasium.spaces.Discrete, (2, 10))
        length = 200

        def see(self):
            return self.age % 2

        def step(self, action):
            right = action == self.see()
            return super().step(int(right))

    agent = qwell.train(Guess, steps=4000)
    assert "beats every" not in agent.verdict
    assert 0 < len(agent.baselines) < 11


def test_a_baseline_that_outlasts_the_agent_is_played_to_its_end():
    class CashOut(Simulator):
        observation_space = gymnasium.spaces.Discrete(1)

        def see(self):
            return 0

        def step(self, action):
            self.age += 1
            return 0, 10.0 if action else 0.05, bool(action) or self.age == 600, False, {}

    assert "worse than “always 0”: 10 against 30" in qwell.train(CashOut, steps=12_000).verdict


def test_the_optimal_taxi_is_called_optimal():
    qwell.solve("Taxi-v4", out="run")
    qwell.write_report("run", seed=1)
    assert "every action watched was optimal" in page_of("run")


def test_a_report_on_another_task_names_it(cli):
    qwell.train("FrozenLake-v1", steps=2000, out="run")
    assert "Scored on" not in page_of("run")
    (reported,) = cli("report run --json --max-episode-steps 3").json["runs"]
    assert (reported["mean_return"], reported["scored_on"]) == (
        0,
        "FrozenLake-v1 with max_episode_steps=3",
    )
    cli("report run --env-args is_slippery=False")
    assert "FrozenLake-v1 with is_slippery=False" in page_of("run")


def test_a_rule_is_refused_on_a_study(one_core):
    qwell.compare("qwell/Corridor-v0", ["auto", "sarsa"], seeds=1, steps=400, out="study")
    with pytest.raises(qwell.InputError, match="rule does not apply to a study"):
        qwell.write_report("study", rule=lambda seen: 0)


def test_an_attribute_p_that_is_no_model_costs_no_finding():
    class WithCovariance(Savings):
        P = np.eye(21)

    findings = [
        qwell.train(env, gamma=0.5, steps=6000).findings for env in (Savings, WithCovariance)
    ]
    assert findings[0] == findings[1] != []


def test_a_baseline_that_breaks_the_simulator_costs_only_itself():
    class Fragile(Simulator):
        trained = False

        def step(self, action):
            if Fragile.trained and not action:
                raise RuntimeError("stalled")
            return super().step(action)

    def mark(progress):
        Fragile.trained = progress.step >= 4000

    agent = qwell.train(Fragile, algo="q-learning", bins=2, steps=4000, callback=mark)
    assert [each.name for each in agent.baselines] == ["always 1"]
    assert {"crash", "one-action"} <= {finding.kind for finding in agent.findings}


def test_values_far_from_the_returns_are_a_finding_on_either_side():
    env = lambda: gymnasium.wrappers.TransformReward(Simulator(), lambda reward: 1.0)  # noqa: E731
    agent = qwell.train(env, algo="q-learning", learning_rate=1e-4, bins=2, steps=2000)
    assert "underestimation" in {finding.kind for finding in agent.findings}
