"""Why no model answered: each cause, then its fix."""

from mxfleet.core.wording import Sentence

NO_ANSWER = Sentence(
    en="No model could answer.\n\n{causes:markdown}",
    es="Ningún modelo pudo responder.\n\n{causes:markdown}",
)
CAUSE = Sentence(en="{model:code}: {cause:markdown}", es="{model:code}: {cause:markdown}")
DETAIL = Sentence(en="Details: {detail:code}", es="Detalles: {detail:code}")

NO_PRICE = Sentence(
    en="Its price is unknown, and the budget is in dollars. Set its `price` in the config.",
    es="Su precio se desconoce y el presupuesto es en dólares. Pon su `price` en la configuración.",
)
NO_KEY = Sentence(
    en="It has no key. Set its `api_key` in the config.",
    es="No tiene clave. Pon su `api_key` en la configuración.",
)
BAD_KEY = Sentence(
    en="The key was not accepted. Check its `api_key`.",
    es="La clave no fue aceptada. Revisa su `api_key`.",
)
NO_CREDIT = Sentence(
    en="The account is out of credit. Top it up with the provider.",
    es="La cuenta no tiene saldo. Recárgala con el proveedor.",
)
DAILY_QUOTA = Sentence(
    en="Its quota for today is used up. Raise it with the provider, or ask tomorrow.",
    es="Su cuota de hoy se ha agotado. Amplíala con el proveedor, o pregunta mañana.",
)
NOT_FOUND = Sentence(
    en="It was not found. Check its `model` and `base_url`.",
    es="No se encontró. Revisa su `model` y su `base_url`.",
)
NOT_PULLED = Sentence(
    en="Ollama does not have it. Fetch it with `ollama pull`, or check its `model` and `base_url`.",
    es="Ollama no lo tiene. Descárgalo con `ollama pull`, o revisa su `model` y su `base_url`.",
)
RATE_LIMITED = Sentence(
    en="It is limiting requests. Ask again in a minute.",
    es="Está limitando las peticiones. Vuelve a preguntar en un minuto.",
)
SERVER_ERROR = Sentence(
    en="Its server reported an error. Ask again in a minute.",
    es="Su servidor informó de un error. Vuelve a preguntar en un minuto.",
)
TOO_LONG = Sentence(
    en="The request was too large for it. Try `!reset`, or lower its `context_window`.",
    es="La petición era demasiado grande. Prueba `!reset`, o baja su `context_window`.",
)
NO_TOOLS = Sentence(
    en="It cannot call tools by itself. Set `tool_calls: text` for it.",
    es="No puede llamar a herramientas por sí mismo. Ponle `tool_calls: text`.",
)
REJECTED = Sentence(
    en="It rejected the request. Check its settings in the config.",
    es="Rechazó la petición. Revisa sus ajustes en la configuración.",
)
UNREACHABLE = Sentence(
    en="It could not be reached. Check that its server is up, and its `base_url`.",
    es="No se pudo conectar. Comprueba que su servidor funciona, y su `base_url`.",
)
STALLED = Sentence(
    en="It fell silent for too long. Ask again, or raise its `idle_timeout`.",
    es="Calló demasiado tiempo. Vuelve a preguntar, o sube su `idle_timeout`.",
)
TOO_SLOW = Sentence(
    en="It did not finish in time. Ask for less, or raise its `timeout`.",
    es="No terminó a tiempo. Pide menos, o sube su `timeout`.",
)
BROKE_OFF = Sentence(
    en="Its answer broke off. Ask again.",
    es="Su respuesta se interrumpió. Vuelve a preguntar.",
)
ENDLESS = Sentence(
    en="Its answer would not end. Set its `max_output_tokens`.",
    es="Su respuesta no terminaba. Pon su `max_output_tokens`.",
)
UNREADABLE = Sentence(
    en="Its reply could not be read. Check its `provider` and `base_url`.",
    es="No se pudo leer su respuesta. Revisa su `provider` y su `base_url`.",
)
DECLINED = Sentence(
    en="It declined to answer. Put the question another way.",
    es="Se negó a responder. Formula la pregunta de otra manera.",
)
EMPTY = Sentence(
    en="Its answer was empty. Ask again.",
    es="Su respuesta estaba vacía. Vuelve a preguntar.",
)
