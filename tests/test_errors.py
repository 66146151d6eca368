import pytest

from qwell.errors import InputError, import_extra, suggestion


def test_a_near_name_is_suggested_whatever_its_case():
    assert suggestion("RAINBO", ["dqn", "Rainbow"], "Other advice.") == " Did you mean Rainbow?"
    assert suggestion("xyz", ["dqn"], "Other advice.") == " Other advice."


def test_a_missing_package_names_its_extra():
    with pytest.raises(InputError, match=r"Flying needs the 'wings' extra"):
        import_extra("no_such_package", "wings", "Flying")
