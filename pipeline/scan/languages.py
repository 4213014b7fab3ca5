"""The languages that the scan reads. Each is data: names of node kinds in its tree-sitter grammar."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Language:
    """The text fields from `suffixes` on are lists of words, separated by spaces."""

    name: str
    grammar: str
    """`module:function` in the grammar's package."""
    family: str
    """Copies are sought among the languages of one family."""
    suffixes: str
    blocks: str
    """Nodes whose children are statements or declarations."""
    functions: str
    names: str
    literals: str
    """Read as one token, whatever they contain."""
    imports: str
    """Left out, like comments. So are signatures that have no body."""
    keyed: str = ""
    """Nodes that start with a keyword argument's or a field's name, which is not a variable."""
    access: str = "."
    """Tokens that come before an attribute's name, which is not a variable either."""
    requires: str = ""
    """Functions whose call, outside any function, is an import."""
    tests: str = ""
    """A regular expression for what marks a statement or an item as a test, wherever its file lies."""
    indented: bool = False
    """Blocks have no closing token, and a string alone on a line is documentation."""


_JAVASCRIPT = Language(
    name="javascript",
    grammar="tree_sitter_javascript:language",
    family="javascript",
    suffixes=".js .jsx .mjs .cjs",
    blocks="program statement_block class_body switch_body switch_case switch_default jsx_element",
    functions="function_declaration function_expression generator_function generator_function_declaration "
    "arrow_function method_definition",
    names="identifier property_identifier private_property_identifier shorthand_property_identifier "
    "shorthand_property_identifier_pattern statement_identifier",
    literals="string template_string number regex true false null jsx_text",
    imports="import_statement export_clause hash_bang_line",
    keyed="pair pair_pattern jsx_attribute",
    access=". ?.",
    requires="require",
    tests=r"if ?\(import\.meta\.vitest\)",
)
_TYPESCRIPT = replace(
    _JAVASCRIPT,
    name="typescript",
    grammar="tree_sitter_typescript:language_typescript",
    suffixes=".ts .mts .cts",
    blocks="program statement_block class_body switch_body switch_case switch_default interface_body",
    names=f"{_JAVASCRIPT.names} type_identifier",
    literals="string template_string number regex true false null",
    imports=f"{_JAVASCRIPT.imports} function_signature",
    keyed="pair pair_pattern property_signature",
)
_C = Language(
    name="c",
    grammar="tree_sitter_c:language",
    family="c",
    suffixes=".c",
    blocks="translation_unit compound_statement declaration_list field_declaration_list case_statement "
    "preproc_if preproc_ifdef preproc_else preproc_elif",
    functions="function_definition",
    names="identifier field_identifier type_identifier statement_identifier",
    literals="string_literal concatenated_string char_literal number_literal true false null preproc_arg",
    imports="preproc_include",
    access=". -> ::",
    tests=r"TEST(?<!\wTEST)(?:_F|_P|_CASE)?(?= ?\([^;{}]*\)\s*\{)",
)

