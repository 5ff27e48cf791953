"""What an agent says of an alert."""

from mxfleet.core.wording import Sentence

RESOLVED = Sentence(en="✅ Resolved: {title:markdown}", es="✅ Resuelta: {title:markdown}")
UNNAMED = Sentence(en="Alert", es="Alerta")
SINCE = Sentence(en="Firing since {time}.", es="Activa desde {time}.")
LASTED = Sentence(
    en="It lasted {duration}, from {time}.",
    es="Duró {duration}, desde {time}.",
)
MORE_LABELS = Sentence(en="and {count} more", es="y {count} más")

RUNBOOK = Sentence(en="Runbook", es="Guía de actuación")
SOURCE = Sentence(en="Source", es="Origen")
DASHBOARD = Sentence(en="Dashboard", es="Tablero")
PANEL = Sentence(en="Panel", es="Panel")
IMAGE = Sentence(en="Image", es="Imagen")
SILENCE = Sentence(en="Silence", es="Silenciar")

LEFT_OUT = Sentence(
    en="⚠️ Alerts left out of a group that was too large: {count}. "
    "See Alertmanager or Grafana for them.",
    es="⚠️ Alertas omitidas de un grupo demasiado grande: {count}. "
    "Consúltalas en Alertmanager o Grafana.",
)
TOO_LARGE = Sentence(
    en="⚠️ A group of alerts was over {size} MiB, so none of it is shown. "
    "See Alertmanager or Grafana for them, and set `max_alerts` there.",
    es="⚠️ Un grupo de alertas superaba los {size} MiB, así que no se muestra ninguna. "
    "Consúltalas en Alertmanager o Grafana, y configura allí `max_alerts`.",
)
