"""Opening a MOREC job's data and models, as the trainer would."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from gen_sweep.algorithms.morec.config import MorecConfig
from gen_sweep.algorithms.morec.model.stages import Models, obtain_models
from gen_sweep.algorithms.morec.train import Trainer


class Job(NamedTuple):
    config: MorecConfig
    trainer: Trainer
    models: Models


def config_of(folder: Path, **changes: Any) -> MorecConfig:
    settings = json.loads((folder / "config.json").read_text()) | {"output_dir": folder} | changes
    for name, value in settings.items():
        if isinstance(value, list):
            settings[name] = tuple(value)
        elif value and (name == "dataset" or name.endswith(("_path", "_from"))):
            settings[name] = Path(value)
    return MorecConfig(**settings)


def open_job(config: MorecConfig) -> Job:
    """Models that are missing get trained."""
    trainer = Trainer(config, seeds=1)
    data = trainer.data
    device = data.rows.device
    return Job(
        config, trainer, obtain_models(config, data, trainer.data_id, config.output_dir, device)
    )
