"""What a recall gave, in a form that a remote caller can hand back but not invent.

The key is in the database, so a receipt outlives a restart and suits every replica.
"""

import secrets

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.ledger import Ledger, Transaction
from reflexio_langgraph.records import Recall
from reflexio_langgraph.server.signing import seal, unseal

_NOTE = "receipt-key"


def write_receipt(ledger: Ledger, recall: Recall, *, query: str = "") -> str:
    credited = recall.model_dump(include={"id", "user_id", "given", "held_out"})
    return seal(_key(ledger), Recall(reason="", query=query, **credited))


def read_receipt(ledger: Ledger, receipt: str, user_id: str) -> Recall:
    recall = unseal(_key(ledger), receipt, Recall)
    if recall is None:
        raise InputError("The receipt is not from this agent's recall. Send it back unchanged.")
    if recall.user_id != user_id:
        raise InputError("The receipt is from a recall for another user.")
    return recall


def _key(ledger: Ledger) -> str:
    def first_or_new(tx: Transaction) -> str:
        note = tx.note(_NOTE)
        if note is None:
            note = {"key": secrets.token_hex()}
            tx.save_note(_NOTE, note)
        return str(note["key"])

    return ledger.transact(first_or_new)
