import json
from pathlib import Path

import pytest

from evalkit.checkpoints.folder import TrainingFolder
from evalkit.errors import InputError
from evalkit.text import digest
from tests.conftest import write


def history(step):
    write("out/checkpoint-20/trainer_state.json", json.dumps({"log_history": [{"step": step, "loss": 1.25}]}))
    return TrainingFolder(Path("out"), {"checkpoint-20": 20}, []).history(20)


@pytest.mark.parametrize("step", [10, 10.0, "10"])
def test_a_step_is_the_same_however_it_is_written(step):
    assert history(step) == digest([[10, "1.25"]])


def test_a_loss_without_a_step_names_the_file():
    with pytest.raises(InputError, match=r"trainer_state\.json: each loss"):
        history(None)
