"""Reading the units in etc/systemd."""

import configparser
import pathlib

DIRECTORY = pathlib.Path(__file__).parents[2] / "etc/systemd"


def service_settings(part: str) -> dict[str, str]:
    """Return the [Service] section of ``channelsvc-PART.service``."""
    unit = configparser.RawConfigParser()
    unit.optionxform = str  # type: ignore[assignment,method-assign]
    unit.read_string((DIRECTORY / f"channelsvc-{part}.service").read_text())
    return dict(unit["Service"])
