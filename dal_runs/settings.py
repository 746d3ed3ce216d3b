"""The settings that only simulations have, and which settings can change a run's rows."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import dal
from dal import Values, require, setting
from dal_text.settings import FileSettings, Settings

# These change no result, or only through the data, which has a digest of its own.
NEUTRAL = {"rounds", "jobs", "blocks", "out", "data_dir", "test_file", "stratify"}
NEUTRAL |= FileSettings.__annotations__.keys()
SINGLE = ("seed", "rounds", "device", "backend", "precision", "blocks")
OF_THE_METHOD = [spec.name for spec in fields(dal.Beyond) if spec.name not in SINGLE]
OF_THE_METHOD += ["vectors", "tokeniser", "encoder", "calibrate", "balance", "names", "label_noise"]
WITHOUT_PASSES = ("random", "cover", *dal.FROM_FEATURES)
ALWAYS_SHOWN = {"acq", "learner", "loop", "posterior", "seed"}  # in a run's name


@dataclass(frozen=True)
class RunSettings(Settings):
    """Protocols and processes."""

    stop: bool = setting(False, "end early once the predictions have settled")
    names: bool = setting(False, "the teacher also learns from the classes' names")
    label_noise: float = setting(0.0, "how often the oracle gives a wrong class", below=1)
    test_file: str = setting("", "the test set of a --dataset that is a file; else a tenth of that is tested")
    stratify: bool = setting(False, "split a file by class (on for your own texts)")
    jobs: int = setting(0, "runs at a time; 0 for one to a core, or one on a GPU")

    varied: tuple[str, ...] = field(default=(), compare=False)  # the command's settings with several values

    def plain(self) -> Values:
        return {name: value for name, value in super().plain().items() if name != "varied"}

    @property
    def runs_passes(self) -> bool:
        return bool(self.rounds) and (self.loop == "ceal" or self.acq not in WITHOUT_PASSES)

    @property
    def draws_passes(self) -> bool:
        """Whether it runs as many passes as `passes` says."""
        return self.runs_passes and self.posterior in ("dropout", "bbb")


def configure(command: str = "simulate", /, **given: Any) -> RunSettings:
    is_file = given.get("dataset", "demo") not in ("demo", *dal.CORPORA)
    require(is_file or not given.get("test_file"), "--test-file goes with a training file as --dataset")
    s = RunSettings.of(command, **dict(stratify=is_file) | given)
    require(s.has_teacher or not s.names, "--names needs the teacher of `fast`: leave it out")
    return s


def departures(s: RunSettings) -> Values:
    """Each setting that can change this run's rows, and is not at its default."""
    warms_up = s.shortlists and s.init < s.warm_up
    s = replace(s, device=s.device.partition(":")[0], race=s.races, warm_up=s.warm_up if warms_up else 0)
    changed = s.plain().items() - RunSettings().plain().items()
    return {name: value for name, value in changed if name not in NEUTRAL}


def without_effect(s: RunSettings) -> set[str]:
    """The settings that cannot change this run's rows. A learner of the user's may read any."""
    idle = {  # groups of names, and whether each is without effect
        "passes race": not s.draws_passes,
        "posterior": not s.runs_passes and s.posterior == "softmax",  # it is trained as `dropout` is
        "members": s.posterior != "ensemble",
        "l2 drop_word drop_vector drop_state": s.posterior == "bbb",
        "ceal_delta ceal_decay": s.loop != "ceal",
        "later_share": s.loop not in ("continuous", "head"),
        "refresh": s.loop != "head",
        "shortlist": not s.scores_each,
        "warm_up": not s.shortlists,
        "pool_sample": s.acq == "random" and s.loop != "ceal" and not s.encoder and not s.find,
        "steps": s.epochs,
        "window": not s.linear,
    }
    return {name for names in idle if idle[names] and s.learner == "lstm" for name in names.split()}


def traits(s: RunSettings) -> Values:
    """What sets a run apart from the others of its command, beside its acquisition and learner."""
    names = [name for name in ("loop", "posterior") if getattr(s, name) != getattr(RunSettings, name)]
    names += [name for name in s.varied if name not in ALWAYS_SHOWN]
    return {name: getattr(s, name) for name in names if name not in without_effect(s)}


def unlike_preset(shared: Values, usual: RunSettings) -> list[str]:
    """Those settings of the method that are not the preset's, as in `query=100 (preset: 10)`."""
    names = [name for name in (*OF_THE_METHOD, "rounds") if name in shared.keys() - ALWAYS_SHOWN]
    changed = [name for name in names if str(shared[name]) != str(getattr(usual, name))]
    return [f"{name}={shared[name]} (preset: {getattr(usual, name)})" for name in changed]
