"""What each command asks of a session, and prints. A command's docstring is its help."""

import csv
import io
import signal
import sys
from argparse import Namespace
from collections.abc import Iterable

from dal import printable, require
from dal_label import predictions
from dal_label.session import Session, current
from dal_label.store import folder
from dal_label.store.settings import Options
from dal_label.ui import lines
from dal_label.ui.console import Console, say
from dal_label.ui.terminal import Terminal
from dal_text.files.source import each
from dal_text.files.spelling import counted
from dal_text.messages import remark
from dal_text.tables import as_text


def label(args: Namespace, options: Options) -> None:
    if args.web:
        return label_in_browser(args, options)
    with Session.open(args.out, args.file, options, Console()) as session:
        if args.sheet:
            label_in_sheet(session, args.workbook, args.suggest)
        else:
            label_in_terminal(session)


def label_in_browser(args: Namespace, options: Options) -> None:
    from dal_label.ui.web import server  # the other commands start sooner without Flask

    require(not args.sheet, "--web writes no sheet: leave out --sheet and --workbook, or --web")
    with Session.open(args.out, args.file, options, Console()) as session:
        server.serve(session)
        if session.status().training:
            say("Every answer is saved. The last training is ending, unless you press Ctrl+C again.")
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # torch aborts if Python winds down around its work
    say_where_to_go_on(session)


def train(session: Session, from_names: bool = False, always_say: bool = False) -> None:
    trained = session.learning.train(from_names)
    status = session.status()
    if status.screening:
        say(f"{lines.of_finds(status.screening)} {lines.advice(status)}")
    elif status.names:
        if status.has_model and (trained or always_say):
            say(lines.basis(status.names, status.taught))
    elif trained or (always_say and status.trainable):
        line = f"{'Trained on' if trained else 'The model has learnt from'} {status.taught:,} labels."
        settling = trained.settling if trained else status.settling
        say(f"{line} {lines.advice(status)}" if settling else line)


def label_in_terminal(session: Session) -> None:
    terminal = Terminal(session)
    terminal.ask([item for item in session.texts.disputes() if not item.audited])
    train(session, always_say=not terminal.finished)
    while not terminal.finished:
        session.learning.choose()
        batch = session.answers.next_batch()
        if not batch:
            if not session.wanted:  # a screening has offered these again already
                terminal.ask([item for item in session.texts.put_aside() if not item.audited])
                train(session)
            say(lines.at_the_end(session.status()))
            break
        terminal.ask(batch, offered=True)
        train(session, from_names=not terminal.finished)
    say_where_to_go_on(session)


def label_in_sheet(session: Session, workbook: bool, suggest: bool | None) -> None:
    waiting = session.sheets.waiting()
    needs_model = session.sheets.suggests(suggest) or session.status().taught > 0
    train(session, from_names=needs_model and not waiting, always_say=not waiting)
    if waiting:
        say(f"{waiting} has no answers yet: fill in its `label` column and save it, or delete it.")
        return
    sheet = session.sheets.write_batch(workbook, suggest)
    status = session.status()
    say(lines.fill_in(sheet, status) if sheet else lines.at_the_end(status))
    if not sheet or not status.trainable:
        say_where_to_go_on(session)
    elif not status.label_more:
        say("Or stop here, and leave that sheet blank: `report` has the numbers, and `predict` the labels.")


def say_where_to_go_on(session: Session) -> None:
    status = session.status()
    if status.names:
        say("Run this again to go on. Until two classes have labels, `predict` goes by the classes' names.")
    elif status.trainable:
        say(f"The answers and the model are in {session.folder}. Run this again to go on, or use `predict`.")
    else:
        say("There is no model yet: it needs labels of two classes.")


def audit(args: Namespace, options: Options) -> None:
    """Label a random sample of the unlabelled texts. It is never trained on, so `report` can test on it."""
    require(args.size is None or args.size > 0, f"--size is {args.size}: give at least 1")
    with Session.open(args.out, args.file, options, Console(), for_audit=True) as session:
        session.audit.draw(args.size)
        if not args.sheet:
            Terminal(session, auditing=True).ask(session.audit.batch())
        elif sheet := session.sheets.write_audit(args.workbook):
            say(lines.fill_in(sheet, session.status()))
        status = session.status()
    line = f"{status.audit_labelled:,} of the audit's {counted(status.audit_size, 'text')} have a label."
    if status.audit_labelled:
        line += " `report` gives the accuracy, and a greater --size adds texts."
    say(line)


def report(args: Namespace, options: Options) -> None:
    """Whether to label more, the size of each class, accuracy on the audit or a file, and doubtful labels."""
    require(args.doubts >= 0, f"--doubts is {args.doubts}: give 0 or more")
    for path in each(args.file) if args.file else ():
        require(path.exists(), f"{path} is not a file or a folder: check the path")
    with Session.resume(args.out, args.file, options, Console(results=False)) as session:
        require(session.writable or not args.sheet, f"{args.out} is in use or read-only: leave out --sheet")
        found = session.results.report(args.file, args.doubts)
        for line in lines.flat(lines.of_report(found, session.status())):
            say(line)
        if args.sheet:
            sheet = session.sheets.write_review(found.doubts, args.workbook)
            say(lines.fill_in(sheet, session.status()) if sheet else "No label is in doubt, so no sheet.")


def rename(args: Namespace, options: Options) -> None:
    """Give classes a new name; if that is a class already, they merge. Your file and sheets are unchanged."""
    *old, new = args.names
    with Session.answers_only(args.out, Console()) as session:
        done = session.answers.rename(old, new)
    names = ", ".join(map(repr, done.old))
    verb = "merged into" if done.merged else "renamed"
    say(f"{names} {verb} {done.new!r}, with {counted(done.labels, 'label')}. The next command trains again.")


def predict(args: Namespace, options: Options) -> None:
    """The file's columns, then the class, its probability, and the entropy of the passes' mean, in nats."""
    log = folder.read_only(args.out)
    reading = folder.reading_of(args.file, options.reading, log)
    table = folder.open_table(args.file, reading, log, options.classes)
    if args.output:
        predictions.check_output(args.output, table, log)
    table.scan()  # a bad row, like a bad name for the output, is refused before any work
    folder.remark_on_reading(table, log)
    model, job = current(args.out, args.file, options, Console(results=False))
    fix = "label texts of at least two classes, or give --answers for your own labels"
    require(model or args.answers or args.included, f"{args.out} has no model yet: {fix}")
    if model and job.rests_on_names():
        remark(lines.basis(len(set(job.log.declared)), len(job.taught())))
    labelled = predictions.Labelled(table, table.every_row(), job, args.included)
    if args.output:
        labelled.save(args.output, model, args.answers)
        remark(f"The {'included texts' if args.included else 'predictions'} are in {args.output}.")
    else:
        print_rows(labelled.rows(model, args.answers))
    if model and not args.included and (comparison := predictions.compared(table, model, job)):
        for line in lines.of_comparison(*comparison):
            remark(line)


def print_rows(rows: Iterable[list[str]]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    safe = printable if sys.stdout.isatty() else str
    csv.writer(sys.stdout).writerows([as_text(safe(cell)) for cell in row] for row in rows)
