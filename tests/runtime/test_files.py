import json

import pytest
import safetensors.torch
import torch

from graphtraj import Forecaster, Nowcaster, Tracker
from graphtraj.runtime.errors import InputError, MissingExtraError, import_extra
from graphtraj.runtime.files import atomic_path, check_output
from graphtraj.runtime.model_files import load_model, save_model


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "out") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def test_an_input_under_another_name_is_no_output(tmp_path):
    (tmp_path / "in").write_text("")
    (tmp_path / "link").symlink_to(tmp_path / "in")
    for path, message in [
        ("link", "is an input"),
        (".", "is a folder"),
        ("in/out", "cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            check_output(tmp_path / path, [None, tmp_path / "in"])


def test_model_files_that_cannot_be_used_are_named(tmp_path):
    path, weights = tmp_path / "model", {"w": torch.ones(300)}
    save_model(path, "track", {"k": 5}, weights)
    assert load_model(path, "track")[0] == {"k": 5}
    with pytest.raises(InputError, match="for the task 'track', not 'nowcast'"):
        load_model(path, "nowcast")
    newer = {"graphtraj": json.dumps({"format": 2, "task": "track", "settings": {}})}
    for content, message in [
        (path.read_bytes()[:-9], "damaged"),
        (b"", "damaged"),
        (safetensors.torch.save(weights), "not written by graphtraj"),
        (safetensors.torch.save(weights, newer), "format 2, newer than 1"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            load_model(path, "track")


def test_a_missing_extra_names_its_command():
    with pytest.raises(MissingExtraError, match=r"-m pip install 'trackeval>=1\.3'$"):
        import_extra("not_installed", "scores")


def test_a_replaced_file_stays_private(tmp_path):
    (tmp_path / "out").touch(0o600)
    with atomic_path(tmp_path / "out") as scratch:
        scratch.write_text("new")
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("pipeline", [Tracker, Forecaster, Nowcaster])
def test_every_task_names_a_changed_byte_and_the_other_tasks(tmp_path, pipeline):
    path = tmp_path / "model"
    pipeline.load().save(path)
    for other in {Tracker, Forecaster, Nowcaster} - {pipeline}:
        with pytest.raises(InputError, match="is for the task"):
            other.load(path)
    content = bytearray(path.read_bytes())
    content[-999] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        pipeline.load(path)


@pytest.mark.parametrize("name", ["channels", "num_steps"])
def test_a_model_file_that_declares_a_huge_network_allocates_nothing(tmp_path, name):
    save_model(tmp_path / "model", "track", {"hierarchy": {name: 10**9}}, {"w": torch.ones(3)})
    with pytest.raises(InputError, match="is damaged"):
        Tracker.load(tmp_path / "model")
