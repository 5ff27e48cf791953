"""Deletes unused room keys, together with their rows in the replay index.

A replayed ciphertext then has no key, so no row is needed to reject it. Olm sessions are kept. They
grow with devices, not messages, and without its session a replayed to-device message could restore
a deleted key.
"""

from datetime import UTC, datetime

from mautrix.util.async_db import Database

MIN_IDLE_TIME = 30 * 86400.0  # By default, a client replaces its room key within a week.
BATCH_SIZE = 200

_IDLE = f"""
    SELECT sender_key, session_id FROM crypto_megolm_inbound_session AS held
    GROUP BY sender_key, session_id HAVING max(received_at) < $1 AND NOT EXISTS (
        SELECT 1 FROM crypto_message_index AS seen WHERE seen.timestamp >= $2
        AND seen.sender_key = held.sender_key AND seen.session_id = held.session_id
    ) LIMIT {BATCH_SIZE}
"""


async def drop_idle_keys(database: Database, before: float) -> bool:
    """Delete a batch of keys received and last used before `before`. Return whether more remain."""
    # mautrix stores naive UTC.
    moment = datetime.fromtimestamp(max(0, before), UTC).replace(tzinfo=None)
    async with database.acquire() as connection, connection.transaction():
        rows = await connection.fetch(_IDLE, moment, int(before * 1000))
        idle = [(row[0], row[1]) for row in rows]
        query = "DELETE FROM crypto_message_index WHERE sender_key=$1 AND session_id=$2"
        await connection.executemany(query, idle)
        if idle:
            pairs = ", ".join(f"(${2 * at + 1}, ${2 * at + 2})" for at in range(len(idle)))
            await connection.execute(
                "DELETE FROM crypto_megolm_inbound_session"
                f" WHERE (sender_key, session_id) IN (VALUES {pairs})",
                *(value for pair in idle for value in pair),
            )
    return len(idle) == BATCH_SIZE
