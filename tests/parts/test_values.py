import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qwell.maths import policies
from qwell.parts.values import QUANTILE_SMOOTHING, Categorical, Quantile, Scalar, Units

UNITS = Units(*np.float32([1, 1, -2, 2]))


@jax.jit
def project(mass, reward, discount):
    logits = jax.numpy.log(mass)[None, None]
    return Categorical(5).backup(reward[None], discount[None], logits, np.ones((1, 1)), UNITS)[0]


def projected(mass, reward, discount):
    return np.asarray(project(*map(np.float32, (mass, reward, discount))))


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (1, 1, [0, 0, 0, 1, 0]),
        (0.25, 1, [0, 0, 0.75, 0.25, 0]),
        (9, 1, [0, 0, 0, 0, 1]),
        (-9, 1, [1, 0, 0, 0, 0]),
        (-1, 0, [0, 1, 0, 0, 0]),
    ],
)
def test_categorical_mass_on_an_atom_between_two_or_clipped(reward, discount, expected):
    assert projected([0, 0, 1, 0, 0], reward, discount) == pytest.approx(expected, abs=1e-6)


@given(st.lists(st.floats(0.01, 1), min_size=5, max_size=5), st.floats(-3, 3), st.floats(0, 1))
def test_categorical_projection_agrees_with_a_naive_one(weights, reward, discount):
    mass, support = np.divide(weights, sum(weights)), np.linspace(-2, 2, 5)
    moved = np.clip(reward + discount * support, -2, 2)
    expected = [(mass * np.maximum(1 - abs(moved - atom), 0)).sum() for atom in support]
    assert projected(mass, reward, discount) == pytest.approx(expected, abs=1e-5)


def test_a_terminal_state_with_no_legal_action_keeps_its_mass():
    policy = jax.jit(policies.greedy)(np.zeros((1, 2)), np.zeros((1, 2), bool))
    target = jax.jit(Categorical(5).backup)(
        np.ones(1), np.zeros(1), np.zeros((1, 2, 5)), policy, UNITS
    )
    assert np.asarray(target)[0] == pytest.approx([0, 0, 0, 1, 0])


def test_quantile_loss_and_slope_agree_with_the_papers_formula():
    outputs, target = np.random.default_rng(0).normal(0, 0.05, (2, 6, 8)).astype(np.float32)

    def naive(outputs):
        error, width = target[:, None, :] - outputs[:, :, None], QUANTILE_SMOOTHING
        huber = jax.numpy.where(abs(error) < width, error**2 / 2, width * (abs(error) - width / 2))
        return (
            (abs((np.arange(8)[:, None] + 0.5) / 8 - (error < 0)) * huber / width)
            .mean((1, 2))
            .sum()
        )

    ours = jax.jit(jax.value_and_grad(lambda x: Quantile(8).loss(x, target, UNITS)[0].sum()))(
        outputs
    )
    for found, expected in zip(ours, jax.jit(jax.value_and_grad(naive))(outputs), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_huber_is_square_near_the_target_and_straight_beyond():
    losses, errors = jax.jit(Scalar(penalty="huber").loss)(
        np.array([[1.0], [-6.0]]), np.zeros((2, 1)), UNITS
    )
    assert (losses.tolist(), errors.tolist()) == ([0.5, 10], [1, 6])
