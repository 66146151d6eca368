import pytest
import report_helpers
from report_helpers import CORRIDOR

import qwell


@pytest.mark.parametrize("as_agent", [True, False])
def test_the_values_are_the_given_policys(as_agent):
    policy = qwell.solve(CORRIDOR) if as_agent else report_helpers.go_right
    values = qwell.predict(CORRIDOR, policy, "monte-carlo", gamma=0.5, steps=500)
    assert [values(3), values(4)] == pytest.approx([0.5, 1], abs=1e-3)


def test_an_unknown_method_is_refused():
    with pytest.raises(qwell.InputError, match="no such prediction method as lstd here"):
        qwell.predict(CORRIDOR, method="lstd", hidden=8)
