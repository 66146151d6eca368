import jax.numpy as jnp
import numpy as np

from qwell.maths.cells import finest_grid, has_few_states, is_noise, row_numbers


def test_a_grid_keeps_steps_apart_ignores_noise_and_has_room_for_what_it_has_not_seen():
    rng = np.random.default_rng(0)
    place = np.cumsum(rng.choice([-1, 1], 2000)).clip(-20, 20) / 7
    rows = np.float32(np.column_stack([place, rng.random(2000), np.zeros(2000)]))
    grid = finest_grid(rows, declared_ranges=np.array([np.inf, 1, 1]))
    assert len(set(grid.keys(rows).tolist())) == len(set(place))
    assert not set(grid.keys(rows + np.float32([0, 0, 1])).tolist()) & set(grid.keys(rows).tolist())
    assert np.array_equal(grid.keys(jnp.asarray(rows)), grid.keys(rows))


def test_a_gauge_that_jumps_by_rule_is_not_noise():
    rng = np.random.default_rng(0)
    stages = np.resize([0, 1, 3, 2], 3000) + rng.normal(0, 0.05, 3000)
    assert abs(np.corrcoef(stages[1:], stages[:-1])[0, 1]) < 0.3
    assert not is_noise(stages)
    assert is_noise(rng.permutation(stages))
    assert is_noise(rng.random(200))


def test_equal_rows_get_equal_numbers():
    first, second, third = row_numbers(np.array([[1, 2], [2, 1], [1, 2]]))
    assert first == third != second
    assert has_few_states(np.tile(np.eye(3), (10, 1)))
    assert not has_few_states(np.eye(30))
