"""Lets runs that an earlier release began go on as that release would have."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from dal import PRESETS, Values, flag, note
from dal_runs.folders import stored_configs
from dal_runs.settings import FLAGS, OWN_TEXTS, Settings

EARLIER: dict[int, Values] = {  # what `fast` and OWN_TEXTS were before each format, the latest first
    4: dict(old_linear=True),
    3: dict(passes=16, window=0, warm_up_scores=True) | {name: getattr(Settings, name) for name in OWN_TEXTS},
    2: dict(warm_up=0),
}


def as_flag(name: str, value: Any) -> str:
    """A setting as one types it, such as `--passes 16` or `--no-race`."""
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    return f"{flag(name)} {value}"


def resume_with_old_preset(runs: list[Settings], given: Values) -> list[Settings]:
    """The runs under the preset, today's or an earlier release's, of which most are stored."""
    implied = {*PRESETS[runs[0].preset], *OWN_TEXTS, "old_linear"} - given.keys()
    chosen, most = runs, len(stored_configs(runs))
    earlier = runs
    for added_in, values in EARLIER.items():
        earlier = [replace(s, **{name: values[name] for name in values.keys() & implied}) for s in earlier]
        count = sum(config["format"] < added_in for config in stored_configs(earlier))
        if count > most:
            chosen, most = earlier, count
    if chosen is not runs:
        old = chosen[0].plain()
        flags = [as_flag(name, old[name]) for name in FLAGS if old[name] != getattr(runs[0], name)]
        note(f"An earlier dal began these runs, so they go on with {' '.join(flags)}.")
    return chosen
