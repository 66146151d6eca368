from dataclasses import dataclass

from qwell.system import programs


@dataclass(frozen=True)
class Scale:
    factor: float
    has_user_code: bool = False


def scaled(scale, x):
    return scale.factor * x


def test_equal_arguments_share_a_program_unless_they_hold_the_users_code():
    assert programs.shared(scaled, Scale(2.0)) is programs.shared(scaled, Scale(2.0))
    assert programs.shared(scaled, Scale(3.0))(1.0) == 3
    own = Scale(2.0, has_user_code=True)
    assert programs.shared(scaled, own) is programs.shared(scaled, own)
    assert programs.shared(scaled, own) is not programs.shared(scaled, Scale(2.0, True))


def test_a_users_function_is_traced_anew_each_time():
    constants = [1.0]

    def function(x):
        return x + constants[0]

    def call(function, x):
        return function(x)

    assert programs.shared(call, function)(0.0) == 1
    constants[0] = 2.0
    assert programs.shared(call, function)(0.0) == 2
