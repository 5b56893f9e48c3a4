"""Reading the TOML files that people write."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from taylorpg.errors import SettingError
from taylorpg.settings.fields import AUTO, SAC
from taylorpg.settings.groups import FIXING_SETTINGS

MAX_BYTES = 2**20


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SettingError(f"{path} is over 1 MiB, too large for a file of settings. Check the path.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise SettingError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise SettingError(
            f'{path} is not valid TOML: {error}. Write lines such as gamma = 0.99 or env = "Hopper-v5", '
            "with straight quotes and plain spaces, and Windows paths in 'single quotes'."
        ) from error


def setting_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """`table` with keys spelt like flags (gamma-prime) respelt as settings (gamma_prime)."""
    result: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name in result:
            raise SettingError(f"{name} is given twice, with a hyphen and with an underscore. Keep one.")
        result[name] = value
    return result


def with_overrides(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`overrides` laid over `base`. Tables go key by key, and a fixed discount replaces "auto"."""
    merged = {**base, **overrides}
    if base.get("gamma") == AUTO and "gamma" not in overrides and overrides.keys() & FIXING_SETTINGS:
        del merged["gamma"]
    for name in ("env_kwargs", "constants", "limits"):
        if isinstance(base.get(name), Mapping) and isinstance(overrides.get(name), Mapping):
            merged[name] = {**base[name], **overrides[name]}
    # A run's file has every constant of its own learner, which would leave nothing of another.
    if "constants" in base and _learner_of(merged | dict(base)) != _learner_of(merged):
        merged["constants"] = overrides.get("constants", {})
    return merged


def _learner_of(values: Mapping[str, Any]) -> Any:
    return SAC if values.get("algo") == SAC else values.get("learner")
