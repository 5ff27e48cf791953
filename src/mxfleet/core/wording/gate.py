"""Messages that say why the gate refused a call, and how to fix it."""

from mxfleet.core.wording import Sentence

NO_ACCESS = Sentence(
    "{user} may not use me here. The operator grants that under `access`.",
    "{user} no puede usarme aquí. Quien me administra lo concede en `access`.",
)
NO_SUCH_TOOL = Sentence(
    "I have no tool named {tool:code} at the moment.",
    "Ahora mismo no tengo ninguna herramienta llamada {tool:code}.",
)
BAD_ARGUMENTS = Sentence(
    "The arguments are not valid for {tool:code}: {error:code}",
    "Los argumentos no valen para {tool:code}: {error:code}",
)
NOT_AN_OBJECT = Sentence(
    "The arguments for {tool:code} are not a JSON object.",
    "Los argumentos de {tool:code} no son un objeto JSON.",
)
NOT_GRANTED = Sentence(
    "{user} may not run {name:code}. The operator grants that under its `users`.",
    "{user} no puede ejecutar {name:code}. Quien me administra lo concede en su `users`.",
)
NOT_ENCRYPTED = Sentence(
    "Your message was not encrypted, so I cannot tell who sent it. "
    "Send it again in an encrypted room.",
    "Tu mensaje no iba cifrado, así que no sé quién lo envió. "
    "Envíalo de nuevo en una sala cifrada.",
)
UNKNOWN_DEVICE = Sentence(
    "Your message did not come from a device that your account lists. "
    "Send it again from one that is signed in and verified.",
    "Tu mensaje no vino de un dispositivo que figure en tu cuenta. "
    "Envíalo de nuevo desde uno con sesión abierta y verificado.",
)
UNSIGNED_DEVICE = Sentence(
    "Your device {device:code} is not cross-signed. Verify it from another of your devices or "
    "with your recovery key, then send this again.",
    "Tu dispositivo {device:code} no tiene firma cruzada. Verifícalo desde otro de tus "
    "dispositivos o con tu clave de recuperación, y envía esto de nuevo.",
)
IDENTITY_CHANGED = Sentence(
    "The identity of {user} was reset since I first saw it. Once the operator has made sure that "
    "it was you, they can accept it with {command:code}.",
    "La identidad de {user} se restableció después de que yo la viera. Cuando quien me administra "
    "confirme que fuiste tú, puede aceptarla con {command:code}.",
)
TOO_OLD = Sentence(
    "{line:code} was sent {age} ago, and the limit is {limit}. Send it again if you still want it.",
    "{line:code} se envió hace {age}, y el límite es {limit}. Envíalo de nuevo si aún lo quieres.",
)
BEFORE_RESTORE = Sentence(
    "{line:code} was asked for before I was restored from a backup, so it may have run already. "
    "Check, and send it again if you still want it.",
    "{line:code} se pidió antes de restaurarme desde una copia, así que puede que ya se ejecutara. "
    "Compruébalo, y envíalo de nuevo si aún lo quieres.",
)
WRONG_ROOM = Sentence(
    "I do not run commands in this room. Ask in one that the operator lists under `ssh.rooms`.",
    "No acepto comandos en esta sala. Pídelo en una de las que figuran en `ssh.rooms`.",
)
NO_HOSTS = Sentence(
    "I have no hosts. The operator adds them under `ssh.targets`.",
    "No tengo máquinas. Quien me administra las añade en `ssh.targets`.",
)
TOO_LONG = Sentence(
    "That is longer than {limit} characters.", "Eso tiene más de {limit} caracteres."
)
OPEN_QUOTE = Sentence(
    "A closing quote is missing. Add it and send this again.",
    "Falta cerrar unas comillas. Ciérralas y envía esto de nuevo.",
)
MISSING_ARGUMENTS = Sentence("Something is missing.", "Falta algo.")
EXTRA_ARGUMENTS = Sentence(
    "There are too many words. Put quotes around a value that has spaces.",
    "Sobran palabras. Pon entre comillas los valores que llevan espacios.",
)
USAGE = Sentence("Usage: {usage:code}", "Uso: {usage:code}")
DID_YOU_MEAN = Sentence("Did you mean {guess:code}?", "¿Querías decir {guess:code}?")
NO_SUCH_TARGET = Sentence(
    "I have no host or tag named {target:code}.",
    "No tengo ninguna máquina ni etiqueta llamada {target:code}.",
)
SEE_HOSTS = Sentence("`!hosts` lists yours.", "`!hosts` muestra las tuyas.")
WRONG_TARGET = Sentence(
    "{name:code} may not run on {target:code}. It runs on: {allowed}.",
    "{name:code} no puede ejecutarse en {target:code}. Se ejecuta en: {allowed}.",
)
LOCAL_NOT_NAMED = Sentence(
    "{name:code} may not run on {target:code}, which is the agent's own machine. An operator can "
    "allow it by naming it in the command's `targets`.",
    "{name:code} no puede ejecutarse en {target:code}, que es la máquina del propio agente. Un "
    "operador puede permitirlo si la nombra en los `targets` del comando.",
)
ONE_HOST_ONLY = Sentence(
    "{name:code} fetches a file from one host at a time. Name one host.",
    "{name:code} trae un archivo de una sola máquina cada vez. Nombra una máquina.",
)
OUTSIDE_THE_FOLDER = Sentence(
    "The file must be inside {folder:code}. Give its name without `..` or a leading `/`.",
    "El archivo debe estar dentro de {folder:code}. Escribe su nombre sin `..` ni `/` inicial.",
)
NO_SUCH_COMMAND = Sentence(
    "{line:code} is not an allowed command.", "{line:code} no es un comando permitido."
)
SEE_HELP = Sentence("`!help` shows what you may do.", "`!help` muestra lo que puedes hacer.")
HIDDEN_CHARACTER = Sentence(
    "{value:code} contains a control or text-direction character. Type it again on one line.",
    "{value:code} lleva un carácter de control o de dirección. Escríbelo de nuevo en una línea.",
)
CANNOT_QUOTE = Sentence(
    "{value:code} needs quotes, which {shell} would misread in this command, and that may be the "
    "login shell on {target:code}. The operator can simplify `run`, or set the target's `shell`.",
    "{value:code} necesita comillas, que {shell} leería mal en este comando, y ese puede ser el "
    "shell de {target:code}. Quien me administra puede simplificar `run` o indicar su `shell`.",
)
AMBIGUOUS_BACKTICKS = Sentence(
    "I cannot tell whether those backticks mark code, or ask the shell to run a command's output. "
    "Write the whole line as code or none of it, and use `$(...)` for a command's output.",
    "No sé si esas comillas invertidas marcan código o piden ejecutar la salida de un comando. "
    "Escribe como código toda la línea o nada, y usa `$(...)` para la salida de un comando.",
)
LOOKS_LIKE_OPTION = Sentence(
    "{value:code} starts with a dash, so the program could read it as an option.",
    "{value:code} empieza por un guion, y el programa podría tomarlo por una opción.",
)
NOT_A_CHOICE = Sentence(
    "{value:code} is not a choice for {name:code}. The choices are: {choices}.",
    "{value:code} no es una opción de {name:code}. Las opciones son: {choices}.",
)
SLOW_PATTERN = Sentence(
    "Checking the value for {name:code} took too long. Try a shorter one, or ask the operator to "
    "simplify its regex.",
    "Comprobar el valor de {name:code} tardó demasiado. Prueba uno más corto, o pide a quien me "
    "administra que simplifique su expresión regular.",
)
PATTERN_MISMATCH = Sentence(
    "{value:code} is not valid for {name:code}, which must match {pattern:code}.",
    "{value:code} no vale para {name:code}, que debe cumplir {pattern:code}.",
)
NOBODY_CAN_CONFIRM = Sentence(
    "{line:code} must be confirmed by whoever asks for it, and {user:code} cannot confirm. "
    "A person can ask for it here.",
    "{line:code} necesita que lo confirme quien lo pide, y {user:code} no puede confirmar. "
    "Una persona puede pedirlo aquí.",
)
APPROVALS_CONFLICT = Sentence(
    "{line:code} needs several approvals, and too few people may give them all. The operator can "
    "name the same approvers in each.",
    "{line:code} depende de varias aprobaciones, y no hay bastantes personas que puedan darlas "
    "todas. Quien me administra puede nombrar a las mismas en cada una.",
)
NO_APPROVAL_VIA_AGENT = Sentence(
    "{line:code} needs approval, which cannot pass through another agent. Ask {agent} directly.",
    "{line:code} necesita aprobación, y esta no puede pasar por otro agente. "
    "Pídeselo a {agent} directamente.",
)
NO_APPROVERS_HERE = Sentence(
    "{line:code} needs other people's approval, and they cannot give it here. Ask in a room.",
    "{line:code} necesita la aprobación de otras personas, y aquí no pueden darla. "
    "Pídelo en una sala.",
)
TOO_LONG_TO_SHOW = Sentence(
    "It needs approval, and is too long to show in full (over {limit} bytes). Make it shorter.",
    "Necesita aprobación y es demasiado largo para mostrarlo entero (más de {limit} bytes). "
    "Acórtalo.",
)
SECRET_IN_REQUEST = Sentence(
    "It needs approval, but contains a secret that I may not show. Keep the secret on the host.",
    "Necesita aprobación, pero lleva un secreto que no puedo mostrar. Guarda el secreto en la "
    "máquina.",
)
CONFIG_CHANGED = Sentence(
    "My config changed while this waited, and the approval no longer covers it. Ask again.",
    "Mi configuración cambió durante la espera, y la aprobación ya no lo cubre. Pídelo de nuevo.",
)
NEEDS_MENTION = Sentence(
    "More than one agent here could run that. Send it again, and mention only one of us first.",
    "Aquí hay más de un agente que podría ejecutarlo. "
    "Envíalo de nuevo mencionando al principio solo a uno.",
)
RUN_BY_ANOTHER = Sentence(
    "The agent {agent:code} has already started {line:code} on {host:code} for this message, "
    "so I ran nothing. See its answer.",
    "El agente {agent:code} ya inició {line:code} en {host:code} por este mensaje, "
    "así que no ejecuté nada. Mira su respuesta.",
)
