"""A corpus with its word vectors."""

import pytest
import torch

from dal_runs.data import study_for
from helpers import run, threads, tiny


def test_the_number_of_threads_changes_no_vector():
    with threads(1):
        alone = study_for([tiny()])
    with threads(3):
        shared = study_for([tiny()])
    assert torch.equal(alone.task.table_VD, shared.task.table_VD)


@pytest.mark.parametrize("preset", ["thesis", "fast"])
def test_the_number_of_threads_changes_no_row(preset):
    changes = dict(preset=preset, acq="bald", init=20)
    with threads(1):
        alone = run(**changes, out="alone")
    with threads(3):
        shared = run(**changes, out="shared")
    assert alone == shared != {}
