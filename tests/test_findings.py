from qwell.findings import Finding


def test_a_finding_prints_its_kind_and_message():
    assert str(Finding("collapse", "It fell.")) == "Finding (collapse): It fell."
