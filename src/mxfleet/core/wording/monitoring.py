"""Why a request to Alertmanager or Prometheus failed."""

from mxfleet.core.wording import Sentence

UNREACHABLE = Sentence(
    "I cannot reach {name}: {detail}.", "No puedo conectar con {name}: {detail}."
)
TOO_SLOW = Sentence("{name} did not answer within {detail}.", "{name} no respondió en {detail}.")
CUT_OFF = Sentence(
    "{name} closed the connection before it had answered.",
    "{name} cerró la conexión antes de responder.",
)
TOO_LARGE = Sentence(
    "{name}'s answer is larger than {detail}.", "La respuesta de {name} ocupa más de {detail}."
)
LOGIN_REFUSED = Sentence(
    "{name} refuses my login (HTTP {status}). The operator sets it under {key:code}.",
    "{name} rechaza mis credenciales (HTTP {status}). Quien me administra las pone en {key:code}.",
)
REDIRECTED = Sentence(
    "{name} redirects me (HTTP {status}). {key:code} must be its final address, with any login.",
    "{name} me redirige (HTTP {status}). {key:code} debe ser su dirección final, con credenciales.",
)
WRONG_SERVER = Sentence(
    "The server at {key:code} does not answer like {name} (HTTP {status}).",
    "El servidor de {key:code} no responde como {name} (HTTP {status}).",
)
FAILED = Sentence("{name} answered HTTP {status}.", "{name} respondió HTTP {status}.")
FAILED_BECAUSE = Sentence(
    "{name} answered HTTP {status}: {detail:code}", "{name} respondió HTTP {status}: {detail:code}"
)
