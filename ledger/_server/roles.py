"""The sets of roles that an operation or a route may be open to."""

from ledger._domain.actors import Role

Roles = tuple[Role, ...]

AGENTS: Roles = ("agent",)
APPROVERS: Roles = ("approver", "admin")
AUDITORS: Roles = ("auditor", "admin")
ADMINS: Roles = ("admin",)
PEOPLE: Roles = ("approver", "auditor", "admin")
ANYONE: Roles = (*AGENTS, *PEOPLE)
