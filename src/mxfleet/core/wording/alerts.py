"""What an agent says of an alert."""

from mxfleet.core.wording import Sentence

RESOLVED = Sentence(en="✅ Resolved: {title:markdown}", es="✅ Resuelta: {title:markdown}")
UNNAMED = Sentence(en="Alert", es="Alerta")
SINCE = Sentence(en="Firing since {time}.", es="Activa desde {time}.")
LASTED = Sentence(
    en="It lasted {duration}, from {time}.",
    es="Duró {duration}, desde {time}.",
)
