import csv
from pathlib import Path

import pytest
from conftest import Vit, make_photos
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_tensorboard_reads_the_figures_once_even_after_a_resume(vit: Vit) -> None:
    make_photos(["a", "b"], 30)
    command = ("train", "photos", "--config", "tiny.yaml", "--set", "train.save_steps=7", "--out", "run", "--resume")
    vit(*command)
    Path("run/final.pt").unlink()
    vit(*command)
    events = EventAccumulator("run").Reload()
    rows = list(csv.DictReader(Path("run/metrics.csv").read_text().splitlines()))
    for name in ("train_loss", "eval_accuracy", "lr"):
        expected = [(int(row["step"]), pytest.approx(float(row[name]), rel=1e-5)) for row in rows if row[name]]
        assert len(expected) > 5
        assert [(event.step, event.value) for event in events.Scalars(name.replace("_", "/"))] == expected
