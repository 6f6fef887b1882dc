from contextlib import closing
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from trimtab.runs import folder, tensorboard
from trimtab.runs.record import Record


@pytest.mark.parametrize(
    "torn", [b"", bytes(40), tensorboard.scalars(9, {"x": 0})[:-3]], ids=["whole", "zeros", "cut"]
)
def test_a_tensorboard_that_is_open_follows_a_resume(torn):
    with closing(Record(Path(), {})) as record:
        record.add_metrics({"step": 100, "x": 1})
        checkpoint = record.lengths()
        record.add_metrics({"step": 200, "x": 2, "only_before_the_kill": 0})
        record.add_metrics({"step": 300, "x": 3})
    already_open = EventAccumulator(folder.TENSORBOARD).Reload()
    with Path(folder.TENSORBOARD, tensorboard.FILE_NAME).open("ab") as file:
        file.write(torn)
    with closing(Record(Path(), checkpoint)) as record:
        record.add_metrics({"step": 250, "x": 4})
    for board in (already_open, EventAccumulator(folder.TENSORBOARD)):
        assert [event.step for event in board.Reload().Tensors("x")] == [100, 250]
