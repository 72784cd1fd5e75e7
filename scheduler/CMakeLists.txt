add_library(sluice_scheduler STATIC engine.c mailbox.c mask_turns.c planning.c queues.c scheduler.c sequence.c
            sizing.c stats.c step_plan.c)
target_link_libraries(sluice_scheduler PUBLIC sluice_kvcache sluice_model sluice_grammar sluice_kernels
                      Threads::Threads)
