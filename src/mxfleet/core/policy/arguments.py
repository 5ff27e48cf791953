"""Checks a call's arguments against its tool's JSON Schema."""

from mxfleet.core.values.tool_calls import ToolCall, ToolSpec


def schema_error(spec: ToolSpec, call: ToolCall) -> str | None:
    """Return what is wrong with the arguments, or None if they are valid."""
    if not spec.parameters:
        return None
    # Imported here, so that a fleet without tools does not spend time and memory on it.
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    from mxfleet.core.regex import patterns, schema_patterns

    schema_patterns.limit()
    kind = validators.validator_for(spec.parameters, default=Draft202012Validator)
    try:
        # An empty registry, so that a `$ref` in a server's schema is never fetched.
        errors = kind(spec.parameters, registry=Registry()).iter_errors(call.arguments)
        error = exceptions.best_match(errors)
    except patterns.TooSlow as slow:
        return f"checking them against the pattern {slow} took too long"
    except Exception as broken:  # A schema from an MCP server can be wrong in any way.
        return f"its schema cannot be used ({type(broken).__name__})"
    return f"{error.json_path}: {error.message}" if error else None
