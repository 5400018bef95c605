"""A diagnosis: the result of checking each hop from a guest to a backend."""

from typing import Annotated, Literal

from pydantic import Field

from channelsvc.model.base import Model, Since
from channelsvc.model.operating_status import OperatingStatus

HopName = Literal[
    "sharing",
    "approval",
    "binding",
    "agent",
    "site",
    "listener",
    "route",
    "security_group",
    "identity",
    "limits",
    "backend_name",
    "backend_connection",
    "backend_tls",
]
Result = Literal["passed", "warning", "failed", "unchecked", "not_applicable"]


class Hop(Model):
    """One step on the path from a guest to a backend."""

    name: HopName = Field(description="Which step it is.")
    result: Result = Field(
        description="With warning, some traffic may fail here. With "
        "unchecked, nothing is known."
    )
    detail: str = Field(description="What was found, or why nothing was.")
    remedy: str = Field(description="What to do, and who can; may be empty.")
    command: str = Field(
        description="The remedy for a POSIX shell; may be empty. Words in "
        "capitals are for the reader to fill in. From microversion 1.1, it is "
        "empty unless the caller may run it."
    )


class Summary(Model):
    """How many hops have each result, those that do not apply left out."""

    failed: int = Field(description="Hops that failed.")
    warnings: int = Field(description="Hops where some traffic may fail.")
    unchecked: int = Field(description="Hops of which nothing is known.")
    passed: int = Field(description="Hops that passed.")


class Diagnosis(Model):
    """Why a binding does or does not carry a guest's traffic."""

    binding_id: str = Field(description="The binding.")
    fault: HopName | None = Field(description="The first hop that failed.")
    summary: Annotated[Summary, Since("1.1")] = Field(
        description="With no fault, all is well only if there are no "
        "warnings and no unchecked hops."
    )
    hops: list[Hop] = Field(description="Every hop, in order.")
    operating_status: Annotated[OperatingStatus, Since("1.1")] = Field(
        description="The binding's: what health checks and real connections "
        "have shown lately, where the hops show what is so now."
    )
    operating_status_detail: Annotated[str, Since("1.1")] = Field(
        description="Why it has that operating status."
    )
