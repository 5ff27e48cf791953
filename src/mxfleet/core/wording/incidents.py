"""The words of pages and acknowledgements."""

from mxfleet.core.wording import Sentence

CALLING = Sentence("Paging {people}.", "Aviso a {people}.")
CALLING_TO_ACK = Sentence(
    "Paging {people}. Reply `!ack` to take it.",
    "Aviso a {people}. Responde `!ack` para encargarte.",
)
UNANSWERED = Sentence(
    "🚨 **{title}** has had no answer for {duration}.",
    "🚨 **{title}** lleva {duration} sin respuesta.",
)
ACK_WORE_OFF = Sentence(
    "🚨 **{title}** is still firing, and its acknowledgement has worn off.",
    "🚨 **{title}** sigue activa, y su confirmación ha caducado.",
)
SILENCE_ENDED = Sentence(
    "🚨 **{title}** is still firing, and its silence has ended.",
    "🚨 **{title}** sigue activa, y su silencio ha terminado.",
)
LATE = Sentence(
    "This page is {duration} late, because I could not send it when it was due.",
    "Este aviso llega {duration} tarde, porque no pude enviarlo a su hora.",
)
ACKNOWLEDGED = Sentence(
    "👀 **Acknowledged** by {user} until {time}.", "👀 **Confirmada** por {user} hasta las {time}."
)
SILENCED = Sentence(
    "🔕 **Silenced** by {user} until {time}.", "🔕 **Silenciada** por {user} hasta las {time}."
)
NOTE = Sentence("Note: {text}", "Nota: {text}")

NOT_A_RESPONDER = Sentence(
    "{user} may not use {name:code}. The operator grants that under `monitoring.users`.",
    "{user} no puede usar {name:code}. Quien me administra lo concede en `monitoring.users`.",
)
NO_ALERT = Sentence("No alert is open in this room.", "No hay ninguna alerta abierta en esta sala.")
WHICH_ALERT = Sentence(
    "{count} alerts are open here. Send this in the thread of one, or as a reply to it.",
    "Hay {count} alertas abiertas aquí. Envía esto en el hilo de una, o como respuesta a ella.",
)
BEGAN_LATER = Sentence(
    "**{title}** began after you sent this. If you mean it, send this again in its thread.",
    "**{title}** empezó después de que enviaras esto. Si te refieres a ella, repítelo en su hilo.",
)
ALREADY_RESOLVED = Sentence("**{title}** has already ended.", "**{title}** ya ha terminado.")
ABOUT = Sentence("Alert: {title}", "Alerta: {title}")
