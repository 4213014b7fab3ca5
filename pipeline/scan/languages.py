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
    declarations: str = ""
    """Nodes that only declare, apart from any other block in them. So does a function, up to its body."""
    properties: str = ""
    """Nodes that only declare when they are outside any function."""
    keyed: str = ""
    """Nodes that start with a keyword argument's or a field's name, which is not a variable."""
    access: str = "."
    """Tokens that come before an attribute's name, which is not a variable either."""
    requires: str = ""
    """Functions whose call, outside any function, is an import."""
    values: str = ""
    """Words that the grammar takes for names, though they are not variables."""
    silent: str = ""
    """Punctuation that is only layout."""
    method: str = ""
    """A regular expression for the header of a function that cannot call itself by its bare name."""
    lexer: str = ""
    """The name that Pygments and Markdown know it by, if that is not its own."""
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
    declarations="decorator field_definition",
    method=r"^(?!.*(?:\bfunction\b|=>))",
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
    declarations="decorator public_field_definition class_declaration abstract_class_declaration "
    "interface_declaration interface_body type_alias_declaration enum_declaration ambient_declaration "
    "method_signature abstract_method_signature index_signature",
    keyed="pair pair_pattern property_signature",
)
_PYTHON = Language(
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
    method=r"\((?:self|cls)\b",
    indented=True,
)
_C = Language(
    name="c",
    grammar="tree_sitter_c:language",
    family="c",
    suffixes=".c",
    blocks="translation_unit compound_statement declaration_list field_declaration_list case_statement "
    "preproc_if preproc_ifdef preproc_else preproc_elif",
    functions="function_definition preproc_function_def",
    names="identifier field_identifier type_identifier statement_identifier",
    literals="string_literal concatenated_string char_literal number_literal true false null preproc_arg",
    imports="preproc_include",
    declarations="field_declaration function_declarator type_definition enum_specifier preproc_def",
    properties="declaration struct_specifier",
    access=". -> ::",
    tests=r"TEST(?<!\wTEST)(?:_F|_P|_CASE)?(?= ?\([^;{}]{0,500}\)\s*\{)",
)

