"""The queries that find each language's definitions.

A tree-sitter query captures a definition as `@function` or `@type`, with its `@name`. It may also
capture an `@owner` next to the name, a `@doc` string inside the definition, the `@end` of a
definition that spans sibling nodes, and a `@scope` that qualifies the definitions inside it without
being one.

A language without a grammar has a regular expression, for code without comments and strings. It
matches from the start of a definition's first line. Its last group is the name, and is called
`type` for a type.
"""


def _build_patterns(capture: str, node_types: str) -> str:
    return "".join(f"({node} name: (_) @name) @{capture}\n" for node in node_types.split())


PYTHON = """
    (function_definition name: (_) @name
        body: (block . (expression_statement (string) @doc)?)) @function
    (class_definition name: (_) @name body: (block . (expression_statement (string) @doc)?)) @type
"""
JAVA = f"""
    {_build_patterns("function", "method_declaration constructor_declaration")}
    {_build_patterns("function", "compact_constructor_declaration")}
    {_build_patterns("type", "class_declaration interface_declaration enum_declaration")}
    {_build_patterns("type", "record_declaration annotation_type_declaration")}
"""
KOTLIN = f"""
    {_build_patterns("function", "function_declaration")}
    {_build_patterns("type", "class_declaration object_declaration")}
    (secondary_constructor "constructor" @name) @function
    (anonymous_initializer "init" @name) @function
"""
SCALA = f"""
    {_build_patterns("function", "function_definition")}
    {_build_patterns("type", "class_definition object_definition trait_definition enum_definition")}
"""
_CALLABLE = "[(arrow_function) (function_expression) (generator_function)]"
_ECMASCRIPT = f"""
    {_build_patterns("function", "function_declaration generator_function_declaration")}
    {_build_patterns("function", "method_definition")}
    {_build_patterns("type", "class_declaration class")}
    (variable_declarator name: (identifier) @name value: {_CALLABLE}) @function
    (assignment_expression left: [(identifier) (member_expression)] @name
        right: {_CALLABLE}) @function
    (pair key: [(property_identifier) (string)] @name value: {_CALLABLE}) @function
    (arguments (function_expression name: (_) @name) @function)
    (return_statement (function_expression name: (_) @name) @function)
    (export_statement "default" @name value: {_CALLABLE}) @function
    (variable_declarator name: (identifier) @name value: (object)) @scope
    (variable_declarator name: (identifier) @name
        value: (call_expression function: (_) @wrapper arguments: (arguments . {_CALLABLE}))
        (#match? @wrapper "^(React[.])?(memo|forwardRef|useCallback)$")) @function
"""
JAVASCRIPT = f"{_ECMASCRIPT} (field_definition property: (_) @name value: {_CALLABLE}) @function"
TYPESCRIPT = f"""{_ECMASCRIPT}
    {_build_patterns("type", "abstract_class_declaration interface_declaration enum_declaration")}
    {_build_patterns("type", "type_alias_declaration")}
    {_build_patterns("scope", "internal_module")}
    (public_field_definition name: (_) @name value: {_CALLABLE}) @function
"""
GO = """
    (function_declaration name: (_) @name) @function
    (type_spec name: (_) @name) @type
    (method_declaration receiver: (parameter_list (parameter_declaration type: (_) @owner))
        name: (_) @name) @function
"""
RUST = f"""
    {_build_patterns("function", "function_item macro_definition")}
    {_build_patterns("type", "struct_item enum_item trait_item union_item")}
    (mod_item name: (_) @name) @scope
    (impl_item type: (_) @name) @scope
"""
C = """
    (function_definition declarator: (_) @name) @function
    (struct_specifier name: (_) @name body: (_)) @type
    (enum_specifier name: (_) @name body: (_)) @type
    (union_specifier name: (_) @name body: (_)) @type
    (type_definition declarator: (type_identifier) @name) @type
"""
CPP = f"""{C}
    (namespace_definition name: (_) @name) @scope
    (class_specifier name: (_) @name body: (_)) @type
"""
CSHARP = f"""
    {_build_patterns("function", "method_declaration constructor_declaration")}
    {_build_patterns("function", "destructor_declaration local_function_statement")}
    {_build_patterns("type", "class_declaration struct_declaration interface_declaration")}
    {_build_patterns("type", "record_declaration enum_declaration")}
    (operator_declaration "operator" @name) @function
    (property_declaration name: (_) @name value: (arrow_expression_clause)) @function
    (property_declaration name: (_) @name
        accessors: (accessor_list (accessor_declaration body: (_)))) @function
"""
RUBY = f"""
    {_build_patterns("function", "method singleton_method")}
    {_build_patterns("type", "class module")}
"""
PHP = f"""
    {_build_patterns("function", "function_definition method_declaration")}
    {_build_patterns("type", "class_declaration interface_declaration trait_declaration")}
    {_build_patterns("type", "enum_declaration")}
"""
SWIFT = f"""
    {_build_patterns("type", "class_declaration protocol_declaration")}
    (function_declaration "func" . _ @name) @function
    (init_declaration "init" @name) @function
    (deinit_declaration "deinit" @name) @function
    (subscript_declaration "subscript" @name) @function
    (property_declaration name: (_) @name computed_value: (_)) @function
"""
LUA = """
    (function_declaration name: [(identifier) (dot_index_expression)] @name) @function
    (function_declaration name: (method_index_expression table: (_) @owner method: (_) @name))
        @function
    (assignment_statement (variable_list . name: (_) @name)
        (expression_list . value: (function_definition))) @function
    (field name: (identifier) @name value: (function_definition)) @function
"""
DART = f"""
    {_build_patterns("type", "class_definition enum_declaration extension_declaration")}
    (mixin_declaration (identifier) @name) @type
    (lambda_expression parameters: (function_signature name: (_) @name)) @function
    (program (_ name: (_) @name) @function . (function_body) @end)
    ((method_signature [(_ name: (_) @name . (formal_parameter_list))
        (getter_signature name: (_) @name)
        (factory_constructor_signature (identifier) @name . (formal_parameter_list))
        (operator_signature "operator" @name)]) @function . (function_body) @end)
    (declaration (constructor_signature name: (_) @name . (formal_parameter_list))) @function
"""
ELIXIR = """
    (call target: (identifier) @keyword (arguments . (alias) @name)
        (#any-of? @keyword "defmodule" "defprotocol" "defimpl")) @type
    (call target: (identifier) @keyword
        (arguments . [(identifier) @name (call target: (identifier) @name)
            (binary_operator left: (call target: (identifier) @name) operator: "when")])
        (#any-of? @keyword "def" "defp" "defmacro" "defmacrop" "defguard" "defguardp")) @function
"""
_JULIA_CALL = "(call_expression . [(identifier) (field_expression)] @name)"
_JULIA_TYPED_CALL = f"[{_JULIA_CALL} (typed_expression . {_JULIA_CALL})]"
_JULIA_HEAD = f"[{_JULIA_TYPED_CALL} (where_expression . {_JULIA_TYPED_CALL})]"
_JULIA_TYPE = "[(identifier) @name (parametrized_type_expression . (identifier) @name)]"
JULIA = f"""
    (function_definition (signature {_JULIA_HEAD})) @function
    (macro_definition (signature {_JULIA_CALL})) @function
    (assignment . {_JULIA_HEAD}) @function
    (_ (type_head [{_JULIA_TYPE} (binary_expression . {_JULIA_TYPE})])) @type
"""
SHELL = _build_patterns("function", "function_definition")
POWERSHELL = """
    (function_statement (function_name) @name) @function
    (class_method_definition (simple_name) @name) @function
    (class_statement . (simple_name) @name) @type
"""
PERL = f"""
    {_build_patterns("function", "subroutine_declaration_statement method_declaration_statement")}
    (package_statement name: (_) @name (block)) @scope
"""
_HASKELL_BINDING = """[(signature name: (_) @name) (function name: (_) @name) (bind name: (_) @name)
    (function (infix operator: (_) @name))] @function"""
