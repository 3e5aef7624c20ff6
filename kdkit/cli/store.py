"""The command that lists and tidies the store."""

from dataclasses import asdict
from typing import Annotated, Any

from rich.filesize import decimal
from typer import Option

from kdkit.cli import tables
from kdkit.cli.arguments import Json
from kdkit.errors import KdkitError, suggest
from kdkit.store.entries import KINDS, Store


def store(
    kind: Annotated[str | None, Option(help="Only data, models, outputs, scores or scratch.")] = None,
    unused: Annotated[float, Option(metavar="DAYS", min=0, help="Only what no run has used for this long.")] = 0,
    delete: Annotated[bool, Option("--delete", help="Delete what is listed. Finished runs lose nothing.")] = False,
    as_json: Json = False,
) -> None:
    """List the store's entries, or delete them."""
    if kind not in (None, *KINDS):
        raise KdkitError(f"--kind: {suggest(kind, KINDS)}")
    shelf = Store()
    listings = [item for item in shelf.listings() if kind in (None, item.kind) and item.days_unused >= unused]
    if delete:
        listings = [item for item in listings if shelf.remove(item)]

    def render(report: dict[str, Any]) -> None:
        # A teacher's views are many entries, but one thing to a person.
        groups: dict[tuple[str, ...], list[Any]] = {}
        for item in listings:
            label = item.label + ("" if item.finished else ", unfinished")
            groups.setdefault((item.kind, item.key[:8], label), []).append(item)
        rows = (
            [*group, len(items), decimal(sum(i.bytes for i in items)), f"{min(i.days_unused for i in items):.1f}"]
            for group, items in groups.items()
        )
        if groups:
            tables.print_table(["kind", "key", "what", "entries", "size", "days unused"], rows, words=3)
        print(f"{'Deleted ' if delete else ''}{len(listings)} entries, {decimal(report['bytes'])}, in {shelf.root}")

    report = {"store": str(shelf.root), "deleted": delete, "bytes": sum(item.bytes for item in listings)}
    tables.show(report | {"entries": list(map(asdict, listings))}, as_json, render)
