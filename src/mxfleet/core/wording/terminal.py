"""Messages that only `mxfleet chat` shows."""

from mxfleet.core.wording import Sentence

HINT = Sentence(
    "`help` lists the commands, Ctrl-C cancels an answer, and `exit` quits.",
    "`help` muestra los comandos, Ctrl-C cancela una respuesta, y `exit` o salir termina.",
)
REPO_HINT = Sentence(
    "These commands need no `!` here: `help`, `repos`, `repo NAME`, `ls [FOLDER]`, `read PATH`. "
    "`write PATH` saves what you type next, and `exit` quits.",
    "Aquí no necesitan `!`: `help`, `repos`, `repo NAME`, `ls [FOLDER]`, `read PATH`. `write PATH` "
    "guarda lo que escribas después, y `exit` o salir termina.",
)
NO_MODEL = Sentence("no model", "sin modelo")
SAVE_IT = Sentence("Make this change? [y/N]", "¿Hago este cambio? [s/N]")
RUN_IT = Sentence("Run it? [y/N]", "¿Lo ejecuto? [s/N]")
TYPE_IT = Sentence(
    "Type the content. End it with Ctrl-D, or with a line that has only a full stop.",
    "Escribe el contenido. Termina con Ctrl-D, o con una línea que solo tenga un punto.",
)
READ_ONLY = Sentence(
    "Refused. My workspace is read-only; `writable: true` in my config changes that.",
    "Rechazado. Mi espacio de trabajo es de solo lectura; `writable: true` en mi configuración "
    "lo cambia.",
)
TOO_LONG = Sentence(
    "That is over {limit} characters. Put it in a file of the repo, and ask about the file.",
    "Eso pasa de {limit} caracteres. Ponlo en un archivo del repositorio y pregunta por él.",
)
