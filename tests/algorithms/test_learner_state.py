from algorithms.tiny import start, tiny


def test_the_running_average_is_what_is_evaluated_where_there_is_one():
    plain, averaging = (start(tiny(average_over=steps))[0] for steps in (0, 100))
    assert plain.averaged["weights"] is plain.parameters["weights"]
    assert averaging.averaged["weights"] is averaging.average
