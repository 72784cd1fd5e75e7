pkg_check_modules(TOKENIZER_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8 libutf8proc
                  libxxhash)

add_library(sluice_tokenizer STATIC added_tokens.c alphabet.c bpe.c component.c decoder.c
            detokenizer.c encode.c literal.c metaspace.c normalizer.c offsets.c pair_map.c pattern.c
            post_processor.c pre_tokenizer.c tokenizer.c unicode.c vocabulary.c)
target_link_libraries(sluice_tokenizer PUBLIC sluice_base
                      PRIVATE sluice_json_file PkgConfig::TOKENIZER_LIBRARIES)
