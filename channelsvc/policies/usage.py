"""Who may see usage. The project is the one that it is counted for."""

from channelsvc.policies import base

RULES = base.Defaults()

SHOW = RULES.add(
    "usage:show",
    base.READER,
    "List a project's connections and bytes, by channel and day.",
    "GET /usage",
)
LIST_ALL_PROJECTS = RULES.add(
    "usage:list_all_projects",
    base.ADMIN,
    "List the usage of every project.",
    "GET /usage",
)
