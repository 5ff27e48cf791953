"""Messages about Alertmanager and Grafana alerts."""

from mxfleet.core.wording import Sentence

RESOLVED = Sentence("✅ Resolved: {title:markdown}", "✅ Resuelta: {title:markdown}")
UNNAMED = Sentence("Alert", "Alerta")
SINCE = Sentence("Firing since {time}.", "Activa desde {time}.")
LASTED = Sentence("It lasted {duration}, from {time}.", "Duró {duration}, desde {time}.")
MORE_LABELS = Sentence("and {count} more", "y {count} más")

RUNBOOK = Sentence("Runbook", "Guía de actuación")
SOURCE = Sentence("Source", "Origen")
DASHBOARD = Sentence("Dashboard", "Tablero")
PANEL = Sentence("Panel", "Panel")
IMAGE = Sentence("Image", "Imagen")
SILENCE = Sentence("Silence", "Silenciar")

LEFT_OUT = Sentence(
    "⚠️ Alerts left out of a group that was too large: {count}. See Alertmanager or Grafana for "
    "them.",
    "⚠️ Alertas omitidas de un grupo demasiado grande: {count}. Consúltalas en Alertmanager o "
    "Grafana.",
)
TOO_LARGE = Sentence(
    "⚠️ A group of alerts was over {size} MiB, so none of it is shown. See Alertmanager or Grafana "
    "for them, and set `max_alerts` there.",
    "⚠️ Un grupo de alertas superaba los {size} MiB, así que no se muestra ninguna. Consúltalas en "
    "Alertmanager o Grafana, y configura allí `max_alerts`.",
)
