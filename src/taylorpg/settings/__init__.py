"""Every setting of a run. The flags, the TOML keys and the arguments of `train` all come from here."""

from taylorpg.settings.constants import Constants, HorizonConstants, LearnerConstants, SacConstants
from taylorpg.settings.fields import AUTO, SAC
from taylorpg.settings.flat import FIELDS, Settings
from taylorpg.settings.groups import (
    USUAL_LOG_STD,
    DiscountSettings,
    NetworkSettings,
    OptimiserSettings,
    RunSettings,
    TaskSettings,
)

HORIZON_STEPS = 400_000
"""How long `horizon` plays, by default."""

__all__ = [
    "AUTO",
    "FIELDS",
    "HORIZON_STEPS",
    "SAC",
    "USUAL_LOG_STD",
    "Constants",
    "DiscountSettings",
    "HorizonConstants",
    "LearnerConstants",
    "NetworkSettings",
    "OptimiserSettings",
    "RunSettings",
    "SacConstants",
    "Settings",
    "TaskSettings",
]
