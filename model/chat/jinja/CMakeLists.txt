pkg_check_modules(JINJA_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

add_library(sluice_jinja STATIC access.c arithmetic.c builtin.c characters.c collection.c
            collection_methods.c compare.c evaluate.c execute.c format.c functions.c jinja.c job.c
            letter_case.c lexer.c list_filters.c literal.c loop.c marked_string.c number_filters.c
            parse_operands.c parse_operators.c parse_statements.c parser.c print.c scope.c
            split_builtins.c tests.c text_builtins.c tojson.c value.c variables.c)
target_link_libraries(sluice_jinja PUBLIC sluice_base PkgConfig::JANSSON
                      PRIVATE PkgConfig::JINJA_LIBRARIES)
