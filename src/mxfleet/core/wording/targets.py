"""Messages about local targets, terminals and fetched files."""

from mxfleet.core.wording import Sentence

NOT_SPAWNED = Sentence(
    "I could not start the command on my machine ({cause}), so nothing ran.",
    "No pude iniciar el comando en mi máquina ({cause}), así que no se ejecutó nada.",
)
ALL_ENDED = Sentence(
    "I ended the command's processes. Check what they had done before you run it again.",
    "Terminé los procesos del comando. Comprueba qué habían hecho antes de repetirlo.",
)
NOT_ALL_ENDED = Sentence(
    "I could not end all the command's processes, so it may still be running. Check on my machine "
    "before you run it again.",
    "No pude terminar todos los procesos del comando, así que puede seguir en marcha. Compruébalo "
    "en mi máquina antes de repetirlo.",
)
LEFT_BEHIND = Sentence(
    "It left processes in the background, which I will end when its {seconds:g} s are up. To keep "
    "a daemon, start it with `setsid`.",
    "Dejó procesos en segundo plano, que terminaré cuando pasen sus {seconds:g} s. Para conservar "
    "un demonio, inícialo con `setsid`.",
)
NO_TERMINAL = Sentence(
    "The host would not give me a terminal, so nothing ran. Check `PermitTTY` in its sshd, and "
    "`no-pty` or `restrict` in `authorized_keys`.",
    "El servidor no me dio un terminal, así que no se ejecutó nada. Revisa `PermitTTY` en su sshd, "
    "y `no-pty` o `restrict` en `authorized_keys`.",
)

# fetch
FETCHED = Sentence(
    "Sending {name:code} ({size}) to this chat.", "Envío {name:code} ({size}) a este chat."
)
FETCHED_AND_MASKED = Sentence(
    "Sending {name:code} ({size}) to this chat, with its secrets masked.",
    "Envío {name:code} ({size}) a este chat, con sus secretos ocultos.",
)
OUTSIDE_THE_FOLDER = Sentence(
    "{path:code} leads out of {folder:code}, and this command fetches only from there.",
    "{path:code} lleva fuera de {folder:code}, y este comando solo trae archivos de ahí.",
)
TOO_LARGE = Sentence(
    "{path:code} is {size}, and I fetch at most {limit}. Compress it, or ask for a part of it.",
    "{path:code} ocupa {size}, y traigo como mucho {limit}. Comprímelo o pide solo una parte.",
)
NO_SUCH_FILE = Sentence(
    "There is no file {path:code}. Check its name.",
    "No existe el archivo {path:code}. Revisa su nombre.",
)
NO_PERMISSION = Sentence(
    "My account there may not read {path:code}. Check the permissions of the file and its folders.",
    "Mi cuenta allí no puede leer {path:code}. Revisa los permisos del archivo y de sus carpetas.",
)
A_FOLDER = Sentence(
    "{path:code} is a folder. Name one file in it.",
    "{path:code} es una carpeta. Indica uno de sus archivos.",
)
NOT_A_FILE = Sentence(
    "{path:code} is not a regular file. I do not fetch pipes, devices, `/proc` or `/sys`.",
    "{path:code} no es un archivo normal. No traigo tuberías, dispositivos, `/proc` ni `/sys`.",
)
NO_SFTP = Sentence(
    "The host accepted my login but did not start SFTP ({cause}). Check `Subsystem sftp` in its "
    "sshd, and that the login prints nothing.",
    "El servidor me dejó entrar, pero no inició SFTP ({cause}). Revisa `Subsystem sftp` en su "
    "sshd, y que el inicio de sesión no imprima nada.",
)
NO_SFTP_OR_SHELL = Sentence(
    "The host has no SFTP, and reading {path:code} with `sh` failed. Add `Subsystem sftp "
    "internal-sftp` to its sshd.",
    "El servidor no tiene SFTP, y no pude leer {path:code} con `sh`. Añade `Subsystem sftp "
    "internal-sftp` a su sshd.",
)
NOT_READ = Sentence(
    "I could not read {path:code} ({cause}). Check it on the host, then try again.",
    "No pude leer {path:code} ({cause}). Revísalo en el servidor e inténtalo de nuevo.",
)
NOT_MASKED = Sentence(
    "A `mask` pattern timed out on {path:code}, so I did not send it. The operator can simplify "
    "the pattern.",
    "Un patrón de `mask` agotó su tiempo con {path:code}, así que no lo envié. Quien me administra "
    "puede simplificar el patrón.",
)
FILE_NOT_SENT = Sentence(
    "I could not send {name:code} ({size}). It may be over the homeserver's upload limit; the "
    "operator can find the cause in my log.",
    "No pude enviar {name:code} ({size}). Puede superar el límite de subida del servidor de "
    "Matrix; quien me administra tiene la causa en mi registro.",
)
