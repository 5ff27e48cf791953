"""The words around the results of a run, and the plan that a request for approval shows."""

from mxfleet.core.wording import Sentence

SUCCEEDED = Sentence("OK", "Correcto")
HOSTS = Sentence("{count} hosts", "{count} máquinas")
HOSTS_SUCCEEDED = Sentence("{count} of {total} hosts succeeded", "{count} de {total} máquinas bien")
AND_MORE = Sentence("{names} and {count} more", "{names} y {count} más")
HOW_TO_STOP = Sentence("To stop it: {command:code}", "Para detenerlo: {command:code}")
STOPPING = Sentence("No more hosts will begin.", "No empezará ninguna máquina más.")
HOW_TO_RESUME = Sentence("To resume: {command:code}", "Para reanudar: {command:code}")
LEFT_OUT = Sentence(
    "⚠️ Left out, as nobody knows how the earlier run ended there: {hosts:markdown}",
    "⚠️ Quedan fuera, pues no se sabe cómo terminó allí la ejecución anterior: {hosts:markdown}",
)
IN_THE_FILE = Sentence(
    "The file has every host's result.", "El archivo tiene el resultado de cada máquina."
)

CONTINUES = Sentence("It continues the run {code:code}.", "Continúa la ejecución {code:code}.")
FETCHES = Sentence("It posts this file in the room.", "Publica este archivo en la sala.")
CHECK = Sentence("Check:", "Comprobar:")
UNDO = Sentence("↳ Undo:", "↳ Deshacer:")
ON_TARGET = Sentence("on {target}", "en {target}")
TRIES = Sentence("{count} tries, {time} apart", "{count} intentos, cada {time}")
TIMEOUT = Sentence("timeout {time}", "límite de {time}")
ON = Sentence("**On:** {hosts}", "**En:** {hosts}")
ON_MANY = Sentence("**On {count} hosts:** {hosts}", "**En {count} máquinas:** {hosts}")
IN_ORDER = Sentence(
    "**On {count} hosts, in order:** {hosts}", "**En {count} máquinas, por orden:** {hosts}"
)
ONE_BY_ONE = Sentence("one host at a time", "de una en una")
REPEATED = Sentence("{size} ({count} times)", "{size} ({count} veces)")
SIZES = Sentence("{sizes} hosts", "{sizes} máquinas")
AT_ONCE = Sentence("at most {count} at once", "como mucho {count} a la vez")
BATCHES = Sentence("**Batches:** {sizes}", "**Tandas:** {sizes}")
HALTS_AT_ONCE = Sentence("**Halts:** at the first failure", "**Se interrumpe:** al primer fallo")
HALTS_AFTER = Sentence(
    "**Halts:** once {count} hosts have failed", "**Se interrumpe:** si fallan {count} máquinas"
)
ROLLBACK = {
    "host": Sentence("**Rollback:** a host that fails", "**Reversión:** la máquina que falle"),
    "all": Sentence(
        "**Rollback:** a host that fails, and every finished host if failures halt the run",
        "**Reversión:** la máquina que falle, y todas las terminadas si los fallos lo interrumpen",
    ),
    "none": Sentence("**Rollback:** none", "**Reversión:** ninguna"),
}
