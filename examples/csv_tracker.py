"""An experiment tracker, through the event hook. Put your tracker's own calls where this writes rows."""

import csv

import kdkit


@kdkit.hookimpl
def kdkit_event(event: kdkit.Event) -> None:
    if event.kind not in ("run_started", "epoch"):
        return
    # A run that resumes announces its earlier epochs again, so each start begins the file afresh.
    with (event.run / "tracked.csv").open("a" if event.kind == "epoch" else "w", encoding="utf-8", newline="") as file:
        if event.kind == "epoch":
            values = dict(event.values)
            model, epoch = values.pop("model"), values.pop("epoch")
            csv.writer(file).writerows([model, epoch, name, value] for name, value in values.items())
