"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Recipe = Annotated[str, Argument(metavar="RECIPE", help="A YAML file, or the name of a shipped recipe.")]
Run = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Bundle = Annotated[Path, Argument(metavar="BUNDLE", help="A bundle folder. Its own code is run.")]
Overrides = Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Keys to change.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Host = Annotated[str | None, Option(metavar="USER@BOARD", help="Also check and time it there, over ssh.")]
SshOptions = Annotated[list[str] | None, Option(help="For ssh -o, such as Port=2222; may be repeated.")]
BoardPython = Annotated[str, Option(help="The board's Python.")]
Trust = Annotated[bool, Option("--trust", help="Run the factories and plugin files that the run's recipe names.")]
Plugins = Annotated[list[Path] | None, Option("--plugin", help="A plugin's file or folder; may be repeated.")]
