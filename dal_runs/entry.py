"""What dal.py's `package()` returns: the full command, and the names that `dal.NAME` forwards to.

A module is imported only when one of its names is asked for.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

from dal_runs.application import application

APPLICATION_NAMES = ("Classifier", "Table", "class_name", "learn")
MOVED = dict(  # names that dal.py had in 0.3.1, by the module that has them now
    application="application",
    cache="cached save",
    command="COMMANDS command_line parser",
    data="RawTexts load_corpus load_glove parse_examples prepare strings study_for",
    fingerprints="SEAMS load_function own_functions own_parts with_own_code",
    folders="Run departures method_name open_run read_config read_rows run_folder",
    methods="Context OwnModel method_of own_learner",
    models="SUFFIXES load_model restore save_model state",
    older_formats="EARLIER",
    older_names="help_text kind search_key",
    ranks="from_first_rank join_ranks",
    report="introduction round_line say summary",
    runner="choose_backend plan run_all simulate",
    search="draw_trial search_summary trial",
    seeding="all_seeded",
    selections="own_score",
    settings="FLAGS LISTS NEUTRAL OWN_TEXTS Settings checked configure read_settings stored_settings",
    simulation="resume simulation",
    stability="settling",
    vectors="read_vectors vector_lines",
    workers="advance finish",
)
RENAMED = dict(
    Apart="dal.ParallelLstm",
    Watch="dal_runs.report.RoundPrinter",
    as_begun="dal_runs.older_formats.resume_with_old_preset",
    assist="dal_runs.workers.work_for_parent",
    assistants="dal_runs.workers.workers",
    begun="dal_runs.folders.stored_configs",
    coherent="dal_runs.settings.checked_together",
    essence="dal_runs.fingerprints.fingerprint",
    installed="dal_runs.fingerprints.is_library",
    known_scores="dal_runs.folders.acquisition_digest",
    spelt="dal_runs.older_formats.as_flag",
    spread="dal.parallel_map",
)
HOMES = {name: f"dal_runs.{module}.{name}" for module, names in MOVED.items() for name in names.split()}
HOMES |= RENAMED
NAMES = {*APPLICATION_NAMES, *HOMES}


def find(name: str) -> Any:
    """What one of the NAMES stands for."""
    if name in APPLICATION_NAMES:
        return getattr(application(), name)
    module, _, attribute = HOMES[name].rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def main(argv: Sequence[str] | None) -> int:
    from dal_runs import command

    return command.main(argv)