LANGUAGES = (
    _PYTHON,
    replace(_PYTHON, name="notebook", suffixes=".ipynb", lexer="python"),
    _JAVASCRIPT,
    _TYPESCRIPT,
    *(
        replace(_TYPESCRIPT, name=name, suffixes=f".{name}", lexer="typescript")
        for name in ("vue", "svelte", "astro")
    ),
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
        declarations="type_declaration field_declaration",
        method=r"^func ?\(",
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
        declarations="attribute_item struct_item enum_item union_item type_item trait_item impl_item "
        "associated_type function_signature_item",
        method=r"\bself\b",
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
        declarations="annotation class_declaration interface_declaration record_declaration enum_declaration "
        "annotation_type_declaration field_declaration constant_declaration",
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
        suffixes=".cc .cpp .cxx .c++ .cppm .ixx .h .hh .hpp .hxx .h++ .inl .ipp .tcc .tpp .cu .cuh .hip .ino",
        names=f"{_C.names} namespace_identifier",
        literals=f"{_C.literals} raw_string_literal",
        imports="preproc_include using_declaration",
        declarations=f"{_C.declarations} alias_declaration friend_declaration template_parameter_list",
        properties=f"{_C.properties} class_specifier",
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
        declarations="attribute_list class_declaration struct_declaration interface_declaration "
        "record_declaration enum_declaration delegate_declaration field_declaration event_field_declaration "
        "property_declaration accessor_declaration",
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
        imports="namespace_use_declaration declare_statement php_tag",
        declarations="attribute_list namespace_definition class_declaration interface_declaration "
        "property_declaration const_declaration use_declaration",
        method=r"\b(?:public|protected|private|static) ",
        access="-> ?-> ::",
    ),
    Language(
        name="kotlin",
        grammar="tree_sitter_kotlin:language",
        family="kotlin",
        suffixes=".kt .kts",
        blocks="source_file block class_body enum_class_body lambda_literal when_expression",
        functions="function_declaration anonymous_function secondary_constructor anonymous_initializer "
        "getter setter",
        names="identifier",
        literals="string_literal multiline_string_literal character_literal number_literal float_literal",
        imports="import package_header shebang file_annotation",
        declarations="annotation class_declaration object_declaration type_alias enum_entry",
        properties="property_declaration",
        access=". ?. ::",
        values="true false null break continue",
        silent=";",
        tests=r"@(?:Parameterized)?Test\b",
    ),
    Language(
        name="swift",
        grammar="tree_sitter_swift:language",
        family="swift",
        suffixes=".swift",
        blocks="source_file statements class_body enum_class_body",
        functions="function_declaration init_declaration deinit_declaration computed_property",
        names="simple_identifier type_identifier",
        literals="line_string_literal multi_line_string_literal raw_string_literal regex_literal "
        "integer_literal hex_literal oct_literal bin_literal real_literal boolean_literal nil_literal",
        imports="import_declaration shebang_line",
        declarations="attribute class_declaration protocol_declaration typealias_declaration enum_entry",
        properties="property_declaration",
        keyed="value_argument_label",
        tests=r"@(?:Test|Suite)\b|: XCTestCase\b",
    ),
    Language(
        name="scala",
        grammar="tree_sitter_scala:language",
        family="scala",
        suffixes=".scala .sc .sbt",
        blocks="compilation_unit template_body block indented_block case_block indented_cases case_clause",
        functions="function_definition",
        names="identifier type_identifier",
        literals="string interpolated_string_expression character_literal integer_literal "
        "floating_point_literal boolean_literal null_literal",
        imports="import_declaration",
        declarations="annotation package_clause class_definition trait_definition object_definition "
        "type_definition function_declaration val_declaration var_declaration",
        silent=";",
    ),
    Language(
        name="shell",
        grammar="tree_sitter_bash:language",
        family="shell",
        suffixes=".sh .bash .ksh .zsh .bats",
        blocks="program compound_statement subshell do_group if_statement elif_clause else_clause "
        "case_statement case_item",
        functions="function_definition",
        names="variable_name command_name",
        literals="word number string_content raw_string ansi_c_string regex extglob_pattern heredoc_body",
        imports="",
        keyed="command",
        access="",
        silent='; " $',
    ),
)

BY_NAME = {language.name: language for language in LANGUAGES}
BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes.split()}

UNREAD = {
    suffix: name
    for name, suffixes in {
        "Ada": ".adb .ads", "Assembly": ".asm .s", "AWK": ".awk", "Batch": ".bat .cmd",
        "Clojure": ".clj .cljc .cljs", "COBOL": ".cbl .cob", "CoffeeScript": ".coffee", "Crystal": ".cr",
        "Cython": ".pyx .pxi", "Dart": ".dart", "Elixir": ".ex .exs", "Elm": ".elm", "Erlang": ".erl .hrl",
        "F#": ".fs .fsx", "Fish": ".fish", "Fortran": ".f .for .f77 .f90 .f95 .f03 .f08", "GDScript": ".gd",
        "Gleam": ".gleam", "Groovy": ".groovy .gradle", "Haskell": ".hs", "Haxe": ".hx", "Julia": ".jl",
        "Lisp": ".lisp .el .scm .rkt", "Lua": ".lua", "Nim": ".nim", "Nix": ".nix", "Objective-C": ".m .mm",
        "OCaml": ".ml", "Pascal": ".pas", "Perl": ".pl .pm", "PowerShell": ".ps1 .psm1", "R": ".r",
        "Razor": ".razor .cshtml", "Shader": ".glsl .hlsl .wgsl .metal", "Solidity": ".sol", "SQL": ".sql",
        "Starlark": ".bzl", "Tcl": ".tcl", "Terraform": ".tf", "Vala": ".vala", "Verilog": ".v .sv",
        "VHDL": ".vhd .vhdl", "Vim script": ".vim", "Visual Basic": ".vb .vbs", "Zig": ".zig",
    }.items()
    for suffix in suffixes.split()
}  # fmt: skip
"""Source code that the scan cannot read. The report counts it, so a clean result is not over-trusted."""


def suffix_of(path: str) -> str:
    return path[path.rfind(".") :].lower()
