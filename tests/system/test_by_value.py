import functools
import pickle
import textwrap

from qwell.system import by_value


def test_a_cached_function_of_a_script_travels_with_its_settings_and_may_call_itself():
    script = {"__name__": "__main__", "functools": functools}
    source = """
        @functools.lru_cache(maxsize=50, typed=True)
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
    """
    exec(textwrap.dedent(source), script)
    received = pickle.loads(by_value.dumps(script["fibonacci"]))
    assert received(20) == 6765
    assert received.cache_info().misses == 21
    assert received.cache_parameters() == {"maxsize": 50, "typed": True}


def test_a_local_cached_function_travels():
    assert pickle.loads(by_value.dumps(functools.cache(lambda: 7)))() == 7


@functools.cache
def importable():
    return 7


def test_a_cached_function_that_can_be_imported_goes_by_name():
    assert pickle.loads(by_value.dumps(importable)) is importable
