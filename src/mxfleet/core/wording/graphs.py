"""The words in and around graphs, and of `prometheus_query`."""

from mxfleet.core.wording import Sentence

NO_DATA = Sentence("No data", "Sin datos")
LEFT_OUT = Sentence("{count} of {total} series left out", "{count} de {total} series omitidas")
NOT_FINITE = Sentence("NaN or Inf, not drawn: {count}", "NaN o Inf, sin dibujar: {count}")
THRESHOLD = Sentence("threshold {rule}", "umbral {rule}")
STARTED = Sentence("alert began {time} UTC", "la alerta empezó a las {time} UTC")
FULL_NAMES = Sentence("The series in full:", "Las series completas:")

NO_GRAPH = Sentence("📉 No graph. {why:markdown}", "📉 Sin gráfica. {why:markdown}")
LAST_RAN = Sentence(
    "**Last run from this room**, before the alert:",
    "**Lo último ejecutado desde esta sala**, antes de la alerta:",
)

NO_EXTRA = Sentence(
    "Graphs need matplotlib. The operator installs it with `pip install 'mxfleet[graphs]'`.",
    "Las gráficas necesitan matplotlib. Se instala con `pip install 'mxfleet[graphs]'`.",
)
NO_PROMETHEUS = Sentence(
    "I have no Prometheus to ask. The operator sets it under `monitoring.prometheus`.",
    "No tengo ningún Prometheus. Quien me administra lo indica en `monitoring.prometheus`.",
)
GIVE_A_QUERY = Sentence(
    "Or give a query, such as `!graph 1h up`.", "O indica una consulta, como `!graph 1h up`."
)
NO_QUERY = Sentence(
    "**{title}** came without its query. Give one, such as `!graph 1h up`.",
    "**{title}** llegó sin su consulta. Indica una, como `!graph 1h up`.",
)
BAD_DURATION = Sentence(
    "The duration must be from 1 s to {days} days, such as `30m` or `2d`.",
    "La duración debe ser de 1 s a {days} días, como `30m` o `2d`.",
)
QUERY_TOO_LONG = Sentence(
    "The query is longer than {count} characters.", "La consulta tiene más de {count} caracteres."
)
TOO_MANY_SERIES = Sentence(
    "The query returns more than {detail} series. Narrow it with labels, `sum` or `topk`.",
    "La consulta da más de {detail} series. Acótala con etiquetas, `sum` o `topk`.",
)
TOO_MUCH_DATA = Sentence(
    "The query returns more than {detail}. Narrow it with labels, `sum` or `topk`.",
    "La consulta da más de {detail}. Acótala con etiquetas, `sum` o `topk`.",
)
NOT_NUMBERS = Sentence(
    "The query does not return plain numbers. For a histogram, use `histogram_quantile`.",
    "La consulta no da números simples. Para un histograma, usa `histogram_quantile`.",
)
DRAWING_TOO_SLOW = Sentence(
    "The graph was not drawn within {duration}.", "La gráfica no se dibujó en {duration}."
)
DRAWING_FAILED = Sentence(
    "The graph could not be drawn: {cause:code}", "No se pudo dibujar la gráfica: {cause:code}"
)

NO_SERIES = Sentence("The query returned no series.", "La consulta no dio ninguna serie.")
POINTS_LEFT_OUT = Sentence("{count} earlier points left out", "{count} puntos anteriores omitidos")
SERIES_LEFT_OUT = Sentence(
    "{count} of {total} series left out. Those furthest from the median are shown.",
    "{count} de {total} series omitidas. Se muestran las más alejadas de la mediana.",
)
