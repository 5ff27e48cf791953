"""Messages about file discovery: its progress, results, cost and errors."""

from mxfleet.core.wording import Sentence

NAME = {
    "list": Sentence("list", "listar"),
    "filter": Sentence("filter", "filtrar"),
    "judge": Sentence("judge", "valorar"),
    "relate": Sentence("relate", "relacionar"),
    "verify": Sentence("verify", "comprobar"),
}
DOING = {
    "list": Sentence("listing the files", "listando los archivos"),
    "filter": Sentence("filtering", "filtrando"),
    "judge": Sentence("judging relevance", "valorando la relevancia"),
    "relate": Sentence("adding related files", "añadiendo archivos relacionados"),
    "verify": Sentence("checking the paths", "comprobando las rutas"),
}
POSITION = Sentence(
    "Stage {number} of 5, {doing}: {percent}%.", "Etapa {number} de 5, {doing}: {percent}%."
)

FOUND = Sentence(
    "The files that matter in {repo:code}, best first:",
    "Los archivos que importan en {repo:code}, de más a menos:",
)
NOTHING = Sentence(
    "No file in {repo:code} matches. Try words or names that the files would use.",
    "Ningún archivo de {repo:code} coincide. Prueba con palabras o nombres que aparezcan en ellos.",
)
SO_FAR = Sentence("The best files so far:", "Los mejores archivos hasta ahora:")
PAUSED = Sentence("Paused at the {stage} stage.", "En pausa en la etapa de {stage}.")
TO_RESUME = Sentence("To resume: {command:code}", "Para continuar: {command:code}")
CANCELLED = Sentence(
    "The search was cancelled at the {stage} stage.",
    "La búsqueda se canceló en la etapa de {stage}.",
)
JUDGEMENT_UNUSED = Sentence(
    "The model's judgement could not be used, so the order comes from the search alone.",
    "La valoración del modelo no se pudo usar, así que el orden sale solo de la búsqueda.",
)

AMOUNT = Sentence("{tokens} tokens, {price}", "{tokens} tokens, {price}")
NO_PRICE = Sentence("price unknown", "precio desconocido")
ESTIMATE = Sentence("Estimated cost: {cost}.", "Coste estimado: {cost}.")
COST = Sentence("Real cost: {cost}.", "Coste real: {cost}.")
FREE = Sentence("No model was used, so it cost $0.", "No se usó ningún modelo: costó $0.")
TIMES = Sentence("Time: {times}.", "Tiempo: {times}.")
RUN = Sentence("Run {run:code}.", "Ejecución {run:code}.")
REUSED = Sentence(
    "Reused from run {run:code} at no further cost, since no file has changed.",
    "Reutilizado de la ejecución {run:code} sin más coste, porque ningún archivo ha cambiado.",
)

FAILURE_SOURCE = {
    "input": Sentence("The problem is in the input.", "El fallo está en la entrada."),
    "stage": Sentence("The {stage} stage failed.", "El fallo está en la etapa de {stage}."),
    "billing": Sentence("The problem is with billing.", "El fallo está en la facturación."),
    "system": Sentence("The problem is in the system.", "El fallo está en el sistema."),
}
NO_TASK = Sentence(
    "There is no task. Say in a few words what the files are for.",
    "No hay tarea. Di en pocas palabras para qué son los archivos.",
)
LONG_TASK = Sentence(
    "The task has more than {most} characters. Shorten it.",
    "La tarea tiene más de {most} caracteres. Acórtala.",
)
NO_FOLDER = Sentence(
    "The folder of {repo:code} is missing, private or unreadable. Check its path.",
    "La carpeta de {repo:code} no existe, es privada o no se puede leer. Revisa su ruta.",
)
NO_RUN = Sentence(
    "There is no run {run:code}. Check its ID; old runs are erased.",
    "No hay ninguna ejecución {run:code}. Revisa su ID; las antiguas se borran.",
)
NOT_RESUMABLE = Sentence(
    "Run {run:code} was cancelled, so it cannot be resumed. Start a new one.",
    "La ejecución {run:code} se canceló y no se puede reanudar. Empieza otra.",
)
OTHER_REPO = Sentence(
    "Run {run:code} searched another folder. Start a new one.",
    "La ejecución {run:code} buscó en otra carpeta. Empieza otra.",
)
TAKEN_OVER = Sentence(
    "The run was resumed elsewhere, or erased.",
    "La ejecución se reanudó en otro sitio, o se borró.",
)
RUN_TOO_SLOW = Sentence(
    "The run took over {limit:g} s. Resume it, or raise `workspace.discovery.timeout`.",
    "La ejecución superó los {limit:g} s. Reanúdala, o sube `workspace.discovery.timeout`.",
)
STAGE_TOO_SLOW = Sentence(
    "It took over {limit:g} s. Raise its limit in `workspace.discovery`, and resume the run.",
    "Superó los {limit:g} s. Sube su límite en `workspace.discovery` y reanuda la ejecución.",
)
INTERNAL_ERROR = Sentence(
    "The search failed with an error: {cause:code}. Check the machine's memory and disk, and try "
    "again.",
    "La búsqueda falló con un error: {cause:code}. Revisa la memoria y el disco, y vuelve a "
    "intentarlo.",
)
