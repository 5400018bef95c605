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
        "capitals are for the reader to fill in."
    )


class Diagnosis(Model):
    """Why a binding does or does not carry a guest's traffic."""

    binding_id: str = Field(description="The binding.")
    fault: HopName | None = Field(description="The first hop that failed.")
    hops: list[Hop] = Field(description="Every hop, in order.")
    operating_status: Annotated[OperatingStatus, Since("1.1")] = Field(
        description="The binding's: what health checks and real connections "
        "have shown lately, where the hops show what is so now."
    )
    operating_status_detail: Annotated[str, Since("1.1")] = Field(
        description="Why it has that operating status."
    )
