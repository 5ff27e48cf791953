"""Drops room keys that are no longer in use, each together with its rows of the replay index.

A copy of an old ciphertext then finds no key, so it needs no row to be refused. Olm sessions stay:
they grow with devices, not messages, and without its session a replayed to-device message could
bring a dropped key back.
"""

from datetime import UTC, datetime

from mautrix.util.async_db import Database

SHORTEST_IDLE = 30 * 86400.0  # By default, a client replaces its room key within a week.
AT_ONCE = 200

_IDLE = f"""
    SELECT sender_key, session_id FROM crypto_megolm_inbound_session AS held
    GROUP BY sender_key, session_id HAVING max(received_at) < $1 AND NOT EXISTS (
        SELECT 1 FROM crypto_message_index AS seen WHERE seen.timestamp >= $2
        AND seen.sender_key = held.sender_key AND seen.session_id = held.session_id
    ) LIMIT {AT_ONCE}
"""


async def drop_idle_keys(database: Database, before: float) -> bool:
    """Drop a batch of the keys that came, and were last used, before then. True if more remain."""
    moment = datetime.fromtimestamp(max(0, before), UTC).replace(tzinfo=None)  # As mautrix has it.
    async with database.acquire() as connection, connection.transaction():
        idle = await connection.fetch(_IDLE, moment, int(before * 1000))
        for row in idle:
            await connection.execute(
                "DELETE FROM crypto_message_index WHERE sender_key=$1 AND session_id=$2",
                *(row[0], row[1]),
            )
        if idle:
            pairs = ", ".join(f"(${2 * at + 1}, ${2 * at + 2})" for at in range(len(idle)))
            await connection.execute(
                "DELETE FROM crypto_megolm_inbound_session"
                f" WHERE (sender_key, session_id) IN (VALUES {pairs})",
                *(row[at] for row in idle for at in (0, 1)),
            )
    return len(idle) == AT_ONCE
