"""A model from an earlier run as a teacher."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator
from torch import Tensor, nn

import kdkit


class EarlierRun(kdkit.Teacher):
    """A model that kdkit trained, with its own classes and rendering."""

    name = "run"
    pretrained = True

    class Options(kdkit.Options):
        # Resolved here, so that the weights are fingerprinted and a bundle added later changes nothing.
        path: Annotated[Path, AfterValidator(lambda path: path / "student.safetensors" if path.is_dir() else path)]
        """The run's folder, for its student, or another `.safetensors` file in it."""
        trust: bool = False
        """Run the factories and plugin files that the run's own recipe names."""

    def __init__(self, options: Any, data: kdkit.DataSpec) -> None:
        super().__init__(options, data)
        file = options.path.absolute()
        folder = file.parents[1] if file.parent.name == "teachers" else file.parent
        run = kdkit.SavedRun(folder, trust=options.trust)
        if changed := [key for key, value in run.spec.details.items() if data.details.get(key) != value]:
            raise kdkit.KdkitError(f"{folder} was trained on data that differs in {kdkit.first_few(changed)}")
        self.model = run.network(file.relative_to(folder).with_suffix("").as_posix())
        self.head_layer, self.taps = self.model.head_layer, dict(self.model.taps)
        self.ending, self.output_kind = self.model.ending, self.model.output_kind
        self.classes = run.spec.classes if run.choice("task").component.learns_from_labels else []
        self.rendering = data.rendering_for(self.model.rendering | data.lengths_trained_on(self.model.origin))

    def forward(self, batch: kdkit.Batch) -> kdkit.Output:
        return self.model.forward(batch)

    def fingerprint(self) -> str:
        return str(self.model.fingerprint())

    def bare(self) -> nn.Module:
        return self.model.bare()

    def published_weights(self) -> dict[str, Tensor]:
        """Already loaded; given again so that a new head keeps what fits of the old one."""
        return dict(self.bare().state_dict())