LANGUAGES = (
    Language(
        name="python",
        grammar="tree_sitter_python:language",
        family="python",
        suffixes=".py .pyw",
        blocks="module block",
        functions="function_definition",
        names="identifier",
        literals="string concatenated_string integer float true false none",
        imports="import_statement import_from_statement future_import_statement line_continuation",
        keyed="keyword_argument",
        indented=True,
    ),
    _JAVASCRIPT,
    _TYPESCRIPT,
    replace(
        _TYPESCRIPT,
        name="tsx",
        grammar="tree_sitter_typescript:language_tsx",
        suffixes=".tsx",
        blocks=f"{_TYPESCRIPT.blocks} jsx_element",
        literals=_JAVASCRIPT.literals,
        keyed=f"{_TYPESCRIPT.keyed} jsx_attribute",
    ),
    Language(
        name="go",
        grammar="tree_sitter_go:language",
        family="go",
        suffixes=".go",
        blocks="source_file block statement_list field_declaration_list",
        functions="function_declaration method_declaration func_literal",
        names="identifier field_identifier type_identifier package_identifier label_name",
        literals="interpreted_string_literal raw_string_literal rune_literal int_literal float_literal "
        "imaginary_literal true false nil",
        imports="import_declaration package_clause",
        keyed="keyed_element",
    ),
    Language(
        name="rust",
        grammar="tree_sitter_rust:language",
        family="rust",
        suffixes=".rs",
        blocks="source_file block declaration_list match_block",
        functions="function_item",
        names="identifier field_identifier type_identifier shorthand_field_identifier metavariable",
        literals="string_literal raw_string_literal char_literal integer_literal float_literal "
        "boolean_literal",
        imports="use_declaration extern_crate_declaration inner_attribute_item",
        keyed="field_initializer",
        tests=r"#!?\[(?:cfg\((?:all\((?:[^()]*, *)?)?test\b|(?:\w+::)*(?:test|rstest|test_case|bench)\b)",
        access=". ::",
    ),
    Language(
        name="java",
        grammar="tree_sitter_java:language",
        family="java",
        suffixes=".java",
        blocks="program block class_body interface_body constructor_body enum_body_declarations "
        "switch_block switch_block_statement_group",
        functions="method_declaration constructor_declaration compact_constructor_declaration",
        names="identifier type_identifier",
        literals="string_literal character_literal decimal_integer_literal hex_integer_literal "
        "octal_integer_literal binary_integer_literal decimal_floating_point_literal "
        "hex_floating_point_literal true false null_literal",
        imports="import_declaration package_declaration",
        keyed="element_value_pair",
        tests=r"@(?:Parameterized)?Test\b",
        access=". ::",
    ),
    _C,
    # Headers are read as C++, whose grammar accepts nearly all of C.
    replace(
        _C,
        name="cpp",
        grammar="tree_sitter_cpp:language",
        suffixes=".cc .cpp .cxx .h .hh .hpp .hxx",
        names=f"{_C.names} namespace_identifier",
        literals=f"{_C.literals} raw_string_literal",
        imports="preproc_include using_declaration",
    ),
    Language(
        name="csharp",
        grammar="tree_sitter_c_sharp:language",
        family="csharp",
        suffixes=".cs",
        blocks="compilation_unit block declaration_list accessor_list switch_body switch_section",
        functions="method_declaration constructor_declaration destructor_declaration operator_declaration "
        "local_function_statement",
        names="identifier",
        literals="string_literal verbatim_string_literal raw_string_literal interpolated_string_expression "
        "character_literal integer_literal real_literal boolean_literal null_literal",
        imports="using_directive file_scoped_namespace_declaration preproc_region preproc_endregion "
        "preproc_pragma",
        tests=r"\[(?:Fact|Theory|Test|TestCase|TestMethod|TestClass|TestFixture)\b[\](]",
    ),
    Language(
        name="ruby",
        grammar="tree_sitter_ruby:language",
        family="ruby",
        suffixes=".rb .rake",
        blocks="program body_statement block_body then else do begin ensure",
        functions="method singleton_method do_block",
        names="identifier constant instance_variable class_variable global_variable hash_key_symbol",
        literals="string chained_string heredoc_beginning heredoc_body integer float regex simple_symbol "
        "delimited_symbol string_array symbol_array character true false nil",
        imports="uninterpreted",
        keyed="pair",
        access=". &. ::",
        requires="require require_relative autoload",
    ),
    Language(
        name="php",
        grammar="tree_sitter_php:language_php",
        family="php",
        suffixes=".php",
        blocks="program compound_statement declaration_list colon_block switch_block case_statement "
        "default_statement",
        functions="function_definition method_declaration anonymous_function",
        names="name variable_name",
        literals="string encapsed_string heredoc nowdoc integer float boolean null text",
        imports="namespace_use_declaration namespace_definition declare_statement php_tag",
        access="-> ?-> ::",
    ),
)

BY_NAME = {language.name: language for language in LANGUAGES}
BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes.split()}

UNREAD = {
    suffix: name
    for name, suffixes in {
        "Clojure": ".clj .cljs", "Cython": ".pyx", "Dart": ".dart", "Elixir": ".ex .exs", "Erlang": ".erl",
        "F#": ".fs", "Fortran": ".f .f90", "Groovy": ".groovy", "Haskell": ".hs", "Julia": ".jl",
        "Kotlin": ".kt .kts", "Lua": ".lua", "Nim": ".nim", "Objective-C": ".m .mm", "OCaml": ".ml",
        "Pascal": ".pas", "Perl": ".pl .pm", "PowerShell": ".ps1", "R": ".r", "Scala": ".scala",
        "Shell": ".sh .bash .zsh", "Solidity": ".sol", "SQL": ".sql", "Svelte": ".svelte", "Swift": ".swift",
        "Visual Basic": ".vb", "Vue": ".vue", "Zig": ".zig",
    }.items()
    for suffix in suffixes.split()
}  # fmt: skip
"""Source code that the scan cannot read. The report counts it, so a clean result is not over-trusted."""


def suffix_of(path: str) -> str:
    return path[path.rfind(".") :].lower()
