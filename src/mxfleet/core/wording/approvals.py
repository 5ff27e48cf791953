"""Asking for approval, and answering votes."""

from mxfleet.core.wording import Sentence

ASKS = Sentence(
    "**Approval needed.** {user} asks to run this:",
    "**Hace falta aprobación.** {user} pide ejecutar esto:",
)
MODEL_ASKS = Sentence(
    "**Approval needed.** The model, working for {user}, asks to run this:",
    "**Hace falta aprobación.** El modelo, en nombre de {user}, pide ejecutar esto:",
)
CHANGES = Sentence(
    "**Approval needed.** {user} asks for this change in {repo:code}:",
    "**Hace falta aprobación.** {user} pide este cambio en {repo:code}:",
)
MODEL_CHANGES = Sentence(
    "**Approval needed.** The model, working for {user}, proposes this change in {repo:code}:",
    "**Hace falta aprobación.** El modelo, en nombre de {user}, propone este cambio en "
    "{repo:code}:",
)
ON_HOSTS = Sentence("On: {hosts}", "En: {hosts}")
CONFIRM = Sentence(
    "Only {user} can confirm it, within {time}.", "Solo {user} puede confirmarlo, en {time}."
)
APPROVERS = Sentence(
    "It needs {count} of these people to agree in this room, within {time}: {people}",
    "Hace falta que {count} de estas personas lo aprueben en esta sala, en {time}: {people}",
)
TOO_FEW_APPROVERS = Sentence(
    "Too few other people may approve it. The operator can name more.",
    "No hay bastantes personas más que puedan aprobarlo. Quien me administra puede nombrar más.",
)
HOW = Sentence("Send {approve:code} or {deny:code}", "Envía {approve:code} o {deny:code}")
DENIED = Sentence("{user} said no. Nothing was run.", "{user} dijo que no. No se ejecutó nada.")
EXPIRED = Sentence(
    "It was not approved within {time}. Nothing was run; ask again if you still want it.",
    "No se aprobó en {time}. No se ejecutó nada; pídelo de nuevo si aún lo quieres.",
)
APPROVED_BY = Sentence("Approved by {people}", "Aprobado por {people}")
COUNTED = Sentence(
    "Counted. Approvals still needed for {code:code}: {count}.",
    "Anotado. Aprobaciones que faltan para {code:code}: {count}.",
)
NO_CODE = Sentence(
    "Give the one code that the request shows, and nothing else.",
    "Escribe el código que muestra la solicitud, y nada más.",
)
UNKNOWN_CODE = Sentence(
    "No request with the code {code:code} is waiting in this room. "
    "It may be settled or out of time, or the code mistyped.",
    "En esta sala no espera ninguna solicitud con el código {code:code}. "
    "Puede que ya esté resuelta o fuera de plazo, o que el código esté mal escrito.",
)
OWN_REQUEST = Sentence(
    "You cannot approve your own request. Someone else must.",
    "No puedes aprobar tu propia solicitud. Debe hacerlo otra persona.",
)
NOT_AN_APPROVER = Sentence(
    "{user} has no say in this request. These people do: {people}",
    "{user} no decide sobre esta solicitud. Deciden estas personas: {people}",
)
ALREADY_COUNTED = Sentence(
    "You have approved this already, and each person counts once.",
    "Ya lo aprobaste, y cada persona cuenta una sola vez.",
)
REACTION = Sentence(
    "A reaction is not encrypted, so I cannot tell who sent it. Type the approval with its code.",
    "Las reacciones no van cifradas, así que no sé quién la envió. "
    "Escribe la aprobación con su código.",
)
