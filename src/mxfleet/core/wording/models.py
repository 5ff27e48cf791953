"""Messages that say why a model did not answer. Each gives the cause, then the fix."""

from mxfleet.core.wording import Sentence

NO_ANSWER = Sentence(
    "No model could answer.\n\n{causes:markdown}",
    "Ningún modelo pudo responder.\n\n{causes:markdown}",
)
CAUSE = Sentence("{model:code}: {cause:markdown}", "{model:code}: {cause:markdown}")
DETAIL = Sentence("Details: {detail:code}", "Detalles: {detail:code}")

NO_PRICE = Sentence(
    "Its price is unknown, and the budget is in dollars. Set its `price` in the config.",
    "Su precio se desconoce y el presupuesto es en dólares. Pon su `price` en la configuración.",
)
NO_KEY = Sentence(
    "It has no key. Set its `api_key` in the config.",
    "No tiene clave. Pon su `api_key` en la configuración.",
)
BAD_KEY = Sentence(
    "The key was not accepted. Check its `api_key`.",
    "La clave no fue aceptada. Revisa su `api_key`.",
)
NO_CREDIT = Sentence(
    "The account is out of credit. Add credit with the provider.",
    "La cuenta no tiene saldo. Recárgala con el proveedor.",
)
DAILY_QUOTA = Sentence(
    "Its quota for today is used up. Raise it with the provider, or ask tomorrow.",
    "Su cuota de hoy se ha agotado. Amplíala con el proveedor, o pregunta mañana.",
)
NOT_FOUND = Sentence(
    "It was not found. Check its `model` and `base_url`.",
    "No se encontró. Revisa su `model` y su `base_url`.",
)
NOT_PULLED = Sentence(
    "Ollama does not have it. Fetch it with `ollama pull`, or check its `model` and `base_url`.",
    "Ollama no lo tiene. Descárgalo con `ollama pull`, o revisa su `model` y su `base_url`.",
)
RATE_LIMITED = Sentence(
    "It is limiting requests. Ask again in a minute.",
    "Está limitando las peticiones. Vuelve a preguntar en un minuto.",
)
SERVER_ERROR = Sentence(
    "Its server reported an error. Ask again in a minute.",
    "Su servidor informó de un error. Vuelve a preguntar en un minuto.",
)
TOO_LONG = Sentence(
    "The request was too large for it. Try `!reset`, or lower its `context_window`.",
    "La petición era demasiado grande. Prueba `!reset`, o baja su `context_window`.",
)
NO_TOOLS = Sentence(
    "It cannot call tools by itself. Set `tool_calls: text` for it.",
    "No puede llamar a herramientas por sí mismo. Ponle `tool_calls: text`.",
)
REJECTED = Sentence(
    "It rejected the request. Check its settings in the config.",
    "Rechazó la petición. Revisa sus ajustes en la configuración.",
)
UNREACHABLE = Sentence(
    "It could not be reached. Check that its server is up, and its `base_url`.",
    "No se pudo conectar. Comprueba que su servidor funciona, y su `base_url`.",
)
STALLED = Sentence(
    "It sent nothing for too long. Ask again, or raise its `idle_timeout`.",
    "Pasó demasiado tiempo sin enviar nada. Vuelve a preguntar, o sube su `idle_timeout`.",
)
TOO_SLOW = Sentence(
    "It did not finish in time. Ask for less, or raise its `timeout`.",
    "No terminó a tiempo. Pide menos, o sube su `timeout`.",
)
ANSWER_INTERRUPTED = Sentence(
    "Its answer was interrupted. Ask again.", "Su respuesta se interrumpió. Vuelve a preguntar."
)
ENDLESS = Sentence(
    "Its answer was too long and did not end. Set its `max_output_tokens`.",
    "Su respuesta no terminaba. Pon su `max_output_tokens`.",
)
UNREADABLE = Sentence(
    "Its reply could not be read. Check its `provider` and `base_url`.",
    "No se pudo leer su respuesta. Revisa su `provider` y su `base_url`.",
)
DECLINED = Sentence(
    "It declined to answer. Rephrase the question.",
    "Se negó a responder. Formula la pregunta de otra manera.",
)
EMPTY = Sentence(
    "Its answer was empty. Ask again.", "Su respuesta estaba vacía. Vuelve a preguntar."
)
