"""The settings that only simulations have, and which settings can change a run's rows."""

from dataclasses import dataclass, replace
from typing import Any

import dal
from dal import Values, require, setting
from dal_text.settings import FileSettings, Settings

# These change no result, or only through the data, which has a digest of its own.
NEUTRAL = {"rounds", "jobs", "blocks", "out", "data_dir", "test_file", "stratify"}
NEUTRAL |= FileSettings.__annotations__.keys()


@dataclass(frozen=True)
class RunSettings(Settings):
    """Protocols and processes."""

    stop: bool = setting(False, "end early once the predictions have settled")
    label_noise: float = setting(0.0, "how often the oracle gives a wrong class", below=1)
    test_file: str = setting("", "the test set of a --dataset that is a file; else a tenth of that is tested")
    stratify: bool = setting(False, "split a file by class (on for your own texts)")
    jobs: int = setting(0, "runs at a time; 0 for one to a core, or one on a GPU")


def configure(command: str = "simulate", /, **given: Any) -> RunSettings:
    is_file = given.get("dataset", "demo") not in ("demo", *dal.CORPORA)
    require(is_file or not given.get("test_file"), "--test-file goes with a training file as --dataset")
    return RunSettings.of(command, **dict(stratify=is_file) | given)


def departures(s: RunSettings) -> Values:
    """Each setting that can change this run's rows, and is not at its default."""
    warms_up = s.shortlists and s.init < s.warm_up
    s = replace(s, device=s.device.partition(":")[0], race=s.races, warm_up=s.warm_up if warms_up else 0)
    changed = s.plain().items() - RunSettings().plain().items()
    return {name: value for name, value in changed if name not in NEUTRAL}
