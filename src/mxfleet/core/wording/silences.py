"""The words of `!silence`, and of cancelling an alert's model turn."""

from mxfleet.core.wording import Sentence

USAGE = Sentence(
    "Say for how long and why: `!silence DURATION REASON`, as in “!silence 2h a known leak”.",
    "Indica cuánto tiempo y por qué: `!silence DURATION REASON`, como «!silence 2h fuga conocida».",
)
TOO_LONG = Sentence(
    "A silence can last at most {days} days.", "Un silencio puede durar {days} días como máximo."
)
NO_ALERTMANAGER = Sentence(
    "I have no Alertmanager to make a silence in. The operator sets `monitoring.alertmanager`.",
    "No tengo un Alertmanager donde silenciar. Quien me administra lo pone en "
    "`monitoring.alertmanager`.",
)
TOO_MANY = Sentence(
    "{count} alerts are firing here, and I silence at most {limit} at once. Silence them by a "
    "label that they share, in Alertmanager or with `amtool silence add`.",
    "Aquí hay {count} alertas activas, y silencio {limit} como máximo. Siléncialas por una "
    "etiqueta común, en Alertmanager o con `amtool silence add`.",
)
NO_LABELS = Sentence(
    "An alert without labels cannot be silenced, because its silence would match every alert.",
    "Una alerta sin etiquetas no se puede silenciar, porque su silencio las abarcaría todas.",
)
NOTHING_CHANGED = Sentence("No silence was made or changed.", "No creé ni cambié ningún silencio.")
PARTLY = Sentence(
    "Only {made} of {count} alerts got their silence. Send the command again for the rest.",
    "Solo {made} de {count} alertas tienen su silencio. Repite la orden para las demás.",
)
MAYBE = Sentence(
    "A silence that I asked for may still have been made. It is safe to send the command again.",
    "Puede que un silencio que pedí se haya creado. Puedes repetir la orden sin riesgo.",
)
TOO_LATE = Sentence(
    "I was interrupted, and the silence's time has passed. It may have been made.",
    "Me interrumpieron, y el plazo del silencio ya pasó. Puede que se creara.",
)
STILL_PAGING = Sentence(
    "Escalation goes on; `!ack` stops it.", "El escalado continúa; `!ack` lo detiene."
)
ONE_EACH = Sentence(
    "Each of its {count} firing alerts has a silence.",
    "Cada una de sus {count} alertas activas tiene un silencio.",
)
NOT_LISTED = Sentence(
    "⚠️ Alerts that Alertmanager does not list now: {count}. They have just ended, or they come "
    "from another server, where this silence has no effect.",
    "⚠️ Alertas que Alertmanager no muestra ahora: {count}. Acaban de terminar, o vienen de otro "
    "servidor, donde este silencio no tiene efecto.",
)
MODEL_CANCELLED = Sentence(
    "{user} cancelled the model's work on **{title}**. Its pages go on.",
    "{user} canceló el trabajo del modelo en **{title}**. Sus avisos continúan.",
)
