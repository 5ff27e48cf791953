"""Messages about an alert's host, and about many alerts in one message."""

from mxfleet.core.wording import Sentence

NO_SUCH_HOST = Sentence(
    "The label {label:code} is {value:code}, which matches no single target, so nothing ran.",
    "La etiqueta {label:code} es {value:code}, que no coincide con un único destino, así que no se "
    "ejecutó nada.",
)
NO_HOST_LABEL = Sentence(
    "There is no single value of the label {label:code} to name a target, so nothing ran.",
    "No hay un único valor de la etiqueta {label:code} que indique un destino, así que no se "
    "ejecutó nada.",
)