HASKELL = f"""
    {_build_patterns("type", "data_type newtype type_synonym class")}
    {_build_patterns("scope", "instance")}
    (declarations {_HASKELL_BINDING})
    (class_declarations {_HASKELL_BINDING})
    (instance_declarations {_HASKELL_BINDING})
"""
# A value at module level counts as a function, since it is often one without parameters.
_OCAML_BINDING = "(value_definition (let_binding pattern: [(value_name) (unit)] @name) @function)"
OCAML = f"""
    (compilation_unit {_OCAML_BINDING})
    (structure {_OCAML_BINDING})
    (method_definition (method_name) @name) @function
    (module_binding (module_name) @name) @scope
    (class_binding (class_name) @name) @type
    (type_binding name: (_) @name) @type
"""
_FSHARP_BINDING = """(function_or_value_defn [(function_declaration_left (identifier) @name)
    (value_declaration_left (identifier_pattern . (long_identifier_or_op) @name))] @function
    . body: (_) @end)"""
FSHARP = f"""
    (function_or_value_defn (function_declaration_left (identifier) @name) @function
        . (_)? . body: (_) @end)
    (named_module (declaration_expression {_FSHARP_BINDING}))
    (module_defn (declaration_expression {_FSHARP_BINDING}))
    (member_defn (method_or_prop_defn name: (property_or_ident (identifier) @name .))) @function
    (module_defn (identifier) @name) @scope
    (_ (type_name type_name: (_) @name)) @type
"""
ZIG = """
    (function_declaration name: (_) @name body: (_)) @function
    (variable_declaration . (identifier) @name
        [(struct_declaration) (enum_declaration) (union_declaration)]) @type
"""
OBJECTIVE_C = f"""{C}
    (class_implementation . (identifier) @name) @type
    (method_definition (method_type) . (identifier) @name) @function
"""

