import pytest

import qwell


def test_a_folder_that_is_no_run_is_not_resumed(tmp_path):
    with pytest.raises(qwell.InputError, match="not a run folder"):
        qwell.resume(tmp_path)


def test_a_setting_that_shapes_learning_cannot_change_in_mid_run(tmp_path):
    with pytest.raises(qwell.InputError, match="gamma cannot change"):
        qwell.resume(tmp_path, gamma=0.5)
