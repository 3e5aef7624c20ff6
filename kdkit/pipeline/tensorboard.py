"""Logs for TensorBoard: a folder for each model, so that it draws them on the same charts."""

import json
import shutil
from contextlib import closing
from itertools import groupby

from kdkit.pipeline.run_folder import RunFolder


class TensorBoard:
    def __init__(self, folder: RunFolder, model: str) -> None:
        from lightning_fabric.loggers import TensorBoardLogger

        shutil.rmtree(folder.tensorboard / model, ignore_errors=True)  # a resumed training replays its earlier epochs
        self._logger = TensorBoardLogger(folder.tensorboard, name=model, version="", default_hp_metric=False)

    def log(self, record: dict[str, float]) -> None:
        self._logger.log_metrics(
            {key: record[key] for key in record if key not in ("epoch", "model")}, int(record["epoch"])
        )

    def close(self) -> None:
        self._logger.finalize("success")


def replay_into_tensorboard(folder: RunFolder) -> None:
    for model, records in groupby(
        map(json.loads, folder.metrics.read_bytes().splitlines()), lambda record: record["model"]
    ):
        with closing(TensorBoard(folder, model)) as board:
            for record in records:
                board.log(record)
