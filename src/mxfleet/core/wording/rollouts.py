"""Runs on several hosts: why a step or a run ended, and `!stop`, `!resume` and `!status`."""

from mxfleet.core.wording import Sentence

AT_STEP = Sentence("step {step} of {total}", "paso {step} de {total}")
UNDOING = Sentence("undoing step {step}", "deshaciendo el paso {step}")
EXITED = Sentence("It exited with {code}.", "Terminó con el código {code}.")
STEP_FAILED = Sentence(
    "Step {step}: {line:markdown}\n{how:markdown}", "Paso {step}: {line:markdown}\n{how:markdown}"
)
UNDO_FAILED = Sentence(
    "Undoing step {step} did not work, so I undid no more: {line:markdown}\n{how:markdown}",
    "No pude deshacer el paso {step}, así que no deshice más: {line:markdown}\n{how:markdown}",
)
LEFT_HALFWAY = Sentence(
    "It stopped after step {step} of {total}, and nothing was undone.",
    "Se detuvo tras el paso {step} de {total}, y no se deshizo nada.",
)
NOT_UNDONE = Sentence("Its rollback did not finish.", "Su reversión no terminó.")
CUT_OFF = Sentence(
    "I was interrupted while this ran. It may have finished, failed or still be running. "
    "I will not run it again or undo it: check the host.",
    "Me interrumpieron mientras se ejecutaba. Pudo terminar, fallar o seguir en marcha. "
    "No lo repetiré ni lo desharé: revisa la máquina.",
)
CHECK_CUT_OFF = Sentence(
    "I was interrupted during this check.", "Me interrumpieron durante esta comprobación."
)

AFTER_A_CRASH = Sentence(
    "I was interrupted in the middle of a step.", "Me interrumpieron a mitad de un paso."
)
AFTER_A_RESTORE = Sentence(
    "My state was restored from a backup made during this run, so I do not know how far it got. "
    "Check the hosts, and ask again for those that need it.",
    "Mi estado se restauró de una copia hecha durante esta ejecución, así que no sé hasta dónde "
    "llegó. Revisa las máquinas, y pídelo de nuevo para las que lo necesiten.",
)
AFTER_AN_UNKNOWN = Sentence("I do not know how {host} ended.", "No sé cómo terminó {host}.")
AFTER_A_FAILURE = Sentence("{host} did not succeed.", "{host} no terminó bien.")
TOO_MANY_FAILURES = Sentence(
    "{count} hosts did not succeed, and the limit is {limit}.",
    "{count} máquinas no terminaron bien, y el límite es {limit}.",
)
WITHIN_THE_LIMIT = Sentence(
    "Some hosts did not succeed, within the limit of {limit}.",
    "Algunas máquinas no terminaron bien, dentro del límite de {limit}.",
)
STOPPED_BY = Sentence("{user} stopped it.", "{user} lo detuvo.")
PAUSED_TOO_LONG = Sentence(
    "It was held up for {age}, and I only continue by myself within {limit}.",
    "Estuvo parado {age}, y solo continúo por mi cuenta dentro de {limit}.",
)
HOST_REFUSED = Sentence(
    "I may no longer run it on {host}: {why:markdown}",
    "Ya no puedo ejecutarlo en {host}: {why:markdown}",
)
CHANGED = Sentence(
    "The command, its approval or that host has changed in my config.",
    "El comando, su aprobación o esa máquina han cambiado en mi configuración.",
)

STOPPING = Sentence(
    "Stopping {line:code}. The hosts in progress will finish, and no more will begin.",
    "Deteniendo {line:code}. Las máquinas en curso terminarán, y no empezará ninguna más.",
)
STILL_ROLLING = Sentence(
    "{line:code} goes on. `!stop {code}` stops it, and another `!cancel` interrupts it.",
    "{line:code} sigue en marcha. `!stop {code}` lo detiene, y otro `!cancel` lo interrumpe.",
)
NO_RUN_HERE = Sentence(
    "No run on several hosts is in progress in this room. `!cancel` ends your own commands.",
    "En esta sala no hay ninguna ejecución en varias máquinas. `!cancel` termina tus comandos.",
)
NOT_APPROVED_YET = Sentence(
    "That has not started: it waits for approval. To end the request, send:",
    "Eso no ha empezado: espera aprobación. Para cerrar la solicitud, envía:",
)
NO_SUCH_RUN = Sentence(
    "No run with the code {code:code} is in progress. `!status` lists the runs.",
    "No hay ninguna ejecución en curso con el código {code:code}. `!status` las muestra.",
)
WHICH_RUN = Sentence(
    "Several runs are in progress here. Name one:", "Aquí hay varias ejecuciones. Indica una:"
)
MAY_NOT_STOP = Sentence(
    "{user} may not stop this run. Its requester, its approvers and the command's `users` may.",
    "{user} no puede detener esta ejecución. Pueden quien la pidió, quienes la aprueban y los "
    "`users` del comando.",
)
NO_CODE = Sentence(
    "Give the code that the run shows: `!resume CODE`.",
    "Escribe el código que muestra la ejecución: `!resume CODE`.",
)
CANNOT_RESUME = Sentence(
    "I have no run to resume with the code {code:code}.",
    "No tengo ninguna ejecución que reanudar con el código {code:code}.",
)
STILL_RUNNING = Sentence("That run has not ended yet.", "Esa ejecución aún no ha terminado.")
ALREADY_RESUMED = Sentence(
    "The run {code:code} has already been resumed. If that run halted too, use its own code.",
    "La ejecución {code:code} ya se reanudó. Si esa también se interrumpió, usa su propio código.",
)
FROM_BEFORE_A_RESTORE = Sentence(
    "My state was restored from a backup since that run, so its hosts may have been worked on "
    "already. Check them, and ask again for those that need it.",
    "Mi estado se restauró de una copia después de esa ejecución, así que puede que ya se haya "
    "trabajado en sus máquinas. Revísalas, y pídelo de nuevo para las que lo necesiten.",
)
STEPS_CHANGED = Sentence(
    "The command's lines have changed since that run, so I cannot resume it. Ask for it again.",
    "Las líneas del comando han cambiado desde esa ejecución, así que no puedo reanudarla. "
    "Pídelo de nuevo.",
)

IDLE = Sentence("Nothing is running or waiting.", "No hay nada en marcha ni en espera.")
IN_PROGRESS = Sentence("In progress", "En marcha")
FOR_APPROVAL = Sentence("Waiting for approval", "Esperando aprobación")
IN_LINE = Sentence("In the queue", "En la cola")
HOSTS_ENDED = Sentence("{count} of {total} hosts ended", "{count} de {total} máquinas terminadas")
BEING_STOPPED = Sentence("stopping", "deteniéndose")
EXPIRES_IN = Sentence("{time} left", "quedan {time}")
ANSWERING = Sentence("a question to the model", "una pregunta al modelo")
