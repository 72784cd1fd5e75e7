add_library(sluice_reply STATIC call_draft.c call_object.c form.c harmony_parser.c outline.c parser.c
            pieces.c tagged_parser.c)
target_link_libraries(sluice_reply PUBLIC sluice_grammar sluice_tokenizer sluice_json_file)