ERLANG = r"^(?P<name>[a-z][\w@]*+)\("
R = r"^[ \t]*+(?P<name>[\w.]++|`[^`\n]++`|\"++)[ \t]*+(?:<<?-|=)\s*+(?:function\b|\\)[ \t]*+\("
_CLOJURE_METADATA = r"\s++(?:\^(?:\{[^{}]*+\}|\S++)\s++)*+"
CLOJURE = (
    rf"^[ \t]*+\((?:[\w.-]++/)?def(?:(?:record|type|protocol){_CLOJURE_METADATA}(?P<type>[\w-]++)"
    rf"|(?:n-?|macro|method|multi|test){_CLOJURE_METADATA}(?P<name>[^\s()\[\]]++))"
)
_TYPE = r"(?:class|interface|trait|enum|aspect|contract|library)[ \t]++(?P<type>\w++)"
_NOT_A_NAME = r"(?!(?:if|else|for|while|switch|catch|return|new|throw|assert|synchronized)\b)"
# A type or a modifier, a name, parameters, then a brace.
BRACED = (
    rf"^[ \t]*+(?:(?:\w++[ \t]++){{0,4}}?{_TYPE}|(?:{_NOT_A_NAME}[\w.@<>,?*\[\]]++[ \t]++){{1,8}}"
    rf"{_NOT_A_NAME}(?P<name>\w++|\"++)[ \t]*+"
    r"\((?:[^()]|\([^()]*+\)){0,600}+\)[^\n;=(){}]*+\s*+\{)"
)
CYTHON = (
    r"^[ \t]*+(?:(?:cdef[ \t]++)?class[ \t]++(?P<type>\w++)"
    r"|(?:async[ \t]++)?(?:def|cp?def)[ \t](?:[^\n()=]*?[ \t*&])??(?P<name>\w++)[ \t]*+\()"
)
LISP = r"^\((?:cl-)?def(?:un|macro|method|subst|ine(?=\s++\())\s++\(?(?P<name>[^\s()]++)"
# A keyword, then the name.
KEYWORD = (
    r"(?i)^[ \t]*+(?!end\b)(?:[\w()*]++[ \t]++){0,4}?"
    r"(?:def|fn|fun|func|function!?|proc|procedure|sub|subroutine|method|macro|task|theorem)"
    r"[ \t]++(?:[sg]:|self\.)?(?P<name>[^\W\d][\w.#?!-]*+)"
)
# A name at the start of a line, as in the languages that derive from ML.
BINDING = (
    r"^(?:(?:let|fun|val)(?: rec)? )?+(?!(?:module|import|type|data|class|open)\b)"
    r"(?P<name>[a-z]\w*+)[^\n=:]*+[=:]"
)
