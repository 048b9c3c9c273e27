"""Runs a GraphQL query with no schema, for a fake whose checks are off."""

from graphql import GraphQLError, value_from_ast_untyped


def run_without_schema(document, root, variables):
    operation, *fragments = document.definitions
    fragments, missing_paths = {item.name.value: item for item in fragments}, []

    def resolve_field(node, source, path):
        value = source[node.name.value]
        arguments = {
            item.name.value: value_from_ast_untyped(item.value, variables)
            for item in node.arguments or ()
        }
        try:
            value = value(None, **arguments) if callable(value) else value
        except GraphQLError:
            return missing_paths.append(path)
        return resolve_selection(node, value, path) if node.selection_set else value

    def is_included(node):
        """`@include` is the only directive in the bot's queries."""
        conditions = (directive.arguments[0].value for directive in node.directives or ())
        return all(value_from_ast_untyped(condition, variables) for condition in conditions)

    def resolve_selection(parent, source, path):
        if not isinstance(source, dict):
            return source and [
                resolve_selection(parent, item, [*path, i]) for i, item in enumerate(source)
            ]
        result = {}
        for node in parent.selection_set.selections:
            if not is_included(node):
                continue
            if node.kind == "field":
                key = (node.alias or node.name).value
                result[key] = resolve_field(node, source, [*path, key])
                continue
            fragment = fragments[node.name.value] if node.kind == "fragment_spread" else node
            if fragment.type_condition.name.value == source["__typename"]:
                result |= resolve_selection(fragment, source, path)
        return result

    return resolve_selection(operation, root, []), missing_paths
