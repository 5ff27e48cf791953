"""The `monitoring` section, and the keys with which a webhook pages people."""

from mxfleet.config.keys import formats, types
from mxfleet.config.keys.declare import Key, Keys, Type
from mxfleet.config.keys.types import either, list_of
from mxfleet.config.parsing.fields import Field
from mxfleet.config.sections import grants
from mxfleet.core.values.monitoring import Escalation, Monitoring, Service

_url = formats.url("http://127.0.0.1:9090", base=True)


class ServiceKeys(Keys, of=Service):
    """The API of Alertmanager or Prometheus, if it needs a login."""

    url = Key(_url, required=True)
    """Its address, without `/api`."""
    token = Key(formats.token)
    """A bearer token."""
    user = Key(types.trimmed)
    """The user for Basic authentication."""
    password = Key(types.text)
    """That user's password."""


@ServiceKeys.type
def _service_with_login(field: Field) -> Service:
    service: Service = ServiceKeys.build(field)
    if service.token and (service.user or service.password):
        field["token"].report("cannot be used with `user` and `password`; keep one way to log in")
    elif service.password and not service.user:
        field["user"].expected("the user that the password belongs to")
    return service


_service = either(_url.then(Service), _service_with_login)


class MonitoringKeys(Keys, of=Monitoring):
    """Each key works without the others. See [Incidents](incidents.md)."""

    alertmanager = Key(_service)
    """Where `!silence` makes its silences."""
    prometheus = Key(_service)
    """Where graphs and `prometheus_query` get their data."""
    users = Key(grants.people)
    """Who may acknowledge, silence, graph and read a timeline. The default is nobody."""


monitoring = MonitoringKeys.type(MonitoringKeys.build)


def _to_page(field: Field) -> tuple[str, ...]:
    people = grants.somebody("whom to page")(field)
    if people.named != people.names:
        field.report("can only page Matrix users; name each in full, or a group of such names")
    return people.named


to_page = Type("people", grants.people.schema, _to_page)


class EscalationKeys(Keys, of=Escalation):
    """One step of an escalation."""

    after = Key(types.duration, required=True)
    """How long after the first message, if nobody has acknowledged the alert."""
    notify = Key(to_page, required=True)
    """Whom to mention in a new message."""


escalation = list_of(EscalationKeys.type(EscalationKeys.build)).then(
    lambda steps: tuple(sorted(steps, key=lambda step: step.after or 0))
)
