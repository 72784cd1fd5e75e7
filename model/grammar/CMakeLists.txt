pkg_check_modules(GRAMMAR_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL libutf8proc libxxhash)

add_library(sluice_grammar STATIC char_dfa.c grammar.c graph.c interner.c json_decimal.c
            json_number.c json_string.c lexicon.c mask_parts.c matcher.c stepper.c string_slices.c
            token_trie.c walker.c regex/char_set.c regex/determinize.c regex/nfa.c regex/parse.c
            schema/choice.c schema/compile.c schema/constants.c schema/container.c
            schema/formats.c schema/keywords.c schema/members.c schema/one_of.c schema/reader.c
            schema/scalars.c schema/strings.c schema/term.c)
target_link_libraries(sluice_grammar PUBLIC sluice_tokenizer PkgConfig::JANSSON
                      PRIVATE sluice_json_file PkgConfig::GRAMMAR_LIBRARIES m)
