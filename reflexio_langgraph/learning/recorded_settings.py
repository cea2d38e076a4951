"""Record an application's settings in the database, so that every other process follows them.

Without this, a standalone worker or the command line would learn with a default quorum, and
expire runs that the application meant to keep.
"""

import logging

from reflexio_langgraph.context import Context
from reflexio_langgraph.ledger import Ledger
from reflexio_langgraph.settings import Settings

logger = logging.getLogger(__name__)

RECORDED = {
    "daily_token_budget",
    "guidance",
    "judge_rate",
    "quorum",
    "run_retention_days",
    "scope_cap",
    "unverified_days",
}


def save(ledger: Ledger, settings: Settings) -> None:
    """Defaults are recorded too, or another agent's worker would put its own in their place."""
    chosen = settings.model_dump(include=RECORDED)
    if settings.daily_token_budget is None:  # A worker's own budget still holds.
        del chosen["daily_token_budget"]
    if ledger.note("settings") != chosen:
        ledger.transact(lambda tx: tx.save_note("settings", chosen))


def load(ledger: Ledger, otherwise: Settings) -> Settings:
    """The agent's recorded settings, from its tenant or else from none, over `otherwise`."""
    recorded = ledger.note("settings") or ledger.of(None, ledger.agent).note("settings")
    return otherwise.model_copy(update=recorded) if recorded else otherwise


def save_models(ctx: Context) -> None:
    """Warn when a role's model differs from last time, as after a new key in the environment."""
    chosen = {str(each.role): each.model for each in ctx.models.choices() if each.model}
    notes = ctx.ledger.of(None, ctx.ledger.agent)
    before = notes.note("models") or {}
    if before == chosen:
        return
    for role in sorted(before.keys() & chosen.keys()):
        if before[role] != chosen[role]:
            logger.warning("The %s model was %s and is now %s.", role, before[role], chosen[role])
    notes.transact(lambda tx: tx.save_note("models", chosen))
